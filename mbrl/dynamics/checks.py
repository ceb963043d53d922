"""How well the model foresees real data that it has not been fitted to."""

import torch
from torch import Generator

from mbrl.data import Batch, Metrics
from mbrl.data.returns import survival
from mbrl.dynamics.cyber import CyberEnv, Decider
from mbrl.dynamics.rollout import until_first

WINDOW = 10  # steps over which predicted and real returns are compared
MAX_WINDOWS = 256


@torch.no_grad()
def one_step_errors(env: CyberEnv, real: Batch) -> Metrics:
    """Squared errors in scaled units: 1 is as bad as predicting the mean."""
    errors = env.errors(real).square()
    metrics: Metrics = {"fresh_error": errors.mean(), "fresh_reward_error": errors[:, -1].mean()}
    if env.model.has_members:
        metrics["disagreement"] = env.disagreement(real.observation, real.task_action).mean()
    return metrics


@torch.no_grad()
def predicted_and_real_return(
    env: CyberEnv, policy: Decider, real: Batch, generator: Generator
) -> Metrics:
    """The mean return over `WINDOW` steps from the same states, in the model and for real."""
    device = real.reward.device
    first = torch.arange(0, real.rows, -(-real.rows // MAX_WINDOWS), device=device)
    rows = (first[:, None] + torch.arange(WINDOW, device=device)).clamp(max=real.rows - 1)
    inside = until_first(real.ended[rows])
    whole = ~(real.truncated[rows] & ~real.terminated[rows] & inside)[:, :-1].any(1)
    if not whole.any():
        return {}
    rollout = env.roll_out(policy, real.observation[first[whole]], WINDOW, generator)
    predicted = (rollout.mean_reward * survival(rollout.chance)).nansum(0).mean()
    actual = (real.reward[rows] * inside).sum(1)[whole].mean()
    optimism = (predicted - actual) / (WINDOW * env.scaler.magnitude[-1])
    return {"predicted_return": predicted, "real_return": actual, "optimism": optimism}
