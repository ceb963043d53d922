"""Acting in the task. That is all there is to a planner's part of a round."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Self

from torch import Tensor

from mbrl.agents import Agent
from mbrl.agents.numpy_actor import Actor, Random
from mbrl.config import Config, annealed
from mbrl.control.plan import Plan
from mbrl.control.real import Collected, RealSource
from mbrl.control.stopwatch import Stopwatch
from mbrl.data import Batch, Buffer, Metrics, Stateful
from mbrl.nets.averaging import Averaging

MakeActor = Callable[[Random, float], Actor]  # for a round, given the budget's spent share


class Round(NamedTuple):
    """What all of a round's updates share."""

    real: Batch
    real_buffer: Buffer
    initial_states: Tensor
    progress: float
    stopwatch: Stopwatch
    merit: float = 1.0  # the share of the planned cyber training that the model deserves


class Collector(Stateful):
    """`Trainer` adds an agent that learns, and `Population` stands in for several of those."""

    unsaved: ClassVar[tuple[str, ...]] = ("make_actor", "plan")

    def __init__(self, config: Config, source: RealSource, make_actor: MakeActor) -> None:
        self.config, self.source, self.make_actor = config, source, make_actor
        self.plan, self.cyber_steps = Plan(), 0
        self.averaging = Averaging()  # of the policy's weights

    @property
    def agent(self) -> Agent | None:
        return None

    @property
    def heads(self) -> list[Self]:
        return [self]

    @property
    def leader(self) -> Self:
        return self

    def begin(self, plans: Sequence[Plan], leader: int, progress: float) -> None:
        [self.plan] = plans

    def collect(
        self, decisions: int, most_steps: int, progress: float, acting: Self | None = None
    ) -> list[Collected | None]:
        """One entry per head. `acting` lends its policy."""
        acting, longest = acting or self, annealed(self.config.real.episode_steps, progress)
        actor = acting.make_actor(self.source.random, progress)
        guidance = self.plan.guided_resets
        return [self.source.collect(actor, decisions, acting.agent, guidance, longest, most_steps)]

    def train(self, now: Round) -> Metrics:
        return {}
