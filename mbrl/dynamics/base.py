"""What every dynamics model is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor, nn

from mbrl.config import Config
from mbrl.config.parts import Configurable
from mbrl.data import Batch, Metrics, RealBuffer, Stateful
from mbrl.errors import InputError
from mbrl.tasks import Spaces
from mbrl.tasks.forms import vector_form

SAMPLES = 64  # for the mean of a model that does not state its own


@dataclass
class Step:
    """A sampled step, which unpacks into its first three.

    A model may also state what the sample was drawn from. Value gradients and plans use that.
    """

    next_state: Tensor  # [rows, state]
    reward: Tensor  # [rows]
    terminated: Tensor  # [rows], boolean
    chance: Tensor | None = None  # of terminating, [rows]
    mean_reward: Tensor | None = None  # where the reward depends on whether it terminated

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.next_state, self.reward, self.terminated))

    @property
    def outcome(self) -> Tensor:
        """The next state with the reward as its last column."""
        return torch.cat([self.next_state, self.reward[..., None]], -1)

    def expected(self) -> tuple[Tensor, Tensor]:
        """The mean reward and the chance of terminating. The sample stands in for either."""
        reward = self.reward if self.mean_reward is None else self.mean_reward
        return reward, self.terminated.float() if self.chance is None else self.chance


class Dynamics(Stateful, Configurable, nn.Module, ABC):  # type: ignore[misc]
    """A model of the task, in the task's units. Write `fit` and `step`.

    Its attributes are saved for a resume. Its own settings are in `self.settings.args`.
    """

    checkpoint_keys: ClassVar[tuple[str, ...]] = ("generator",)
    unsaved = ("spaces",)
    members = 1  # the hypotheses that `step` can be asked for by number
    differentiable: ClassVar[bool | None] = None  # whether `step` is; None finds out by a trial
    state_size: int  # by default the observation's
    burn_in = 32  # the fewest earlier steps that `observe` is shown for a stored row's state

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__()
        self.spaces, self.config, self.settings = spaces, config, config.model
        self.generator, self.device = generator, generator.device
        if not hasattr(type(self), "state_size"):
            self.state_size = spaces.observation_size

    @abstractmethod
    def fit(self, fresh: Batch, replay: RealBuffer) -> Metrics:
        """Learns from the round's real rows, or from the real buffer, which already holds them.

        `task_action` is the action that `step` is given. The metrics are logged under `model/`.
        """

    @abstractmethod
    def step(
        self, state: Tensor, action: Tensor, generator: Generator, member: int | None = None
    ) -> Step:
        """A sample for each row, from that member or a random one. Draw noise from `generator`."""

    def observe(self, state: Tensor | None, action: Tensor | None, observation: Tensor) -> Tensor:
        """The state once the action has led to this observation. Both are None without a past."""
        return observation

    def decode(self, state: Tensor) -> Tensor:
        """The observation that a state stands for."""
        return state

    def final_step_reward(self, state: Tensor, action: Tensor, reward: Tensor) -> Tensor:
        """What a step would earn if it terminated, given the `reward` that `step` predicted."""
        return reward

    @classmethod
    def has_own_state(cls) -> bool:
        return cls.observe is not Dynamics.observe

    @classmethod
    def shows_observations(cls) -> bool:
        return not cls.has_own_state() or cls.decode is not Dynamics.decode

    @property
    def agent_spaces(self) -> Spaces:
        """The agent sees the state."""
        if not self.has_own_state():
            return self.spaces
        form = vector_form(self.state_size)
        return replace(self.spaces, observation_form=form, timed=False, dropped=0, history=1)

    @property
    def has_members(self) -> bool:
        """Whether disagreement can be measured."""
        return self.members > 1

    def draw_noise(
        self, steps: int, rows: int, generator: Generator, scale: float = 1, margin: float = 0
    ) -> Sequence[Any]:
        """What each step of a rollout is given as its `generator`: by default, that itself."""
        return [generator] * steps

    def held_out_slots(self, replay: RealBuffer) -> Tensor:
        """Of the rows that it never trains on."""
        return torch.empty(0, dtype=torch.long, device=replay.device)

    def mean(self, state: Tensor, action: Tensor, member: int | None = None) -> Step:
        """The expected step, and whether it more likely terminates than not."""
        generator = Generator(state.device).manual_seed(0)
        first, second = (self.step(state, action, generator, member) for _ in range(2))
        is_certain = first.chance is None and all(map(torch.equal, first, second))
        if is_certain and (member is not None or not self.has_members):
            return first
        shift, ends = torch.zeros_like(first.outcome), torch.zeros_like(first.reward)
        members = range(self.members) if member is None else [member]
        asked = [*members] * -(-SAMPLES // len(members)) if self.has_members else [None] * SAMPLES
        for each in asked:  # summing differences keeps the digits of a large state
            step = self.step(state, action, generator, each)
            shift, ends = shift + (step.outcome - first.outcome), ends + step.expected()[1]
        outcome, chance = first.outcome + shift / len(asked), ends / len(asked)
        return Step(outcome[:, :-1], outcome[:, -1], chance > 0.5, chance)

    def member_means(self, state: Tensor, action: Tensor) -> Tensor:
        """Each member's expected outcome, [members, rows, state + 1]."""
        return torch.stack([self.mean(state, action, k).outcome for k in range(self.members)])


def require_observations(model: Dynamics, user: str) -> None:
    if not model.shows_observations():
        raise InputError(
            f"{user} needs observations, and {type(model).__name__} has a state of its own but no "
            "decode."
        )
