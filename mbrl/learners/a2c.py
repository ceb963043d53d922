"""Advantage actor-critic with n-step returns (Mnih et al., 2016)."""

import torch
from torch import Generator, Tensor

from mbrl.agents.distributions import Distribution, overshoot
from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics
from mbrl.errors import InputError
from mbrl.learners.base import Learner
from mbrl.nets import MLP
from mbrl.tasks import Spaces


def windowed(batch: Batch, window: int) -> Batch:
    """Cut every `window` rows, so that returns bootstrap from the state after the window."""
    last = torch.arange(batch.rows, device=batch.reward.device) % window == window - 1
    return batch._replace(truncated=batch.truncated | last)


CRITIC_WEIGHT = 0.5  # of its loss, since one optimiser serves policy and critic


class A2C(Learner):
    """One gradient step per batch."""

    checkpoint_keys = ("optimizer",)

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        if config.a2c.shared_trunk:
            if not isinstance(self.agent.policy.net, MLP):
                raise InputError("a2c.shared_trunk needs the policy's network to be an MLP.")
            self.agent.critic.net.share_trunk(self.agent.policy.net)
        self.optimizer = self.make_optimizer()

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        policy_loss, critic_loss = self.losses(batch, annealed(self.settings.entropy, progress))
        rate = annealed(self.settings.learning_rate, progress)
        self.optimizer.step(policy_loss + CRITIC_WEIGHT * critic_loss, rate)
        return {"policy_loss": policy_loss.detach(), "critic_loss": critic_loss.detach()}

    def losses(self, batch: Batch, entropy_weight: float) -> tuple[Tensor, Tensor]:
        _, advantage, target = self.estimate(windowed(batch, self.config.a2c.window))
        distribution = self.agent.policy.distribution(batch.observation, batch.memory)
        objective = self.objective(distribution, batch, advantage, entropy_weight)
        value = self.agent.value(batch.observation, dropout=self.generator)
        return -objective.mean(), self.agent.critic.loss(value, target).mean()

    def objective(
        self, distribution: Distribution, batch: Batch, advantage: Tensor, entropy_weight: float
    ) -> Tensor:
        """What the policy ascends, per row."""
        weight = self.policy_weights(advantage, batch.on_policy)
        score = distribution.log_prob(batch.action) * weight
        penalty = self.config.a2c.overshoot * overshoot(distribution)
        return score + entropy_weight * distribution.entropy() - penalty
