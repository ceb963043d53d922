"""Measuring the value gradient without applying it."""

import torch
from torch import Generator, Tensor

from mbrl.agents.distributions import parts
from mbrl.data import Metrics
from mbrl.learners.value_gradient import ValueGradient
from mbrl.nets.optimizer import gradients


def track(vg: ValueGradient, starts: Tensor, progress: float, generator: Generator) -> Metrics:
    """The gradient's size and parts, and how far other estimates of it point the same way."""
    agent = vg.agent
    weights = agent.trainable(agent.policy)
    rollout = vg.roll_out(starts, progress, generator)
    returns, step_weights = vg.returns(rollout), vg.step_weights(rollout)
    applied = gradients(vg.objective(rollout, returns)[0], weights, keep_graph=True)
    whole = gradients(returns[0].mean() / vg.unit, weights, keep_graph=True)
    reward_part = gradients((rollout.mean_reward * step_weights).sum(0).mean() / vg.unit, weights)

    # The likelihood-ratio estimate of the same gradient, from the same rollouts.
    state, memory, action = (
        each.detach().flatten(0, 1) for each in (rollout.state, rollout.memory, rollout.action)
    )
    advantage = (returns.flatten() - agent.value(state)).detach()
    gaussian, _ = parts(agent.policy.distribution(state, memory))
    assert gaussian is not None
    log_prob = gaussian.log_prob(action[:, : agent.policy.continuous])
    likelihood_ratio = gradients((log_prob * advantage * step_weights.flatten()).sum(), weights)

    metrics: Metrics = {
        "grad_norm": applied.norm(),
        "entropy_grad_norm": (applied - whole).norm(),
        "reward_grad_norm": reward_part.norm(),
        "value_grad_norm": (whole - reward_part).norm(),
        "cosine": _unit(whole) @ _unit(likelihood_ratio),
    }
    members = torch.randperm(vg.env.model.members, generator=generator, device=vg.device)
    if len(members) > 1:  # a random pair
        noise, directions = generator.get_state(), []
        for member in members[:2].tolist():
            generator.set_state(noise)  # the same noise for both, so only the members differ
            value = vg.returns(vg.roll_out(starts[::4], progress, generator, member=member))[
                0
            ].mean()
            directions.append(_unit(gradients(value, weights)))
        metrics["member_agreement"] = directions[0] @ directions[1]
    return metrics


def _unit(vector: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vector, dim=0, eps=1e-30)
