"""PPO with an adaptive KL penalty, after Patrick Coady's variant."""

import torch
from torch import Generator

from mbrl.agents.distributions import frozen, mean_kl
from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics
from mbrl.data.returns import explained_variance
from mbrl.learners.base import Learner, probability_ratio
from mbrl.tasks import Spaces

POLICY_STEPS = 20
HINGE = 50.0


def adapt(kl: float, wanted: float, penalty: float, multiplier: float) -> tuple[float, float]:
    """The next penalty β and learning-rate multiplier m. Only a saturated β moves m."""
    if kl > 2 * wanted:
        penalty = min(35, 1.5 * penalty)
        if penalty > 30 and multiplier > 0.1:
            multiplier /= 1.5
    elif kl < wanted / 2:
        penalty = max(1 / 35, penalty / 1.5)
        if penalty < 1 / 30 and multiplier < 10:
            multiplier *= 1.5
    return penalty, multiplier


class AdaptiveKLPPO(Learner):
    checkpoint_keys = ("policy_optimizer", "critic_optimizer", "penalty", "multiplier")

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.policy_optimizer = self.make_optimizer(self.agent.policy)
        self.critic_optimizer = self.make_optimizer(self.agent.critic)
        self.penalty = self.multiplier = 1.0

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        policy = self.agent.policy
        wanted = annealed(self.settings.max_kl, progress)
        rate = self.multiplier * annealed(self.settings.learning_rate, progress)
        entropy_weight = annealed(self.settings.entropy, progress)
        value, advantage, target = self.estimate(batch)
        weight = self.policy_weights(advantage, batch.on_policy)

        distribution = policy.distribution(batch.observation, batch.memory)
        before = frozen(distribution)
        kl = mean_kl(before, distribution)
        for _ in range(POLICY_STEPS):
            ratio = probability_ratio(distribution.log_prob(batch.action), batch.log_prob)
            objective = (ratio * weight + entropy_weight * distribution.entropy()).mean()
            loss = -objective + self.penalty * kl + HINGE * (kl - 2 * wanted).relu() ** 2
            self.policy_optimizer.step(loss, rate)
            distribution = policy.distribution(batch.observation, batch.memory)
            kl = mean_kl(before, distribution)
            if kl > 4 * wanted:
                break
        self.penalty, self.multiplier = adapt(kl.item(), wanted, self.penalty, self.multiplier)

        critic_loss = self.fit_critic(self.critic_optimizer, batch, target, progress)
        with torch.no_grad():
            fitted = self.agent.value(batch.observation)
        return {
            "policy_loss": loss.detach(),
            "critic_loss": critic_loss,
            "kl": kl.detach(),
            "kl_penalty": self.penalty,
            "rate_multiplier": self.multiplier,
            "explained_variance": explained_variance(value, target),
            "explained_variance_after": explained_variance(fitted, target),
        }
