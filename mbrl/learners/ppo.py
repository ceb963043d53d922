"""Proximal policy optimisation (Schulman et al., 2017)."""

import copy

import torch
from torch import Generator, Tensor

from mbrl.agents.distributions import frozen, mean_kl, overshoot
from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics
from mbrl.data.batch import averaged
from mbrl.data.returns import explained_variance
from mbrl.learners.base import Learner, probability_ratio
from mbrl.nets.compiling import any_rows, compilable
from mbrl.tasks import Spaces

Losses = tuple[Tensor, Tensor, Tensor]  # policy, critic, and the probability ratios


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """min(ρA, clip(ρ, 1 − ε, 1 + ε)A)."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


class PPO(Learner):
    checkpoint_keys = ("policy_optimizer", "critic_optimizer")

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.policy_optimizer = self.make_optimizer(self.agent.policy)
        self.critic_optimizer = self.make_optimizer(self.agent.critic)

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        policy, max_kl = self.agent.policy, annealed(self.settings.max_kl, progress)
        may_roll_back = max_kl > 0 and self.config.ppo.on_max_kl == "rollback"
        columns, metrics = self.prepare(batch)
        probe = batch.spread()
        with torch.no_grad():
            before = frozen(policy.distribution(probe.observation, probe.memory))

        def moved() -> Tensor:
            with torch.no_grad():
                return mean_kl(before, policy.distribution(probe.observation, probe.memory))

        epochs = []
        for _ in range(self.settings.epochs):
            saved = copy.deepcopy(self.state_dict()) if may_roll_back else None
            epochs.append(self.epoch(columns, progress))
            if max_kl and (kl := moved()) > max_kl:
                if saved is not None:
                    self.load_state_dict(saved)
                break
        kl = kl if max_kl and not may_roll_back else moved()
        return metrics | averaged(epochs) | {"kl": kl, "epochs": len(epochs)}

    def prepare(self, batch: Batch) -> tuple[tuple[Tensor, ...], Metrics]:
        """The columns that `losses` takes."""
        value, advantage, target = self.estimate(batch)
        weight = self.policy_weights(advantage, batch.on_policy)
        columns = (batch.observation, batch.memory, batch.action, batch.log_prob)
        return (*columns, weight, target), {"explained_variance": explained_variance(value, target)}

    def epoch(self, columns: tuple[Tensor, ...], progress: float) -> Metrics:
        policy_rate = annealed(self.settings.learning_rate, progress)
        critic_rate = annealed(self.settings.critic_learning_rate, progress)
        entropy_weight = columns[0].new_tensor(annealed(self.settings.entropy, progress))
        seen = []
        for rows in self.minibatches(*columns):
            policy_loss, critic_loss, ratio = self.losses(rows, entropy_weight)
            self.policy_optimizer.step(policy_loss, policy_rate)
            self.critic_optimizer.step(critic_loss, critic_rate)
            seen.append((policy_loss.detach(), critic_loss.detach(), ratio.detach()))
        policy_losses, critic_losses, ratios = zip(*seen, strict=True)
        return {
            "policy_loss": torch.stack(policy_losses).mean(),
            "critic_loss": torch.stack(critic_losses).mean(),
            "clip_fraction": ((torch.cat(ratios) - 1).abs() > self.config.ppo.clip).float().mean(),
        }

    def losses(self, rows: tuple[Tensor, ...], entropy_weight: Tensor) -> Losses:
        any_rows(rows)
        policy_loss, ratio = self._policy_loss(rows[:-1], entropy_weight)
        return policy_loss, self._critic_loss(rows[0], rows[-1]), ratio

    @compilable
    def _policy_loss(
        self, rows: tuple[Tensor, ...], entropy_weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        observation, memory, action, log_prob, advantage = rows
        distribution = self.agent.policy.distribution(observation, memory)
        ratio = probability_ratio(distribution.log_prob(action), log_prob)
        objective = clipped_surrogate(ratio, advantage, self.config.ppo.clip)
        if any(self.settings.entropy[:2]):
            objective = objective + entropy_weight * distribution.entropy()
        if self.config.ppo.overshoot:
            objective = objective - self.config.ppo.overshoot * overshoot(distribution)
        return -objective.mean(), ratio.detach()

    @compilable
    def _critic_loss(self, observation: Tensor, target: Tensor) -> Tensor:
        value = self.agent.value(observation, dropout=self.generator)
        return self.agent.critic.loss(value, target).mean()
