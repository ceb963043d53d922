"""Value gradients: the return of a short cyber rollout, differentiated through the model."""

import torch
from torch import Generator, Tensor

from mbrl.agents import Agent
from mbrl.agents.distributions import parts
from mbrl.config import Config, annealed
from mbrl.data import Metrics, Stateful, lambda_returns
from mbrl.data.returns import survival
from mbrl.dynamics import CyberEnv
from mbrl.dynamics.cyber import UNDISTORTED, Distortion
from mbrl.dynamics.rollout import Rollout
from mbrl.learners.action_gradients import Differentiated
from mbrl.learners.entropy_bonus import EntropyBonus
from mbrl.nets.compiling import compilable
from mbrl.nets.optimizer import OPTIMIZERS

MAX_GRAD_NORM, WEIGHT_DECAY = 1.0, 0.1


class ValueGradient(Stateful):
    """Improves another learner's agent. Only the policy receives the model's gradients."""

    checkpoint_keys = ("generator", "policy_optimizer", "critic_optimizer", "bonus")

    def __init__(self, agent: Agent, env: CyberEnv, config: Config, generator: Generator) -> None:
        self.agent, self.env, self.settings = agent, env, config.vg
        self.generator, self.device = generator, generator.device
        kind, momentum = OPTIMIZERS[config.agent.optimizer], config.agent.momentum
        self.policy_optimizer = kind(agent.trainable(agent.policy), MAX_GRAD_NORM, momentum)
        self.critic_optimizer = kind(agent.trainable(agent.critic), MAX_GRAD_NORM, momentum)
        self.bonus = EntropyBonus(agent, config.vg)

    def update(
        self, starts: Tensor, progress: float, distortion: Distortion = UNDISTORTED
    ) -> Metrics:
        agent, settings = self.agent, self.settings
        rollout = self.roll_out(starts, progress, self.generator, distortion)
        objective, entropy, returns = self._judge(rollout)
        rate = annealed(settings.learning_rate, progress)
        norm = self.policy_optimizer.step(-objective, rate, WEIGHT_DECAY)
        critic_loss = self._critic_loss(rollout.state.detach(), rollout.chance.detach(), returns)
        self.critic_optimizer.step(critic_loss, annealed(settings.critic_learning_rate, progress))
        agent.critic.update_target(agent.target_rate)

        self.bonus.tune(entropy, progress)
        return {
            "skipped": ~norm.isfinite() * 1.0,
            "grad_norm": norm,
            "entropy": entropy,
            "temperature": self.bonus.temperature.clone(),
            "critic_error": critic_loss.detach(),
        }

    @compilable
    def _judge(self, rollout: Rollout) -> tuple[Tensor, Tensor, Tensor]:
        returns = self.returns(rollout, target=True)
        return *self.objective(rollout, returns), returns.detach()

    @compilable
    def _critic_loss(self, state: Tensor, chance: Tensor, returns: Tensor) -> Tensor:
        value = self.agent.value(state.flatten(0, 1), dropout=self.generator).view_as(returns)
        return (self.agent.critic.loss(value, returns) * survival(chance)).mean()

    def roll_out(
        self,
        starts: Tensor,
        progress: float,
        generator: Generator,
        distortion: Distortion = UNDISTORTED,
        member: int | None = None,
    ) -> Rollout:
        policy = Differentiated(self.agent.policy, self.settings.invert)
        horizon = round(annealed(self.settings.horizon, progress))
        return self.env.roll_out(policy, starts, horizon, generator, distortion, member)

    def returns(self, rollout: Rollout, target: bool = False) -> Tensor:
        """λ-returns, [time, rollouts], by the critic or by the target copy that we keep up."""
        states = rollout.next_state.flatten(0, 1)  # the critic sees the whole rollout at once
        value = self.agent.value(states, target=True) if target else self._value(states)
        reward, decays = rollout.mean_reward, (self.agent.critic.gamma, self.settings.trace_decay)
        return lambda_returns(reward, value.view_as(reward), rollout.chance, *decays)

    def _value(self, state: Tensor) -> Tensor:
        """V(s) with its slope in s alone, since the critic may share weights with the policy."""
        fixed = state.detach().requires_grad_()
        with torch.enable_grad():
            value = self.agent.value(fixed)
            [slope] = torch.autograd.grad(value.sum(), fixed)
        return value.detach() + (slope * (state - fixed.detach())).sum(-1)

    def objective(self, rollout: Rollout, returns: Tensor) -> tuple[Tensor, Tensor]:
        """What the policy ascends, per rollout, and the mean entropy of an action's entry."""
        policy, weights = self.agent.policy, self.step_weights(rollout)
        surprise, unit = policy.surprise(rollout.action, rollout.log_prob), self.unit
        entropy = (surprise * weights).sum()
        total = returns[0].sum() / unit + self.bonus.temperature * entropy
        entropy = entropy.detach() / weights.sum()
        if policy.choices:  # no gradient passes through a choice, so its likelihood stands in
            state, memory = (x.detach().flatten(0, 1) for x in (rollout.state, rollout.memory))
            with torch.no_grad():
                advantage = (returns - self.agent.value(state).view_as(returns)) / unit
                advantage += self.bonus.temperature * (surprise - entropy + 1)
            _, categorical = parts(policy.distribution(state, memory))
            assert categorical is not None
            chosen = rollout.action.detach().flatten(0, 1)[:, policy.continuous :]
            total = total + (categorical.log_prob(chosen) * (advantage * weights).flatten()).sum()
        return total / returns.shape[1], entropy / (policy.continuous + len(policy.choices))

    @property
    def unit(self) -> Tensor:
        return self.agent.reward_scaler.unit[0]

    def step_weights(self, rollout: Rollout) -> Tensor:
        """Each step's weight in the first step's λ-return."""
        time = torch.arange(len(rollout.chance), device=self.device)[:, None]
        decay = self.agent.critic.gamma * self.settings.trace_decay
        return decay**time * survival(rollout.chance.detach())
