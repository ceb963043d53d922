"""A model's errors when real actions are replayed in it."""

import torch
from torch import Generator, Tensor

from mbrl.data import Batch
from mbrl.data.scaler import RESOLUTION
from mbrl.dynamics.cyber import CyberEnv
from mbrl.dynamics.rollout import until_first

MAX_STARTS, SAMPLES = 250, 8


def open_loop(env: CyberEnv, real: Batch, rows: Tensor, generator: Generator) -> Tensor:
    """The next observations and the reward that it foresees for [rollouts, time] rows of states."""
    state, outcomes = real.observation[rows[:, 0]], []
    for row in rows.T:
        step = env.step(state, real.task_action[row], generator)
        state = step.next_state
        outcomes.append(torch.cat([env.shown(state), step.expected()[0][:, None]], -1))
    return torch.stack(outcomes, 1)


def spread_of(seen: Tensor, reward: Tensor) -> Tensor:
    """Each observation's deviation, and the reward's. That of a constant is infinite."""
    values = torch.cat([seen, reward[:, None]], -1)
    return values.std(0).where(values.std(0) > RESOLUTION * values.abs().mean(0), torch.inf)


def errors_by_horizon(
    env: CyberEnv, real: Batch, truth: Tensor, spread: Tensor, horizon: int, generator: Generator
) -> tuple[Tensor, Tensor]:
    """Of the mean observation and reward, in deviations, for as long as any episode lasts.

    `truth` is each row's next observation.
    """
    first = torch.arange(0, real.rows, -(-real.rows // MAX_STARTS), device=truth.device)
    rows = (first[:, None] + torch.arange(horizon, device=truth.device)).clamp(max=real.rows - 1)
    sampled = open_loop(env, real, rows.repeat(SAMPLES, 1), generator).unflatten(0, (SAMPLES, -1))
    outcome = torch.cat([truth, real.reward[:, None]], -1)[rows]
    error = ((sampled.mean(0) - outcome) / spread).square()
    inside = until_first(real.ended[rows])
    means = (error.where(inside[..., None], 0).sum(0) / inside.sum(0)[:, None])[inside.any(0)]
    return means[:, :-1].mean(1).sqrt(), means[:, -1].sqrt()
