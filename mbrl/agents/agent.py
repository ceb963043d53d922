"""An agent: a policy, its critic and their scalers."""

import copy
from typing import Self

import torch
from torch import Generator, Tensor, nn

from mbrl.agents.critic import Critic
from mbrl.agents.policy import Policy
from mbrl.config import Config
from mbrl.data import Batch
from mbrl.data.scaler import RewardScaler

TARGET_RATE = 0.2  # how far the target critic follows per value-gradient update


class Agent(nn.Module):
    """With a state-value critic. `shape` is passed on to `Critic`."""

    def __init__(self, policy: Policy, config: Config, generator: Generator, **shape: int) -> None:
        super().__init__()
        self.policy, self.target_rate = policy, TARGET_RATE
        self.reward_scaler = RewardScaler(config.agent.scaler_rate, config.agent.critic_prior)
        self.critic = Critic(policy.scaler, self.reward_scaler, config, generator, **shape)
        self.to(generator.device)

    @property
    def discount(self) -> float:
        """The γ in force."""
        return self.critic.discount

    @discount.setter
    def discount(self, discount: float) -> None:
        for module in self.modules():  # a learner may have added critics
            if isinstance(module, Critic):
                module.discount = discount

    def with_policy(self, policy: Policy) -> Self:
        """The same critic and scalers beside another policy."""
        other = copy.copy(self)
        other._modules = self._modules | {"policy": policy}
        return other

    def observe(self, real: Batch) -> None:
        """Updates the scalers, which must see real data only."""
        self.policy.scaler.update(real.observation)
        self.reward_scaler.observe(real.reward, real.terminated)

    def value(
        self, observation: Tensor, *, target: bool = False, dropout: Generator | None = None
    ) -> Tensor:
        """V(s), [rows]."""
        return self.critic.values(observation, target=target, dropout=dropout)[:, 0]

    @torch.no_grad()
    def value_uncertainty(self, observation: Tensor, generator: Generator) -> Tensor:
        """The variance of V(s) over 32 dropout passes, in squared return units, [rows]."""
        return self.value(observation.repeat(32, 1), dropout=generator).view(32, -1).var(0)

    def trainable(self, *parts: nn.Module) -> list[Tensor]:
        """The weights that learn, each once: of the given parts, or of the whole agent."""
        weights = nn.ModuleList(parts or [self]).parameters()
        return [weight for weight in weights if weight.requires_grad]


class QAgent(Agent):
    """With `critics` action-value critics."""

    def __init__(self, policy: Policy, config: Config, generator: Generator, critics: int) -> None:
        actions = policy.spaces.action_size
        super().__init__(policy, config, generator, action_size=actions, members=critics)
        self.target_rate = config.offpolicy.target_rate  # its learner counts on a slow target

    def value(
        self, observation: Tensor, *, target: bool = False, dropout: Generator | None = None
    ) -> Tensor:
        """V(s) = Q(s, μ(s)), averaged over the critics."""
        memory = self.policy.remember(observation, None, None)
        action = self.policy.squash(self.policy.distribution(observation, memory).mode())
        return self.critic.values(observation, action, target=target, dropout=dropout).mean(0)[:, 0]
