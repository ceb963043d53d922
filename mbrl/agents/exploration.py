"""Model-based action exploration (Berseth et al.)."""

import numpy as np
import torch
from torch import Generator, Tensor

from mbrl.agents.agent import Agent
from mbrl.agents.distributions import Gaussian
from mbrl.agents.numpy_actor import Act, Actor, Random
from mbrl.dynamics import CyberEnv
from mbrl.tasks.spaces import Array


def action_gradient(
    agent: Agent, env: CyberEnv, state: Tensor, action: Tensor, generator: Generator
) -> Tensor:
    """The one-step value gradient ∂/∂a of r + γ(1 − p)·V(f(s, a)), with p the chance to end."""
    action = action.detach().requires_grad_()
    step = env.step(state, agent.policy.to_task(action), generator)
    reward, chance = step.expected()
    value = reward + agent.discount * (1 - chance) * agent.value(step.next_state)
    return torch.autograd.grad(value.sum(), action)[0]


def exploring_actor(
    ordinary: Actor, agent: Agent, env: CyberEnv, probability: float, random: Random
) -> Actor:
    """Sometimes acts μ + α·|z|·g/‖g‖, with α the policy's mean standard deviation."""
    policy, device = agent.policy, agent.policy.log_std.device
    generator = Generator(device).manual_seed(int(random.integers(2**63)))

    def act(observation: Array, memory: Array | None) -> Act:
        sampled = ordinary(observation, memory)
        if random.random() >= probability:
            return sampled
        state, remembered = (
            torch.from_numpy(x)[None].to(device) for x in (observation, sampled.memory)
        )
        with torch.no_grad():
            gaussian = policy.distribution(state, remembered)
        assert isinstance(gaussian, Gaussian)
        gradient = action_gradient(agent, env, state, gaussian.mean, generator)
        length = gaussian.log_std.detach().exp().mean() * abs(random.standard_normal())
        action = gaussian.mean + length * gradient / gradient.norm()
        raw, task_action = (x[0].cpu().numpy() for x in (action, policy.to_task(action)))
        if not np.isfinite(raw).all():
            return sampled
        return Act(raw, task_action, 0.0, sampled.memory, on_policy=False)

    return act
