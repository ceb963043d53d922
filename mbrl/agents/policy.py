"""The flat policy: Gaussian for an action's continuous entries, categorical for its choices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import hardtanh as clipped  # its gradient is quicker than clamp's

from mbrl.agents.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    Mixed,
    by_choice,
    log_tanh_slope,
)
from mbrl.config import Config
from mbrl.config.parts import Configurable
from mbrl.data import Scaler
from mbrl.dynamics.rollout import Decision
from mbrl.nets import MLP
from mbrl.tasks import Spaces

MIN_LOG_STD, MAX_LOG_STD = -5.0, 1.0


class Policy(Configurable, nn.Module):
    """Reads observations in the task's units, through its own scaler.

    An action has three forms: as sampled, squashed into [−1, 1], and in the task's units.
    """

    bounded_mean = False

    def __init__(
        self, spaces: Spaces, config: Config, generator: Generator, options: int = 1
    ) -> None:
        super().__init__()
        self.spaces, self.settings = spaces, config.agent
        settings, actions = config.agent, spaces.action_size
        self.scaler = Scaler(spaces.observation_size, settings.scaler_rate, int(spaces.timed))
        self.continuous, self.choices = len(spaces.low), spaces.choices
        # Shared among the actions: a body with many learns more slowly once they are clipped.
        self.overreach = settings.overreach / max(1, self.continuous)
        outputs = actions + self.continuous * settings.state_std
        self.net = self.make_network(spaces.observation_size, options * outputs, generator)
        log_std = math.log(settings.initial_std)
        self.log_std = nn.Parameter(torch.full((self.continuous or actions,), log_std))
        low, high = torch.tensor(spaces.low), torch.tensor(spaces.high)
        self.centre, self.reach = nn.Buffer((high + low) / 2), nn.Buffer((high - low) / 2)

    def make_network(self, inputs: int, outputs: int, generator: Generator) -> nn.Module:
        """From scaled observations to what `decode` reads. Its first outputs should be near 0."""
        settings = self.settings
        sizes, normalize = [inputs, *settings.hidden, outputs], settings.policy_norm
        return MLP(sizes, settings.activation, generator, output_gain=0.01, normalize=normalize)

    def distribution(self, observation: Tensor, memory: Tensor | None = None) -> Distribution:
        return self.decode(self.net.forward(self.scaler.scale_input(observation)))

    def decode(self, outputs: Tensor) -> Distribution:
        if not self.choices:
            return self._gaussian(outputs)
        continuous, logits = outputs.tensor_split([-sum(self.choices)], -1)
        log_probs = by_choice(lambda own: own.log_softmax(-1), logits, self.choices)
        categorical = Categorical(log_probs, self.choices)
        return Mixed(self._gaussian(continuous), categorical) if self.continuous else categorical

    def _gaussian(self, outputs: Tensor) -> Gaussian:
        if not self.settings.state_std:
            return Gaussian(outputs.tanh() if self.bounded_mean else outputs, self.log_std)
        mean, offset = outputs.chunk(2, -1)
        return Gaussian(mean, clipped(self.log_std + offset, MIN_LOG_STD, MAX_LOG_STD))

    def remember(
        self, observation: Tensor, memory: Tensor | None, generator: Generator | None
    ) -> Tensor:
        """The memory for this step, from the last step's (None at an episode's start)."""
        return observation.new_empty(observation.shape[0], 0) if memory is None else memory

    def decide(
        self, observation: Tensor, memory: Tensor | None, generator: Generator | None
    ) -> Decision:
        """Samples an action for each row; without a generator, takes the most likely one."""
        memory = self.remember(observation, memory, generator)
        distribution = self.distribution(observation, memory)
        if isinstance(generator, Tensor) and isinstance(distribution, Gaussian):  # drawn already
            action, log_prob = distribution.sample(generator), distribution.log_prob_of(generator)
        else:
            action = distribution.mode() if generator is None else distribution.sample(generator)
            log_prob = distribution.log_prob(action)
        return Decision(action, self.to_task(action), log_prob, memory)

    @property
    def acts_plainly(self) -> bool:
        """Not where a subclass has changed any part of how it acts."""
        acting = ("decide", "remember", "distribution", "decode", "squash", "to_task")
        return all(getattr(type(self), name) is getattr(Policy, name) for name in acting)

    def draw_noise(self, steps: int, rows: int, generator: Generator) -> Sequence[Any]:
        """What each step of a rollout is given as its `generator`."""
        if not self.acts_plainly:
            return [generator] * steps
        shape = (steps, rows, self.spaces.action_size)
        return torch.randn(shape, generator=generator, device=generator.device).unbind()

    def keep_std_above(self, floor: float) -> None:
        if floor:
            self.log_std.detach().clamp_(min=math.log(floor))

    def squash(self, action: Tensor) -> Tensor:
        if self.settings.squash == "tanh":
            action = self._on_continuous(torch.tanh, action)
            if not self.overreach:
                return action
            action = action * (1 + self.overreach)
        return clipped(action, -1, 1)

    def unsquash(self, action: Tensor) -> Tensor:
        """An action from −1 to 1 as it would have been sampled."""
        if self.settings.squash != "tanh":
            return action
        width = 1 + max(1e-6, self.overreach)
        return self._on_continuous(lambda own: (own / width).atanh(), action.clamp(-1, 1))

    def to_task(self, action: Tensor) -> Tensor:
        squashed = self.squash(action)
        return self._on_continuous(lambda own: own * self.reach + self.centre, squashed)

    def surprise(self, action: Tensor, log_prob: Tensor) -> Tensor:
        """−log π of the squashed action, whose mean is the entropy: [rows]."""
        if self.settings.squash != "tanh":
            return -log_prob
        return log_tanh_slope(action[..., : self.continuous]) - log_prob

    def _on_continuous(self, function: Callable[[Tensor], Tensor], action: Tensor) -> Tensor:
        if not self.choices:
            return function(action)
        continuous, chosen = action.tensor_split([self.continuous], -1)
        return torch.cat([function(continuous), chosen], -1)


class DeterministicPolicy(Policy):
    """tanh(network) plus noise, clipped. Its learner sets the noise; nothing learns it."""

    bounded_mean = True

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        agent = config.agent.model_copy(update={"squash": "clip", "state_std": False})
        super().__init__(spaces, config.model_copy(update={"agent": agent}), generator)
        self.log_std.requires_grad_(False)
        self.set_noise(config.offpolicy.noise[0])

    def set_noise(self, std: float) -> None:
        self.log_std.fill_(math.log(max(std, 1e-6)))
