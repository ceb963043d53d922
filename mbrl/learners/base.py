"""What every learner is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, TypeVar

import torch
from torch import Generator, Tensor, nn

from mbrl.agents import Agent, Policy
from mbrl.config import Config, annealed
from mbrl.config.parts import Configurable
from mbrl.config.references import import_subclass
from mbrl.data import Batch, Buffer, Metrics, Stateful, advantages
from mbrl.data.returns import standardized
from mbrl.nets.optimizer import OPTIMIZERS, Adam
from mbrl.tasks import Spaces

SomePolicy = TypeVar("SomePolicy", bound=Policy)


class Learner(Stateful, Configurable, ABC):
    """One rule that improves an agent. It owns no task, and cannot tell real data from cyber."""

    continuous_only: ClassVar[bool] = False
    checkpoint_keys: ClassVar[tuple[str, ...]] = ("generator", "agent")

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        self.config, self.settings = config, config.learner
        self.generator, self.device = generator, generator.device
        self.agent = self.make_agent(spaces)

    def make_agent(self, spaces: Spaces) -> Agent:
        return Agent(self.make_policy(spaces, Policy), self.config, self.generator)

    def make_policy(self, spaces: Spaces, kind: type[SomePolicy]) -> SomePolicy:
        """A policy of this kind, or of the subclass of it that `agent.policy` names."""
        if self.config.agent.policy:
            kind = import_subclass(self.config.agent.policy, kind)
        return kind(spaces, self.config, self.generator)

    def make_optimizer(self, *parts: nn.Module) -> Adam:
        """For the given parts of the agent, or for all of it."""
        kind, momentum = OPTIMIZERS[self.config.agent.optimizer], self.config.agent.momentum
        return kind(self.agent.trainable(*parts), self.settings.max_grad_norm, momentum)

    @abstractmethod
    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        """Learns from a fresh batch, or from its source's buffer, which already holds it.

        `progress` is the share of the real budget that is spent. The run stops if a returned
        metric whose name ends in "loss" is not finite.
        """

    def minibatches(self, *columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """One shuffled pass, in parts of nearly equal size."""
        rows = len(columns[0])
        order = torch.randperm(rows, generator=self.generator, device=self.device)
        parts = max(1, round(rows / self.settings.minibatch))
        shuffled = (column.index_select(0, order).tensor_split(parts) for column in columns)
        return zip(*shuffled, strict=True)

    @torch.no_grad()
    def estimate(self, batch: Batch) -> "Estimate":
        """Generalised advantages under the agent's critic."""
        value = self.agent.value(batch.observation)
        next_value = value.roll(-1)  # within a trajectory
        ends = (batch.next_observation != batch.observation.roll(-1, 0)).any(-1)
        next_value[ends] = self.agent.value(batch.next_observation[ends])
        advantage = advantages(
            batch, value, next_value, self.agent.discount, self.settings.trace_decay
        )
        return Estimate(value, advantage, value + advantage)

    def fit_critic(self, optimizer: Adam, batch: Batch, target: Tensor, progress: float) -> Tensor:
        """Regresses the critic on the targets for the set epochs, and returns the mean loss."""
        agent, losses = self.agent, []
        rate = annealed(self.settings.critic_learning_rate, progress)
        for _ in range(self.settings.epochs):
            for observation, wanted in self.minibatches(batch.observation, target):
                value = agent.value(observation, dropout=self.generator)
                loss = agent.critic.loss(value, wanted).mean()
                optimizer.step(loss, rate)
                losses.append(loss.detach())
        return torch.stack(losses).mean()

    def policy_weights(self, advantage: Tensor, on_policy: Tensor) -> Tensor:
        """Advantages as a policy gradient uses them: 0 where an action is no sample of a policy."""
        if not self.settings.standardize:
            return advantage / self.agent.critic.scale * on_policy
        return standardized(advantage, on_policy)


class Estimate(NamedTuple):
    value: Tensor
    advantage: Tensor
    target: Tensor  # for the critic


def probability_ratio(log_prob: Tensor, behaviour_log_prob: Tensor) -> Tensor:
    """Capped far above any useful value, so that another policy's rows cannot overflow it."""
    return (log_prob - behaviour_log_prob).clamp(max=5).exp()
