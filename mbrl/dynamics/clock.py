"""A task that shows its time ends at its time limit (Pardo et al., 2018).

No real row lies past the limit, so what a model promises there would never be corrected.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mbrl.data import Batch, Scaler
from mbrl.data.scaler import RESOLUTION
from mbrl.dynamics.base import Step


class Clock(NamedTuple):
    weights: Tensor  # state · weights counts decisions
    end: Tensor  # that count, half a decision before the limit
    afterwards: Tensor  # paid at the limit, in place of all later steps

    def limited(self, state: Tensor, step: Step) -> Step:
        """The step that reaches the limit terminates."""
        is_last = (state * self.weights).sum(-1) + 1 > self.end
        (mean_reward, chance), lump = step.expected(), self.afterwards * is_last
        ended, chance = step.terminated | is_last, chance.masked_fill(is_last, 1)
        return Step(step.next_state, step.reward + lump, ended, chance, mean_reward + lump)


def find_clock(
    rows: Batch, changes: Scaler, initial: Tensor, limit: int | None, discount: float
) -> Clock | None:
    """An observation that always starts alike, and always changes by the same amount."""
    tick, deviation = changes.true_mean[:-1].float(), changes.true_variance[:-1].sqrt()
    ticks = (deviation < 1e-2 * tick.abs()) & (initial == initial[0]).all(0)
    if ticks.any():
        ticks &= deviation <= RESOLUTION * rows.next_observation.abs().amax(0)
    if not ticks.any():
        return None
    weights = torch.where(ticks, 1 / tick, 0) / ticks.sum()
    counts = rows.next_observation @ weights
    end = (initial[0] @ weights + limit if limit else counts.max()) - 0.5
    is_last = rows.ended & (counts > end)
    if not limit and is_last.sum() < 2:  # a task that ends by itself does so at one count
        return None
    if is_last.any() and rows.terminated[is_last].all():  # then the model learns that end
        end = torch.full_like(end, torch.inf)
    # Any constant would do where nothing terminates. The mean reward for ever keeps values level.
    afterwards = rows.reward.mean() * discount / (1 - discount) * ~rows.terminated.any()
    return Clock(weights, end, afterwards)
