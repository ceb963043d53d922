"""An action-value critic that learns from replayed real rows, and so needs no model."""

import torch
from torch import Generator, Tensor

from mbrl.agents import Agent
from mbrl.agents.critic import Critic
from mbrl.agents.distributions import parts
from mbrl.config import Config
from mbrl.data import Batch, Buffer, Metrics, Stateful
from mbrl.data.batch import averaged
from mbrl.learners.entropy_bonus import EntropyBonus
from mbrl.learners.off_policy import following
from mbrl.nets.optimizer import OPTIMIZERS

RETURN_STEPS, POLICY_DELAY, MEMBERS = 3, 2, 2
CRITIC_RATE, POLICY_RATE, WEIGHT_DECAY, MAX_GRAD_NORM = 1e-3, 3e-4, 0.1, 10.0
WARM_UP = 250  # steps of the critic, before its slope may move the policy
RECENT_SHARE = 0.25  # of a batch
MAX_ENTROPY = -0.5  # a model needs wide noise, but real returns under it say little of the policy


def short_returns(data: Batch, slots: Tensor, discount: float) -> tuple[Tensor, Tensor, Batch]:
    """The discounted rewards of the steps from each slot, the weight of what follows them, and
    their last rows. They stop early where the next slot holds no next step."""
    reward = data.reward[slots]
    weight = torch.full_like(reward, discount)
    for _ in range(RETURN_STEPS - 1):
        after = (slots + 1) % data.rows
        goes_on = (data.observation[after] == data.next_observation[slots]).all(-1)
        goes_on &= ~(data.terminated[slots] | data.truncated[slots])
        slots = after.where(goes_on, slots)
        reward = reward + goes_on * weight * data.reward[slots]
        weight = (weight * discount).where(goes_on, weight)
    last = data.select(slots)
    return reward, weight * ~last.terminated, last


class ReplayCritic(Stateful):
    """Improves another learner's policy along the slope of Q, the mean of two networks."""

    checkpoint_keys = ("generator", "critic", "critic_optimizer", "policy_optimizer", "bonus")

    def __init__(
        self, agent: Agent, bonus: EntropyBonus, config: Config, generator: Generator
    ) -> None:
        self.agent, self.bonus, self.settings = agent, bonus, config.offpolicy
        self.generator, self.device, policy = generator, generator.device, agent.policy
        wider = tuple(2 * width for width in config.agent.hidden)
        plain = {"hidden": wider, "critic_gated": False, "critic_norm": True}  # gates cost double
        config = config.model_copy(update={"agent": config.agent.model_copy(update=plain)})
        shape = {"action_size": policy.spaces.action_size, "members": MEMBERS}
        self.critic = Critic(policy.scaler, agent.reward_scaler, config, generator, **shape)
        kind = OPTIMIZERS[config.agent.optimizer]
        self.critic_optimizer = kind(agent.trainable(self.critic), MAX_GRAD_NORM)
        self.policy_optimizer = kind(agent.trainable(policy), MAX_GRAD_NORM)

    def update(self, replay: Buffer, steps: int, progress: float) -> Metrics:
        """So many steps of the critic, and once that is trained, half as many of the policy."""
        self.critic.discount = self.agent.discount
        data, log, trained = replay.data, [], int(self.critic_optimizer.steps[0])
        for step in range(steps):
            slots = replay.mixed_slots((self.settings.minibatch,), self.generator, RECENT_SHARE)
            rows = data.select(slots)
            log.append(self._fit(rows, *short_returns(data, slots, self.critic.discount)))
            if (steps - step) % POLICY_DELAY and trained + step >= WARM_UP:
                log.append(self._improve_policy(rows, progress))
        return averaged(log)

    def _fit(self, rows: Batch, reward: Tensor, weight: Tensor, last: Batch) -> Metrics:
        critic, policy = self.critic, self.agent.policy
        with torch.no_grad():
            state, memory = following(policy, last)
            action = policy.distribution(state, memory).sample(self.generator)
            target = reward + weight * self.value(state, action, target=True)
        values = critic.values(rows.observation, policy.squash(rows.action))[..., 0]
        loss = critic.loss(values, target).mean()
        self.critic_optimizer.step(loss, CRITIC_RATE, WEIGHT_DECAY)
        critic.update_target(self.settings.target_rate)
        return {"replay_loss": loss.detach()}

    def _improve_policy(self, rows: Batch, progress: float) -> Metrics:
        policy, state, unit = self.agent.policy, rows.observation, self.agent.reward_scaler.unit
        distribution = policy.distribution(state, rows.memory)
        action = distribution.sample(self.generator)
        surprise = policy.surprise(action, distribution.log_prob(action))
        objective = self.value(state, action) / unit + self.bonus.temperature * surprise
        if (categorical := parts(distribution)[1]) is not None:
            with torch.no_grad():  # no gradient passes through a choice: its likelihood stands in
                advantage = objective - self.value(state, distribution.mode()) / unit
            chosen = categorical.log_prob(action.detach()[:, policy.continuous :])
            objective = objective + chosen * (advantage - advantage.mean())
        self.policy_optimizer.step(-objective.mean(), POLICY_RATE)
        entropy = surprise.detach().mean() / policy.spaces.sizes.action_entries
        self.bonus.tune(entropy, progress, MAX_ENTROPY)
        return {"replay_entropy": entropy}

    def value(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        """Q of an action as it was sampled, [rows]."""
        squashed = self.agent.policy.squash(action)
        return self.critic.values(state, squashed, target=target).mean(0)[:, 0]
