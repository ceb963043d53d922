"""Policies that choose among sub-policies, called options."""

import math

import torch
from torch import Generator, Tensor, nn

from mbrl.agents.distributions import Categorical, Distribution
from mbrl.agents.policy import Policy
from mbrl.config import Config
from mbrl.data import Batch, Metrics
from mbrl.nets import MLP
from mbrl.tasks import Spaces

# The memory's columns: the option, steps since it was chosen, and the choice's log-probability.
OPTION, AGE, CHOICE_LOG_PROB = range(3)


class OptionPolicy(Policy):
    """The options share hidden layers. `chooser` scores them for each state."""

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator, options=config.options.count)
        self.options = config.options
        self.chooser = self._network(generator)

    def _network(self, generator: Generator) -> MLP:
        sizes = [self.spaces.observation_size, *self.settings.hidden, self.options.count]
        return MLP(sizes, self.settings.activation, generator, output_gain=0.01)

    def distribution(self, observation: Tensor, memory: Tensor | None = None) -> Distribution:
        """Of the remembered option, or else of the most likely one."""
        memory = self.remember(observation, None, None) if memory is None else memory
        outputs = self.net.forward(self.scaler.scale_input(observation))
        rows = torch.arange(outputs.shape[0], device=outputs.device)
        return self.decode(outputs.unflatten(1, (self.options.count, -1))[rows, option_of(memory)])

    @torch.no_grad()
    def remember(
        self, observation: Tensor, memory: Tensor | None, generator: Generator | None
    ) -> Tensor:
        choices = self.option_choice(observation)
        choice = choices.mode() if generator is None else choices.sample(generator)
        log_prob = choices.log_prob(choice)
        chosen = torch.stack([choice.argmax(-1).float(), torch.zeros_like(log_prob), log_prob], -1)
        if memory is None:
            return chosen
        kept = memory.clone()
        kept[:, AGE] += 1
        return torch.where(self.ends(observation, kept, choices, generator)[:, None], chosen, kept)

    def option_choice(self, observation: Tensor) -> Categorical:
        raise NotImplementedError

    def ends(
        self, observation: Tensor, memory: Tensor, choices: Categorical, generator: Generator | None
    ) -> Tensor:
        """Where the remembered option gives way to a new choice."""
        raise NotImplementedError


class ManagedPolicy(OptionPolicy):
    """A categorical manager chooses, at times set by the switching rule."""

    def option_choice(self, observation: Tensor) -> Categorical:
        return Categorical(
            self.chooser.forward(self.scaler.scale_input(observation)).log_softmax(-1)
        )

    def ends(
        self, observation: Tensor, memory: Tensor, choices: Categorical, generator: Generator | None
    ) -> Tensor:
        options = self.options
        if options.switching == "confidence":
            return choices.entropy() < options.max_entropy * math.log(options.count)
        return memory[:, AGE] >= (options.interval if options.switching == "interval" else 1)


class TerminatingPolicy(OptionPolicy):
    """Options end with a learned probability; `chooser` is Q(s, o), and the choice is ε-greedy."""

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.chooser.normalize = config.agent.critic_norm  # it is the critic's network too
        self.terminator = self._network(generator)
        self.epsilon = nn.Buffer(torch.tensor(float(config.options.epsilon[0])))

    def termination(self, observation: Tensor, memory: Tensor) -> Tensor:
        """β(s, o), [rows]."""
        return pick(self.terminator.forward(self.scaler.scale_input(observation)), memory).sigmoid()

    def option_choice(self, observation: Tensor) -> Categorical:
        greedy = Categorical(self.chooser.forward(self.scaler.scale_input(observation))).mode()
        return Categorical((greedy.lerp(greedy.mean(-1, keepdim=True), self.epsilon) + 1e-12).log())

    def ends(
        self, observation: Tensor, memory: Tensor, choices: Categorical, generator: Generator | None
    ) -> Tensor:
        probability = self.termination(observation, memory)
        if generator is None:
            return probability > 0.5
        return torch.bernoulli(probability, generator=generator).bool()


def option_of(memory: Tensor) -> Tensor:
    return memory[:, OPTION].long()


def pick(by_option: Tensor, memory: Tensor) -> Tensor:
    """Each row's entry for its option: [rows, options] → [rows]."""
    return by_option.gather(1, option_of(memory)[:, None])[:, 0]


def usage(batch: Batch, options: int) -> Metrics:
    """Each option's share of the steps, and the mean steps until another takes over."""
    option = option_of(batch.memory)
    spells = ((option != option.roll(-1)) | batch.ended).sum()
    shares: Metrics = {f"option_share_{k}": (option == k).float().mean() for k in range(options)}
    return shares | {"option_duration": batch.rows / spells}
