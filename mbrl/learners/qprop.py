"""Q-Prop (Gu et al., 2017): TRPO with an off-policy critic as a control variate."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from mbrl.agents import Policy
from mbrl.agents.critic import Critic
from mbrl.agents.distributions import Gaussian, frozen
from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics
from mbrl.learners.base import probability_ratio
from mbrl.learners.off_policy import following, replay_steps
from mbrl.learners.trpo import TRPO
from mbrl.tasks import Spaces

ActionValue = Callable[[Tensor, Tensor], Tensor]  # Q(state, action as sampled), [rows]


def qprop_surrogate(
    policy: Policy, q: ActionValue, batch: Batch, advantage: Tensor, variant: str
) -> Callable[[], Tensor]:
    """θ ↦ mean(ρ(A − ηĀ) + ηQ(s, μ(s))), with Ā = ∇ₐQ(s, μ)·(a − μ).

    Both terms are in the advantage's units: scaling one alone would bias the gradient. Ā is kept
    from the standard deviation, where it cancels nothing and its gate would only push upwards.
    """
    state, memory = batch.observation, batch.memory
    mean = policy.distribution(state, memory).mode().detach().requires_grad_()
    [slope] = torch.autograd.grad(q(state, mean).sum(), mean)
    linear = (slope * (batch.action - mean.detach())).sum(-1)
    agreement = (advantage * linear).sign() * batch.on_policy
    gate = agreement if variant == "aggressive" else agreement.relu()
    behaviour = frozen(policy.distribution(state, memory))
    assert isinstance(behaviour, Gaussian)
    log_std = behaviour.log_std

    def surrogate() -> Tensor:
        distribution = policy.distribution(state, memory)
        ratio, ratio_of_mean = (
            probability_ratio(each.log_prob(batch.action), batch.log_prob)
            for each in (distribution, Gaussian(distribution.mode(), log_std))
        )
        control = q(state, distribution.mode()) - ratio_of_mean * linear
        return (ratio * advantage * batch.on_policy + gate * control).mean()

    return surrogate


class QProp(TRPO):
    continuous_only = True
    checkpoint_keys = ("q_optimizer",)

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        scalers = (self.agent.policy.scaler, self.agent.reward_scaler)
        self.q = Critic(*scalers, config, generator, action_size=spaces.action_size)
        self.agent.add_module("q", self.q)  # so that it is copied with the agent
        self.q_optimizer = self.make_optimizer(self.q)

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        rate = annealed(self.settings.critic_learning_rate, progress)
        losses = [self._fit_q(replay, rate) for _ in range(replay_steps(self.config, batch))]
        return super().update(batch, replay, progress) | {"q_loss": torch.stack(losses).mean()}

    def surrogate(self, batch: Batch, advantage: Tensor) -> Callable[[], Tensor]:
        centred, variant = advantage - advantage.mean(), self.config.qprop.variant
        surrogate = qprop_surrogate(self.agent.policy, self.action_value, batch, centred, variant)
        scale = centred.std(correction=0).clamp(min=1e-8)
        return lambda: surrogate() / scale

    def action_value(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        return self.q.values(state, self.agent.policy.squash(action), target=target)[:, 0]

    def _fit_q(self, replay: Buffer, rate: float) -> Tensor:
        rows = replay.sample(self.config.offpolicy.minibatch, self.generator)
        with torch.no_grad():
            action = self.agent.policy.distribution(*following(self.agent.policy, rows)).mode()
            next_value = self.action_value(rows.next_observation, action, target=True)
            target = rows.reward + self.agent.discount * next_value * ~rows.terminated
        loss = self.q.loss(self.action_value(rows.observation, rows.action), target).mean()
        self.q_optimizer.step(loss, rate)
        self.q.update_target(self.config.offpolicy.target_rate)
        return loss.detach()
