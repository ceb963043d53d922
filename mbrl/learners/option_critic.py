"""The option-critic architecture (Bacon et al., 2017), with a deliberation cost."""

import torch
from torch import Generator, Tensor

from mbrl.agents import Agent
from mbrl.agents.options import TerminatingPolicy, pick, usage
from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics, advantages
from mbrl.learners.a2c import A2C, windowed
from mbrl.tasks import Spaces


class OptionAgent(Agent):
    """The policy chooses options by the critic's own network, Q(s, o)."""

    policy: TerminatingPolicy

    def __init__(self, policy: TerminatingPolicy, config: Config, generator: Generator) -> None:
        super().__init__(policy, config, generator, outputs=config.options.count)
        policy.chooser = self.critic.net

    def value(
        self, observation: Tensor, *, target: bool = False, dropout: Generator | None = None
    ) -> Tensor:
        """V = (1 − ε)·max Q + ε·mean Q over the options of each state."""
        values = self.critic.values(observation, target=target, dropout=dropout)
        return values.amax(-1).lerp(values.mean(-1), self.policy.epsilon)


class OptionCritic(A2C):
    """With `learner.trace_decay` at 0 the target is the paper's one-step y."""

    agent: OptionAgent

    def make_agent(self, spaces: Spaces) -> OptionAgent:
        return OptionAgent(self.make_policy(spaces, TerminatingPolicy), self.config, self.generator)

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        self.agent.policy.epsilon.fill_(annealed(self.config.options.epsilon, progress))
        return super().update(batch, replay, progress) | usage(batch, self.config.options.count)

    def losses(self, batch: Batch, entropy_weight: float) -> tuple[Tensor, Tensor]:
        agent, config, memory = self.agent, self.config, batch.memory
        critic, following = agent.critic, batch.next_observation
        value = pick(critic.values(batch.observation, dropout=self.generator), memory)
        ending = agent.policy.termination(following, memory)
        with torch.no_grad():
            stay, switch = pick(critic.values(following), memory), agent.value(following)
            windows, arrival = windowed(batch, config.a2c.window), stay.lerp(switch, ending)
            error = advantages(
                windows, value, arrival, self.agent.discount, self.settings.trace_decay
            )
            cost = config.options.deliberation_cost * agent.reward_scaler.unit
            regret = (stay - switch + cost) / critic.scale * ~batch.terminated

        distribution = agent.policy.distribution(batch.observation, memory)
        objective = self.objective(distribution, batch, error, entropy_weight)
        policy_loss = (ending * regret - objective).mean()
        return policy_loss, critic.loss(value, value.detach() + error).mean()
