"""Soft actor-critic with a tuned temperature (Haarnoja et al., 2018)."""

import torch
from torch import Generator, Tensor

from mbrl.agents import Policy, QAgent
from mbrl.agents.distributions import log_tanh_slope
from mbrl.config import Config, annealed
from mbrl.data import Batch, Metrics
from mbrl.learners.off_policy import OffPolicy
from mbrl.nets import Adam
from mbrl.tasks import Spaces


class SAC(OffPolicy):
    checkpoint_keys = ("log_temperature", "temperature_optimizer")

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        # Relative to the rewards' size, so that the start suits any scale.
        self.log_temperature = torch.full((), -1.0, device=self.device, requires_grad=True)
        self.temperature_optimizer = Adam([self.log_temperature])

    def make_agent(self, spaces: Spaces) -> QAgent:
        policy = self.make_policy(spaces, Policy)
        return QAgent(policy, self.config, self.generator, critics=2)

    @property
    def temperature(self) -> Tensor:
        return self.log_temperature.detach().exp() * self.agent.reward_scaler.unit[0]

    def soft_value(
        self, state: Tensor, memory: Tensor, target: bool = False
    ) -> tuple[Tensor, Tensor]:
        """min Q(s, a) − α·log π(a|s) and log π(a|s), for one squashed sample per row."""
        distribution = self.agent.policy.distribution(state, memory)
        action = distribution.sample(self.generator)
        log_prob = distribution.log_prob(action) - log_tanh_slope(action)
        squashed = self.agent.policy.squash(action)
        value = self.agent.critic.values(state, squashed, target=target).amin(0)[:, 0]
        return value - self.temperature * log_prob, log_prob

    def next_value(self, state: Tensor, memory: Tensor) -> Tensor:
        return self.soft_value(state, memory, target=True)[0]

    def improve_policy(self, rows: Batch, progress: float) -> Metrics:
        settings, critic = self.config.offpolicy, self.agent.critic
        rate = annealed(self.settings.learning_rate, progress)
        value, log_prob = self.soft_value(rows.observation, rows.memory)
        loss = -(value / critic.scale).mean()
        self.policy_optimizer.step(loss, rate)
        entropy = -log_prob.detach().mean() / rows.action.shape[1]
        excess = entropy - annealed(settings.target_entropy, progress)
        self.temperature_optimizer.step(self.log_temperature * excess, rate)
        critic.update_target(settings.target_rate)
        return {"policy_loss": loss.detach(), "entropy": entropy, "temperature": self.temperature}
