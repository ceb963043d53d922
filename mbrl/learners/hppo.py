"""Hierarchical PPO: a manager picks a sub-policy, and both levels learn by PPO."""

import torch
from torch import Generator, Tensor

from mbrl.agents import Agent
from mbrl.agents.options import AGE, CHOICE_LOG_PROB, ManagedPolicy, option_of, pick, usage
from mbrl.config import Config
from mbrl.data import Batch, Metrics, advantages
from mbrl.data.returns import discounted_sum
from mbrl.learners.base import probability_ratio
from mbrl.learners.ppo import PPO, Losses, clipped_surrogate
from mbrl.tasks import Spaces
from mbrl.tasks.source import transition_function


def manager_advantages(
    batch: Batch, value: Tensor, next_value: Tensor, discount: float, trace_decay: float
) -> Tensor:
    """Advantages over whole segments, at each segment's first row and 0 elsewhere.

    A segment of k steps has R = Σγⁱrᵢ, δ = R + γᵏV(s′) − V(s) and A = δ + γᵏλA′.
    """
    is_last = batch.ended | (batch.memory[:, AGE] == 0).roll(-1)
    is_last[-1] = True
    first, last = is_last.roll(1).nonzero()[:, 0], is_last.nonzero()[:, 0]
    reward = discounted_sum(batch.reward, discount * ~is_last)[first]
    segments = batch.select(last)._replace(reward=reward)
    carried = discount ** (last - first + 1)
    advantage = advantages(segments, value[first], next_value[last], carried, trace_decay)
    return torch.zeros_like(value).index_copy(0, first, advantage)


class ManagedAgent(Agent):
    """The critic's first output is the manager's value; the others are the sub-policies'."""

    policy: ManagedPolicy


class HierarchicalPPO(PPO):
    agent: ManagedAgent
    unsaved = ("own_rewards",)

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        options = config.options
        self.own_rewards = transition_function(
            options.rewards, "rewards", spaces, self.device, (options.count,)
        )

    def make_agent(self, spaces: Spaces) -> ManagedAgent:
        policy = self.make_policy(spaces, ManagedPolicy)
        return ManagedAgent(policy, self.config, self.generator, outputs=1 + policy.options.count)

    @torch.no_grad()
    def prepare(self, batch: Batch) -> tuple[tuple[Tensor, ...], Metrics]:
        values = self.agent.critic.values(batch.observation)
        next_values = self.agent.critic.values(batch.next_observation)
        decays = (self.agent.discount, self.settings.trace_decay)
        manager = manager_advantages(batch, values[:, 0], next_values[:, 0], *decays)
        value = pick(values[:, 1:], batch.memory)
        advantage = self.option_advantages(batch, value, next_values[:, 1:])
        columns = (
            *(batch.observation, batch.memory, batch.action, batch.log_prob),
            self.policy_weights(advantage, batch.on_policy),
            self.policy_weights(manager, (batch.memory[:, AGE] == 0) & batch.on_policy),
            torch.stack([values[:, 0] + manager, value + advantage], -1),
        )
        return columns, usage(batch, self.config.options.count)

    def option_advantages(self, batch: Batch, value: Tensor, next_values: Tensor) -> Tensor:
        following = torch.where(batch.ended[:, None], batch.memory, batch.memory.roll(-1, 0))
        if self.own_rewards is not None:  # then another option's steps say nothing about this one
            rewards = self.own_rewards(batch.observation, batch.task_action, batch.next_observation)
            switches = option_of(following) != option_of(batch.memory)
            reward, following = pick(rewards.float(), batch.memory), batch.memory
            batch = batch._replace(reward=reward, truncated=batch.truncated | switches)
        next_value = pick(next_values, following)
        return advantages(batch, value, next_value, self.agent.discount, self.settings.trace_decay)

    def losses(self, rows: tuple[Tensor, ...], entropy_weight: Tensor) -> Losses:
        observation, memory, action, log_prob, advantage, manager_advantage, targets = rows
        policy, critic, clip = self.agent.policy, self.agent.critic, self.config.ppo.clip
        decided = memory[:, AGE] == 0
        decided_weight = decided / decided.float().mean().clamp(min=1e-8)

        distribution = policy.distribution(observation, memory)
        choices = policy.option_choice(observation)
        ratio = probability_ratio(distribution.log_prob(action), log_prob)
        manager_ratio = probability_ratio(
            pick(choices.log_probs, memory), memory[:, CHOICE_LOG_PROB]
        )
        worker = clipped_surrogate(ratio, advantage, clip) + entropy_weight * distribution.entropy()
        manager = clipped_surrogate(manager_ratio, manager_advantage, clip)
        manager = (manager + entropy_weight * choices.entropy()) * decided_weight

        values = critic.values(observation, dropout=self.generator)
        manager_loss = critic.loss(values[:, 0], targets[:, 0]) * decided_weight
        worker_loss = critic.loss(pick(values[:, 1:], memory), targets[:, 1])
        return -(worker + manager).mean(), (worker_loss + manager_loss).mean(), ratio
