"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

import copy

import torch
from torch import Generator, Tensor

from mbrl.agents import QAgent
from mbrl.agents.policy import DeterministicPolicy
from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics
from mbrl.errors import InputError
from mbrl.learners.off_policy import OffPolicy
from mbrl.tasks import Spaces


class DeterministicAgent(QAgent):
    policy: DeterministicPolicy

    def __init__(
        self, policy: DeterministicPolicy, config: Config, generator: Generator, critics: int
    ) -> None:
        super().__init__(policy, config, generator, critics)
        if type(policy).distribution is not DeterministicPolicy.distribution:
            raise InputError(
                f"{type(policy).__name__} overrides distribution, which a target network would "
                "not follow. Override make_network or decode."
            )
        self.target_policy = copy.deepcopy(policy.net).requires_grad_(False)

    @torch.no_grad()
    def update_target_policy(self, rate: float) -> None:
        weights = [list(each.parameters()) for each in (self.target_policy, self.policy.net)]
        for old, new in zip(*weights, strict=True):
            old.lerp_(new, rate)


class DDPG(OffPolicy):
    agent: DeterministicAgent
    critics = 1

    def make_agent(self, spaces: Spaces) -> DeterministicAgent:
        policy = self.make_policy(spaces, DeterministicPolicy)
        return DeterministicAgent(policy, self.config, self.generator, self.critics)

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        self.agent.policy.set_noise(annealed(self.config.offpolicy.noise, progress))
        return super().update(batch, replay, progress)

    def target_action(self, state: Tensor) -> Tensor:
        policy = self.agent.policy
        return policy.decode(self.agent.target_policy(policy.scaler.scale_input(state))).mode()

    def next_value(self, state: Tensor, memory: Tensor) -> Tensor:
        values = self.agent.critic.values(state, self.target_action(state), target=True)
        return values.amin(0)[:, 0]

    def improve_policy(self, rows: Batch, progress: float) -> Metrics:
        agent, rate = self.agent, self.config.offpolicy.target_rate
        action = agent.policy.distribution(rows.observation).mode()
        loss = -(agent.critic.values(rows.observation, action)[0] / agent.critic.scale).mean()
        self.policy_optimizer.step(loss, annealed(self.settings.learning_rate, progress))
        agent.update_target_policy(rate)
        agent.critic.update_target(rate)
        return {"policy_loss": loss.detach()}
