"""The flat policy: Gaussian for continuous actions, categorical for discrete ones."""

import math

import torch
from torch import Generator, Tensor, nn

from mbrl.agents.distributions import Categorical, Distribution, Gaussian, log_tanh_slope
from mbrl.aliases import formerly
from mbrl.config import Config
from mbrl.config.parts import Configurable
from mbrl.data import Scaler
from mbrl.dynamics.cyber import Decision
from mbrl.nets import MLP
from mbrl.tasks import Spaces

MIN_LOG_STD, MAX_LOG_STD = -5.0, 1.0


class Policy(Configurable, nn.Module):
    """Reads observations in the task's units, through its own scaler.

    An action has three forms: as sampled, squashed into [−1, 1], and in the task's units.
    """

    bounded_mean = False

    @formerly(heads="options")
    def __init__(
        self, spaces: Spaces, config: Config, generator: Generator, options: int = 1
    ) -> None:
        super().__init__()
        self.spaces, self.settings = spaces, config.agent
        settings, actions = config.agent, spaces.action_size
        self.scaler = Scaler(spaces.observation_size, settings.scaler_rate, int(spaces.timed))
        outputs = actions * (2 if settings.state_std and not spaces.discrete else 1)
        self.net = self.make_network(spaces.observation_size, options * outputs, generator)
        self.log_std = nn.Parameter(torch.full((actions,), math.log(settings.initial_std)))
        low, high = torch.tensor(spaces.low), torch.tensor(spaces.high)
        self.centre, self.reach = nn.Buffer((high + low) / 2), nn.Buffer((high - low) / 2)

    def make_network(self, inputs: int, outputs: int, generator: Generator) -> nn.Module:
        """From scaled observations to what `decode` reads. Its first outputs should be near 0."""
        sizes = [inputs, *self.settings.hidden, outputs]
        return MLP(sizes, self.settings.activation, generator, output_gain=0.01)

    def distribution(self, observation: Tensor, memory: Tensor | None = None) -> Distribution:
        return self.decode(self.net.forward(self.scaler.scale_input(observation)))

    def decode(self, outputs: Tensor) -> Distribution:
        if self.spaces.discrete:
            return Categorical(outputs.log_softmax(-1))
        if not self.settings.state_std:
            return Gaussian(outputs.tanh() if self.bounded_mean else outputs, self.log_std)
        mean, offset = outputs.chunk(2, -1)
        return Gaussian(mean, (self.log_std + offset).clamp(MIN_LOG_STD, MAX_LOG_STD))

    def remember(
        self, observation: Tensor, memory: Tensor | None, generator: Generator | None
    ) -> Tensor:
        """The memory for this step, from the last step's (None at an episode's start)."""
        return observation.new_empty(len(observation), 0) if memory is None else memory

    def decide(
        self, observation: Tensor, memory: Tensor | None, generator: Generator | None
    ) -> Decision:
        """Samples an action for each row; without a generator, takes the most likely one."""
        memory = self.remember(observation, memory, generator)
        distribution = self.distribution(observation, memory)
        action = distribution.mode() if generator is None else distribution.sample(generator)
        return Decision(action, self.to_task(action), distribution.log_prob(action), memory)

    def keep_std_above(self, floor: float) -> None:
        if floor:
            self.log_std.detach().clamp_(min=math.log(floor))

    def squash(self, action: Tensor) -> Tensor:
        return action.tanh() if self.settings.squash == "tanh" else action.clamp(-1, 1)

    def unsquash(self, action: Tensor) -> Tensor:
        """An action from −1 to 1 as it would have been sampled."""
        is_tanh = self.settings.squash == "tanh" and not self.spaces.discrete
        return action.clamp(-0.999999, 0.999999).atanh() if is_tanh else action

    def to_task(self, action: Tensor) -> Tensor:
        if self.spaces.discrete:
            return action
        return torch.addcmul(self.centre, self.reach, self.squash(action))

    def squashed_entropy(self, distribution: Distribution, action: Tensor) -> Tensor:
        """An estimate of the squashed action's entropy, from one sample per row."""
        entropy = distribution.entropy()
        return entropy + log_tanh_slope(action) if self.settings.squash == "tanh" else entropy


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
