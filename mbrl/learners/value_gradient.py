"""Value gradients: the return of a short cyber rollout, differentiated through the model."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from mbrl.agents import Agent
from mbrl.agents.distributions import Gaussian, log_tanh_slope
from mbrl.aliases import formerly
from mbrl.config import Config, annealed
from mbrl.data import Batch, Metrics, Stateful, lambda_returns
from mbrl.dynamics import CyberEnv
from mbrl.nets.optimizer import OPTIMIZERS

TEMPERATURE_RATE = 0.01
MIN_TEMPERATURE = 1e-3


class Unrolled(NamedTuple):
    """A rollout that keeps its graph, [time, rollouts, ...]."""

    state: Tensor
    memory: Tensor
    distribution: Gaussian
    action: Tensor
    reward: Tensor
    next_value: Tensor
    terminated: Tensor
    alive: Tensor  # false after a termination


def inverted(gradient: Tensor, action: Tensor) -> Tensor:
    """Gradient inversion: an ascent direction fades towards the bound ±1, and turns beyond it."""
    return gradient * torch.where(gradient > 0, 1 - action, action + 1) / 2


def _clip_with_inversion(action: Tensor) -> Tensor:
    raw = action.detach()
    clipped = action - raw + raw.clamp(-1, 1)  # clipping would hide the gradient
    clipped.register_hook(lambda descent: -inverted(-descent, raw))
    return clipped


class ValueGradient(Stateful):
    """Improves another learner's agent. Only the policy receives the model's gradients."""

    unsaved = ("agent", "env")  # their owners save them

    def __init__(self, agent: Agent, env: CyberEnv, config: Config, generator: Generator) -> None:
        self.agent, self.env, self.config, self.settings = agent, env, config, config.vg
        self.generator, self.device = generator, generator.device
        kind = OPTIMIZERS[config.agent.optimizer]
        self.policy_optimizer = kind(agent.trainable(agent.policy), config.vg.max_grad_norm)
        self.critic_optimizer = kind(agent.trainable(agent.critic), config.vg.max_grad_norm)
        self.temperature = torch.tensor(float(config.vg.temperature), device=self.device)

    @formerly(elite="member")
    def unroll(
        self,
        starts: Tensor,
        horizon: int,
        generator: Generator,
        member: int | None = None,
        target: bool = False,
    ) -> Unrolled:
        """`target` values the states by the critic's target copy, which our updates keep up."""
        policy, state, memory, steps = self.agent.policy, starts, None, []
        for _ in range(horizon):
            memory = policy.remember(state.detach(), memory, generator)
            gaussian = policy.distribution(state, memory)
            assert isinstance(gaussian, Gaussian)
            action = gaussian.sample(generator)
            bounded = _clip_with_inversion(action) if self.settings.invert else action
            state, reward, ended = self.env.step(state, policy.to_task(bounded), generator, member)
            log_std = gaussian.log_std.expand_as(action)
            steps.append((memory, gaussian.mean, log_std, action, reward, state, ended))

        memory, mean, log_std, action, reward, next_state, ended = (
            torch.stack(column) for column in zip(*steps, strict=True)
        )
        states = next_state.flatten(0, 1)  # the critic sees the whole rollout at once
        next_value = self.agent.value(states, target=True) if target else self._value(states)
        state = torch.cat([starts[None], next_state[:-1].detach()])
        alive = ended.cumsum(0) - ended.long() == 0
        gaussian, next_value = Gaussian(mean, log_std), next_value.view_as(reward)
        return Unrolled(state, memory, gaussian, action, reward, next_value, ended, alive)

    def _value(self, state: Tensor) -> Tensor:
        """V(s) with its slope in s alone, since the critic may share weights with the policy."""
        fixed = state.detach().requires_grad_()
        with torch.enable_grad():
            value = self.agent.value(fixed)
            [slope] = torch.autograd.grad(value.sum(), fixed)
        return value.detach() + (slope * (state - fixed.detach())).sum(-1)

    def objective(self, rollout: Unrolled, returns: Tensor) -> tuple[Tensor, Tensor]:
        """What the policy ascends, per rollout, and the weighted sum of the entropies in it."""
        entropies = self.agent.policy.squashed_entropy(rollout.distribution, rollout.action)
        entropy = (entropies * self.step_weights(rollout)).sum()
        total = returns[0].sum() / self.agent.reward_scaler.magnitude + self.temperature * entropy
        return total[0] / returns.shape[1], entropy

    def returns(self, rollout: Unrolled) -> Tensor:
        """λ-returns, [time, rollouts]."""
        gamma, decay = self.agent.discount, self.settings.trace_decay
        return lambda_returns(rollout.reward, rollout.next_value, rollout.terminated, gamma, decay)

    def step_weights(self, rollout: Unrolled) -> Tensor:
        """Each step's weight in the first step's λ-return."""
        time = torch.arange(len(rollout.alive), device=self.device)[:, None]
        return (self.agent.discount * self.settings.trace_decay) ** time * rollout.alive

    def update(self, starts: Tensor, progress: float) -> Metrics:
        agent, settings = self.agent, self.settings
        horizon = round(annealed(settings.horizon, progress))
        rollout = self.unroll(starts, horizon, self.generator, target=True)
        returns = self.returns(rollout)
        objective, entropy = self.objective(rollout, returns)
        rate = annealed(settings.learning_rate, progress)
        norm = self.policy_optimizer.step(-objective, rate)

        value = agent.value(rollout.state.flatten(0, 1), dropout=self.generator).view_as(returns)
        critic_loss = (agent.critic.loss(value, returns.detach()) * rollout.alive).mean()
        self.critic_optimizer.step(critic_loss, annealed(settings.critic_learning_rate, progress))
        agent.critic.update_target(agent.target_rate)

        entropy = entropy.detach() / (self.step_weights(rollout).sum() * rollout.action.shape[-1])
        self._tune_temperature(entropy, progress)
        return {
            "skipped": ~norm.isfinite() * 1.0,
            "grad_norm": norm,
            "entropy": entropy,
            "temperature": self.temperature.clone(),
            "critic_error": critic_loss.detach(),
        }

    def bonus(self, batch: Batch) -> Tensor:
        """The entropy bonus as a reward per row. Its mean is 0, so it never pays to end early."""
        surprise = -batch.log_prob
        if self.config.agent.squash == "tanh":
            surprise = surprise + log_tanh_slope(batch.action)
        return self.temperature * self.agent.reward_scaler.magnitude * (surprise - surprise.mean())

    def _tune_temperature(self, entropy: Tensor, progress: float) -> None:
        """Where the task needs less noise than the target, an unbounded weight would drown it."""
        if ceiling := self.settings.temperature:
            offset = self.settings.entropy_offset / self.agent.policy.spaces.action_size
            shortfall = annealed(self.settings.target_entropy, progress) - offset - entropy
            factor = (TEMPERATURE_RATE * shortfall.nan_to_num(0).clamp(-1, 1)).exp()
            self.temperature.mul_(factor).clamp_(MIN_TEMPERATURE, ceiling)
