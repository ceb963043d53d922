"""An agent: a policy, its critic and their scalers."""

import torch
from torch import Generator, Tensor, nn

from mbrl.agents.critic import Critic
from mbrl.agents.policy import Policy
from mbrl.config import Config
from mbrl.data import Batch, Scaler


class Agent(nn.Module):
    """With a state-value critic. `shape` is passed on to `Critic`."""

    def __init__(self, policy: Policy, config: Config, generator: Generator, **shape: int) -> None:
        super().__init__()
        self.policy, self.target_rate = policy, config.vg.target_rate  # per value-gradient update
        self.reward_scaler = Scaler(1, config.agent.scaler_rate)
        self.critic = Critic(policy.scaler, self.reward_scaler, config, generator, **shape)
        self.to(generator.device)

    @property
    def discount(self) -> float:
        """The γ in force, which is below the configured one while `foresight` is below 1."""
        return self.critic.discount

    @discount.setter
    def discount(self, discount: float) -> None:
        for module in self.modules():  # a learner may have added critics
            if isinstance(module, Critic):
                module.discount = discount

    @property
    def reward_steadiness(self) -> float:
        """The real rewards' mean over their deviation: high where most of them is for surviving."""
        return float(self.reward_scaler.mean / self.reward_scaler.std)

    def observe(self, real: Batch) -> None:
        """Updates the scalers, which must see real data only."""
        self.policy.scaler.update(real.observation)
        self.reward_scaler.update(real.reward[:, None])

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
        action = self.policy.squash(self.policy.distribution(observation).mode())
        return self.critic.values(observation, action, target=target, dropout=dropout).mean(0)[:, 0]
