"""How much of the training a model deserves."""

import torch
from torch import Tensor

from mbrl.data import Batch
from mbrl.dynamics.cyber import CyberEnv, changes

# By how much a model's scaled squared error exceeds a linear fit's. Predicting the mean scores 1.
HARMLESS_EXCESS, FATAL_EXCESS = 0.05, 0.15
# How many of a step's changes it misses. With many, a rollout soon leaves all real states.
HARMLESS_UNEXPLAINED, FATAL_UNEXPLAINED = 12.0, 16.0


@torch.no_grad()
def excess_error(env: CyberEnv, unseen: Batch, seen: Batch) -> Tensor:
    """The model's error minus a linear fit's, so the task's own noise cancels.

    Both are scored on rows that neither has learned from. The fit is to the `seen` ones.
    """
    inputs, asked = (
        torch.cat([rows.observation, rows.task_action], -1).double() for rows in (seen, unseen)
    )
    units, centre = env.units(unseen), inputs.mean(0)
    targets, truth = (changes(rows).double() / units for rows in (seen, unseen))
    norm = (inputs - centre).norm(dim=0)
    inputs, asked = ((each - centre) / norm.where(norm > 0, torch.inf) for each in (inputs, asked))
    ridge = 1e-6 * torch.eye(inputs.shape[1], device=inputs.device)
    weights = torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ (targets - targets.mean(0)))
    linear = (asked @ weights + targets.mean(0) - truth).square().mean(0)
    excess = (env.errors(unseen).square().mean(0) - linear).clamp(-1, 1)  # no column decides alone
    judged = units.isfinite()
    judged[-1] &= env.reward is None  # a given reward may differ from the task's on purpose
    mean: Tensor = excess.where(judged, 0).sum() / judged.sum().clamp(min=1)
    return mean


@torch.no_grad()
def unexplained(env: CyberEnv, unseen: Batch) -> Tensor:
    """The share of each change's variance that the model misses, summed over the state."""
    return env.errors(unseen)[:, :-1].square().mean(0).clamp(max=1).sum()


def updated_merit(merit: float, excess: float, missed: float) -> float:
    """Half of the way to 1 if both errors are harmless, or to 0 if either is fatal."""
    beside_linear = (FATAL_EXCESS - excess) / (FATAL_EXCESS - HARMLESS_EXCESS)
    in_all = (FATAL_UNEXPLAINED - missed) / (FATAL_UNEXPLAINED - HARMLESS_UNEXPLAINED)
    return (merit + max(0.0, min(1.0, beside_linear, in_all))) / 2
