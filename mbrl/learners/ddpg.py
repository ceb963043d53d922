"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

from torch import Generator, Tensor

from mbrl.agents import QAgent
from mbrl.agents.policy import DeterministicPolicy
from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics
from mbrl.learners.off_policy import OffPolicy
from mbrl.tasks import Spaces


class DeterministicAgent(QAgent):
    policy: DeterministicPolicy

    def __init__(self, spaces: Spaces, config: Config, generator: Generator, critics: int) -> None:
        super().__init__(DeterministicPolicy(spaces, config, generator), config, generator, critics)
        self.target_policy = self.policy.net.frozen_copy()


class DDPG(OffPolicy):
    agent: DeterministicAgent
    critics = 1

    def make_agent(self, spaces: Spaces) -> DeterministicAgent:
        return DeterministicAgent(spaces, self.config, self.generator, self.critics)

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        self.agent.policy.set_noise(annealed(self.config.offpolicy.noise, progress))
        return super().update(batch, replay, progress)

    def target_action(self, state: Tensor) -> Tensor:
        return self.agent.target_policy.forward(self.agent.policy.scaler.scale_input(state)).tanh()

    def next_value(self, state: Tensor) -> Tensor:
        values = self.agent.critic.values(state, self.target_action(state), target=True)
        return values.amin(0)[:, 0]

    def improve_policy(self, rows: Batch, progress: float) -> Metrics:
        agent, rate = self.agent, self.config.offpolicy.target_rate
        action = agent.policy.distribution(rows.observation).mode()
        loss = -(agent.critic.values(rows.observation, action)[0] / agent.critic.scale).mean()
        self.policy_optimizer.step(loss, annealed(self.settings.learning_rate, progress))
        agent.target_policy.follow(agent.policy.net, rate)
        agent.critic.update_target(rate)
        return {"policy_loss": loss.detach()}
