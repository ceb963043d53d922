"""Whether the past would help a model to predict the next step."""

import torch
from torch import Tensor

from mbrl.data import Batch
from mbrl.dynamics.cyber import CyberEnv
from mbrl.tasks import Spaces

CLEAR_GAIN = 0.2
RIDGE = 1e-3  # for each row, on standardised inputs


@torch.no_grad()
def gain_from_the_past(env: CyberEnv, real: Batch) -> float:
    """The share of a step's variance that the model misses, and the step before would explain.

    The model's errors on successive rows are fitted linearly, with and without that step, and
    judged on other rows. It is the mean over the observations that vary.
    """
    goes_on = (real.next_observation[:-1] == real.observation[1:]).all(-1) & ~real.terminated[:-1]
    before, now = (real.select(goes_on.nonzero()[:, 0] + shift) for shift in (0, 1))
    size = env.spaces.observed_size
    varies = env.units(now)[:size].isfinite()
    if now.rows < 10 or not varies.any():
        return 0.0
    errors = env.errors(now)[:, :size][:, varies]
    present = torch.cat([now.observation, now.task_action], -1)
    past = torch.cat([now.observation - before.observation, before.task_action], -1)
    gain = _unexplained(present, errors) - _unexplained(torch.cat([present, past], -1), errors)
    return float(gain.clamp(0, 1).mean())


def _unexplained(inputs: Tensor, errors: Tensor) -> Tensor:
    scaled = ((inputs - inputs.mean(0)) / inputs.std(0)).nan_to_num(0, 0, 0).double()
    scaled = torch.constant_pad_nd(scaled, (0, 1), 1)
    ridge = RIDGE * len(scaled) * torch.eye(scaled.shape[1], device=scaled.device)
    fitted, judged = scaled[::2], scaled[1::2]
    weights = torch.linalg.solve(fitted.T @ fitted + ridge, fitted.T @ errors[::2].double())
    left: Tensor = (errors[1::2] - judged @ weights).square().mean(0)
    return left


def advice(spaces: Spaces) -> str:
    return (
        "The past helps to predict this task's next step, so part of its state is hidden. "
        f"Try --task.history {spaces.history + 2}, or --method dyna-latent."
    )
