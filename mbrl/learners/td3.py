"""TD3 (Fujimoto et al., 2018): DDPG with twin critics, target smoothing and a delayed policy."""

import torch
from torch import Tensor

from mbrl.data import Batch, Metrics
from mbrl.learners.ddpg import DDPG

TARGET_NOISE, POLICY_DELAY = 0.2, 2


class TD3(DDPG):
    checkpoint_keys = ("critic_steps",)
    critics = 2
    critic_steps = 0

    def target_action(self, state: Tensor) -> Tensor:
        action = super().target_action(state)
        noise = torch.randn(action.shape, generator=self.generator, device=self.device)
        return (action + TARGET_NOISE * noise.clamp(-2.5, 2.5)).clamp(-1, 1)

    def improve_policy(self, rows: Batch, progress: float) -> Metrics:
        self.critic_steps += 1
        if self.critic_steps % POLICY_DELAY:
            return {}
        return super().improve_policy(rows, progress)
