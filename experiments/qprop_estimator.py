"""Bias and variance of Q-Prop's gradient and of the plain one, where the true gradient is known.

The task is linear-quadratic: s′ = s + a and r = −s² − a², under the policy a = μ + σz.

    python -m experiments.qprop_estimator
"""

import torch
from gymnasium.spaces import Box
from torch import Tensor

from mbrl.agents import Policy
from mbrl.config import resolve
from mbrl.data import Batch
from mbrl.learners.qprop import qprop_surrogate
from mbrl.nets.optimizer import gradients
from mbrl.tasks import Spaces
from mbrl.tasks.forms import read_form, vector_form

STATE, STD, ROWS = 1.0, 0.3, 100
TRUE_GRADIENT = -2 * STATE  # of the mean of Q, with respect to μ, at μ = 0


def action_value(state: Tensor, action: Tensor) -> Tensor:
    """Two steps, the last without an action."""
    return -(state**2 + action**2 + (state + action) ** 2)[:, 0]


def estimates(batches: int = 2000) -> dict[str, Tensor]:
    """Each estimator's gradient for μ, on the same batches."""
    generator = torch.Generator().manual_seed(0)
    policy = Policy(
        Spaces(vector_form(1), read_form(Box(-9, 9))),
        resolve({"method": "qprop", "agent.initial_std": STD, "agent.hidden": [1]}),
        generator,
    )
    weight, mean = policy.net.layers[-1]
    weight.detach().zero_()
    state, unused = torch.full((ROWS, 1), STATE), torch.zeros(ROWS, dtype=torch.bool)
    found: dict[str, list[Tensor]] = {"plain": [], "conservative": [], "aggressive": []}
    for _ in range(batches):
        with torch.no_grad():
            action, _, log_prob, memory = policy.decide(state, None, generator)
        advantage = action_value(state, action) + 2 * STATE**2 + 2 * STD**2
        batch = Batch(
            state, action, action, log_prob, advantage, state, unused, unused, ~unused, memory
        )
        for name, values in found.items():
            if name == "plain":
                objective = (policy.distribution(state).log_prob(action) * advantage).mean()
            else:
                objective = qprop_surrogate(policy, action_value, batch, advantage, name)()
            values.append(gradients(objective, [mean]))
    return {name: torch.cat(values) for name, values in found.items()}


if __name__ == "__main__":
    for name, values in estimates().items():
        print(f"{name}: bias {values.mean() - TRUE_GRADIENT:+.3f}, variance {values.var():.4f}")
