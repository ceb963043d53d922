"""What DDPG, TD3 and SAC share: action-value critics, fitted to replayed rows."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Generator, Tensor

from mbrl.agents import Policy
from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics
from mbrl.data.batch import averaged
from mbrl.learners.base import Learner
from mbrl.tasks import Spaces


def replay_steps(config: Config, batch: Batch) -> int:
    """Gradient steps that a fresh batch earns. A batch above one round's size earns no more."""
    return max(1, round(config.offpolicy.updates_per_step * min(batch.rows, config.real.steps)))


def following(policy: Policy, rows: Batch) -> tuple[Tensor, Tensor]:
    """The next state, and the policy's memory there."""
    return rows.next_observation, policy.remember(rows.next_observation, rows.memory, None)


class OffPolicy(Learner):
    continuous_only = True
    checkpoint_keys: ClassVar[tuple[str, ...]] = ("policy_optimizer", "critic_optimizer")

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.policy_optimizer = self.make_optimizer(self.agent.policy)
        self.critic_optimizer = self.make_optimizer(self.agent.critic)

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        steps = []
        for _ in range(replay_steps(self.config, batch)):
            rows = replay.sample(self.config.offpolicy.minibatch, self.generator)
            steps.append(self.improve_critic(rows, progress) | self.improve_policy(rows, progress))
        return averaged(steps)

    @torch.no_grad()
    def targets(self, rows: Batch) -> Tensor:
        next_value = self.next_value(*following(self.agent.policy, rows))
        return rows.reward + self.agent.discount * next_value * ~rows.terminated

    def improve_critic(self, rows: Batch, progress: float) -> Metrics:
        critic, action = self.agent.critic, self.agent.policy.squash(rows.action)
        values = critic.values(rows.observation, action, dropout=self.generator)[..., 0]
        loss = critic.loss(values, self.targets(rows)).mean()
        self.critic_optimizer.step(loss, annealed(self.settings.critic_learning_rate, progress))
        return {"critic_loss": loss.detach()}

    @abstractmethod
    def next_value(self, state: Tensor, memory: Tensor) -> Tensor:
        """The value to bootstrap from, [rows]."""

    @abstractmethod
    def improve_policy(self, rows: Batch, progress: float) -> Metrics:
        """Also moves the target networks."""
