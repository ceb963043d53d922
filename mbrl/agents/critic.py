"""Critics."""

import torch
from torch import Generator, Tensor, nn

from mbrl.config import Config
from mbrl.data import Scaler
from mbrl.nets import MLP


class Critic(nn.Module):
    """V(s), or Q(s, a) for squashed actions, in return units: [rows, outputs].

    The network's output is multiplied by the size of returns, so learning does not depend on the
    rewards' scale. With `members`, there are that many networks: [members, rows, outputs].
    """

    def __init__(
        self,
        scaler: Scaler,
        reward_scaler: Scaler,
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
        self.discount, self.has_prior = config.discount, settings.critic_prior
        horizon = 1 / (1 - config.discount)
        # Outputs should be a few units: of the whole value, or of what the prior leaves.
        self.scale_steps: float = horizon ** (0.5 if settings.critic_prior else 0.75)
        self.net = MLP(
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
    def scale(self) -> Tensor:
        return self.reward_scaler.magnitude * self.scale_steps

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
        # A critic that starts from 0 sees little loss in a termination, so its agent lunges.
        prior_steps = self.has_prior / (1 - self.discount)
        return torch.addcmul(self.reward_scaler.mean * prior_steps, outputs, self.scale)

    def loss(self, value: Tensor, target: Tensor) -> Tensor:
        """Squared errors in the network's own units, one per row."""
        error = (value - target) / self.scale
        return error * error

    def update_target(self, rate: float) -> None:
        self.target_net.follow(self.net, rate)
