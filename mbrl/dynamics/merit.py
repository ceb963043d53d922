"""How much of the training a model deserves."""

import torch
from torch import Tensor

from mbrl.data import Batch
from mbrl.dynamics.cyber import CyberEnv

# By how much a model's scaled squared error exceeds a linear fit's. Predicting the mean scores 1.
HARMLESS_EXCESS, FATAL_EXCESS = 0.05, 0.15


@torch.no_grad()
def excess_error(env: CyberEnv, real: Batch) -> Tensor:
    """The model's error on these rows minus a linear fit's, so the task's own noise cancels."""
    inputs = torch.cat([real.observation, real.task_action], -1).double()
    targets = torch.cat([real.next_observation - real.observation, real.reward[:, None]], -1)
    inputs, targets = _centred(inputs), _centred(targets.double() / env.scaler.std)
    inputs = inputs / inputs.norm(dim=0).clamp(min=1e-12)
    ridge = 1e-6 * torch.eye(inputs.shape[1], device=inputs.device)
    weights = torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ targets)
    freedom = real.rows - inputs.shape[1] - 1  # the fit is scored on its own rows
    linear = (inputs @ weights - targets).square().sum(0) / freedom if freedom > 0 else 1
    excess = (env.errors(real).square().mean(0) - linear).clamp(max=1)  # no column decides alone
    judged = env.scaler.true_variance > 0  # a constant has no scale to judge by
    judged[-1] &= env.reward is None  # a given reward may differ from the task's on purpose
    return excess.where(judged, 0).sum() / judged.sum().clamp(min=1)


def updated_merit(merit: float, excess: float) -> float:
    """Half of the way to 1 if the model is as good as the fit, or to 0 if it is clearly worse."""
    shown = (FATAL_EXCESS - excess) / (FATAL_EXCESS - HARMLESS_EXCESS)
    return (merit + min(1.0, max(0.0, shown))) / 2


def _centred(columns: Tensor) -> Tensor:
    return columns - columns.mean(0)
