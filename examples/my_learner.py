"""A learner of your own: the plain policy gradient.

mbrl train InvertedPendulum-v5 --method dyna-examples.my_learner:PolicyGradient
"""

from torch import Generator

from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics
from mbrl.learners import Learner
from mbrl.tasks import Spaces


class PolicyGradient(Learner):
    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.policy_optimizer = self.make_optimizer(self.agent.policy)
        self.critic_optimizer = self.make_optimizer(self.agent.critic)

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        _, advantage, target = self.estimate(batch)
        log_prob = self.agent.policy.distribution(batch.observation).log_prob(batch.action)
        loss = -(log_prob * self.policy_weights(advantage, batch.on_policy)).mean()
        self.policy_optimizer.step(loss, annealed(self.settings.learning_rate, progress))
        critic_loss = self.fit_critic(self.critic_optimizer, batch, target, progress)
        return {"policy_loss": loss.detach(), "critic_loss": critic_loss}
