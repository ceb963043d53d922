"""What every dynamics model is."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Generator, Tensor, nn

from mbrl.config import Config
from mbrl.config.parts import Configurable
from mbrl.data import Batch, Buffer, Metrics, Stateful
from mbrl.tasks import Spaces

SAMPLES = 64  # for the mean of a model that does not state its own


class Step(NamedTuple):
    next_state: Tensor  # [rows, state]
    reward: Tensor  # [rows]
    terminated: Tensor  # [rows], boolean

    @property
    def outcome(self) -> Tensor:
        """The next state with the reward as its last column."""
        return torch.cat([self.next_state, self.reward[..., None]], -1)


class Dynamics(Stateful, Configurable, nn.Module, ABC):  # type: ignore[misc]
    """A model of the task, in the task's units. Write `fit` and `step`.

    Its attributes are saved for a resume. Its own settings are in `self.settings.args`.
    """

    unsaved = ("spaces",)
    members = 1  # the hypotheses that `step` can be asked for by number
    differentiable: ClassVar[bool | None] = None  # whether `step` is; None finds out by a trial

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__()
        self.spaces, self.config, self.settings = spaces, config, config.model
        self.generator, self.device = generator, generator.device

    @abstractmethod
    def fit(self, fresh: Batch, replay: Buffer) -> Metrics:
        """Learns from the round's real rows, or from the real buffer, which already holds them.

        `task_action` is the action that `step` is given. The metrics are logged under `model/`.
        """

    @abstractmethod
    def step(
        self, state: Tensor, action: Tensor, generator: Generator, member: int | None = None
    ) -> Step:
        """A sample for each row, from that member or a random one. Draw noise from `generator`."""

    @property
    def has_members(self) -> bool:
        """Whether disagreement can be measured."""
        return self.members > 1

    def mean(self, state: Tensor, action: Tensor, member: int | None = None) -> Step:
        """The expected step, and whether it more likely terminates than not."""
        generator = Generator(state.device).manual_seed(0)
        first, second = (self.step(state, action, generator, member) for _ in range(2))
        if (member is not None or not self.has_members) and all(map(torch.equal, first, second)):
            return first
        shift, ends = torch.zeros_like(first.outcome), torch.zeros_like(first.reward)
        members = range(self.members) if member is None else [member]
        asked = [*members] * -(-SAMPLES // len(members)) if self.has_members else [None] * SAMPLES
        for each in asked:  # summing differences keeps the digits of a large state
            step = self.step(state, action, generator, each)
            shift, ends = shift + (step.outcome - first.outcome), ends + step.terminated
        outcome = first.outcome + shift / len(asked)
        return Step(outcome[:, :-1], outcome[:, -1], ends > len(asked) / 2)

    def member_means(self, state: Tensor, action: Tensor) -> Tensor:
        """Each member's expected outcome, [members, rows, state + 1]."""
        return torch.stack([self.mean(state, action, k).outcome for k in range(self.members)])
