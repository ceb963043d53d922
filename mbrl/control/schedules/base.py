"""What every schedule is."""

from abc import ABC, abstractmethod
from itertools import product
from typing import ClassVar

import numpy as np

from mbrl.config import Config
from mbrl.config.parts import Configurable
from mbrl.control.plan import Outcome, Plan
from mbrl.data import Stateful
from mbrl.data.seeds import derive_seed


class Schedule(Stateful, Configurable, ABC):
    checkpoint_keys: ClassVar[tuple[str, ...]] = ("random",)
    heads = 1  # agents that share the real budget
    leader = 0  # the head that is evaluated, logged and saved

    def __init__(self, config: Config) -> None:
        self.config = config
        self.random = np.random.default_rng(derive_seed(config.seed, "schedule"))

    @abstractmethod
    def plan(self, progress: float) -> list[Plan]:
        """One plan per head, given the share of the real budget that is spent."""

    def observe(self, outcome: Outcome) -> dict[str, float]:
        """Learns from the round. What it returns is logged under `schedule/`."""
        return {}


def corners(config: Config) -> list[Plan]:
    """The eight plans with each of a0, a1 and a2 at its low or its high level."""
    schedule = config.schedule
    levels = (
        schedule.guided_resets_levels,
        schedule.stored_starts_levels,
        schedule.real_share_levels,
    )
    return [Plan(a0, a1, a2) for a0, a1, a2 in product(*map(sorted, levels))]
