"""What new real rows say of the agent, before it learns from them."""

import torch
from torch import Generator

from mbrl.agents import Agent
from mbrl.config import Config
from mbrl.data import Batch, Metrics
from mbrl.data.batch import prefixed
from mbrl.data.returns import td_errors
from mbrl.dynamics import CyberEnv
from mbrl.dynamics.checks import predicted_and_real_return


@torch.no_grad()
def check_agent(
    agent: Agent, env: CyberEnv | None, real: Batch, config: Config, generator: Generator
) -> Metrics:
    metrics: Metrics = {}
    if env is not None:
        metrics |= prefixed("model", predicted_and_real_return(env, agent.policy, real, generator))
    if config.real.explore:
        value, next_value = agent.value(real.observation), agent.value(real.next_observation)
        advantage = td_errors(real, value, next_value, agent.discount)
        explored = real.log_prob == 0  # unlike a step with held noise, it has no density
        metrics["real/explored_share"] = explored.float().mean()
        metrics["real/explored_advantage"] = advantage[explored].mean()
        metrics["real/ordinary_advantage"] = advantage[~explored].mean()
    if config.agent.critic_dropout:
        variance = agent.value_uncertainty(real.spread().observation, generator)
        metrics["real/value_uncertainty"] = variance.mean()
    return metrics
