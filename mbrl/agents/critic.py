"""Critics."""

import torch
from torch import Generator, Tensor, nn

from mbrl.config import Config
from mbrl.data import Scaler
from mbrl.data.scaler import RewardScaler
from mbrl.nets import MLP
from mbrl.nets.gated import GatedMLP


class Critic(nn.Module):
    """V(s), or Q(s, a) for squashed actions, in return units: [rows, outputs].

    The network's output is multiplied by the size of returns, so learning does not depend on the
    rewards' scale. With `members`, there are that many networks: [members, rows, outputs].
    """

    def __init__(
        self,
        scaler: Scaler,
        reward_scaler: RewardScaler,
        config: Config,
        generator: Generator,
        *,
        action_size: int = 0,
        outputs: int = 1,
        members: int | None = None,
    ) -> None:
        super().__init__()
        settings = config.agent
        self.scaler, self.reward_scaler, self.members = scaler, reward_scaler, members
        self.has_prior = settings.critic_prior
        self.gamma, self.prior_steps, self.scale_steps = (  # tensors, so that nothing recompiles
            nn.Buffer(torch.zeros(1, device=generator.device), persistent=False) for _ in range(3)
        )
        self.discount = config.discount
        self.net = (GatedMLP if settings.critic_gated else MLP)(
            [len(scaler.mean) + action_size, *settings.hidden, outputs],
            settings.activation,
            generator,
            members=members,
            output_gain=0.1,
            normalize=settings.critic_norm,
            dropout=settings.critic_dropout,
        )
        self.target_net = self.net.frozen_copy()

    @property
    def discount(self) -> float:
        return self._discount

    @discount.setter
    def discount(self, discount: float) -> None:
        self._discount, horizon = discount, 1 / (1 - discount)
        self.gamma.fill_(discount)
        # A critic that starts from 0 sees little loss in a termination, so its agent lunges.
        self.prior_steps.fill_(horizon * self.has_prior)
        # Outputs should be a few units: of the whole value, or of what the prior leaves.
        self.scale_steps.fill_(horizon ** (0.5 if self.has_prior else 0.75))

    @property
    def scale(self) -> Tensor:
        return self.reward_scaler.unit * self.scale_steps

    def values(
        self,
        observation: Tensor,
        action: Tensor | None = None,
        *,
        target: bool = False,
        dropout: Generator | None = None,
    ) -> Tensor:
        inputs = self.scaler.scale_input(observation)
        if action is not None:
            inputs = torch.cat([inputs, action], -1)
        if self.members is not None:
            inputs = inputs.expand(self.members, -1, -1)
        outputs = (self.target_net if target else self.net).forward(inputs, dropout)
        return (outputs * self.scale).add_(self.reward_scaler.mean * self.prior_steps)

    def loss(self, value: Tensor, target: Tensor) -> Tensor:
        """Squared errors in the network's own units, one per row."""
        error = (value - target) / self.scale
        return error * error

    def update_target(self, rate: float) -> None:
        self.target_net.follow(self.net, rate)
