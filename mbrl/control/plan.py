"""What a schedule asks of a round, and what it is told afterwards."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from mbrl.config import Config


@dataclass(frozen=True)
class Plan:
    """One agent's part in one round."""

    guided_resets: float = 0.0  # a0
    stored_starts: float = 1.0  # a1
    real_share: float = 1.0  # a2; at 1 there is no cyber training
    horizon: int | None = None  # None follows cyber.horizon
    max_disagreement: float = math.inf  # cyber training stops when a batch passes it
    act_as: int | None = None  # collect with that head's policy
    copy_from: int | None = None  # first take over that head's agent

    def __post_init__(self) -> None:
        if not 0 < self.real_share <= 1:
            raise ValueError(f"A plan's real_share must be in (0, 1], not {self.real_share}.")

    def cyber_steps(self, real_steps: int) -> int:
        return round(real_steps * (1 - self.real_share) / self.real_share)


class Quota(NamedTuple):
    """The updates that a plan comes to."""

    turns: int
    replays: int  # steps of the replay critic, in each turn
    cyber_steps: float  # likewise
    value_gradients: int  # likewise


def quota(config: Config, plan: Plan, rows: int, merit: float) -> Quota:
    """A warm-up's rows earn no more cyber training than an ordinary round's."""
    rows = min(rows, config.real.steps)
    wanted = plan.cyber_steps(rows) * config.model.enabled
    wanted = round(math.ceil(wanted * config.effort) * merit)
    share = max(config.real.replay, 1 - merit)
    replays = round(share * config.offpolicy.updates_per_step * rows * config.effort)
    turns = max(math.ceil(wanted / config.cyber.batch), int(replays > 0))
    steps = wanted / max(1, turns)
    return Quota(
        turns=turns,
        replays=math.ceil(replays / max(1, turns)),
        cyber_steps=steps,
        value_gradients=math.ceil(config.vg.updates * steps / config.cyber.batch),
    )


class Outcome(NamedTuple):
    """What came of a plan, as the real steps taken after its training show."""

    progress: float  # the share of the real budget that is now spent
    reward: float  # the sign of the change in the score of the real steps; 0 without earlier ones
    mean_rewards: list[float]  # per real step, for each head; NaN for one that took no step
    metrics: dict[str, float]  # of the plan's training and of those steps, as logged
