"""Stored rows as the agent sees them: with the model's states in place of the observations."""

from itertools import pairwise

import torch
from torch import Tensor

from mbrl.data import Batch, RealBuffer
from mbrl.dynamics.base import Dynamics


@torch.no_grad()
def with_states(model: Dynamics | None, buffer: RealBuffer, slots: Tensor) -> Batch:
    """Each row's state is worked out by the present model, from up to `burn_in` earlier steps."""
    data, rows = buffer.data, buffer.data.select(slots)
    if model is None or not model.has_own_state():
        return rows
    pasts = buffer.pasts(slots, model.burn_in)
    state = model.observe(None, None, data.observation[pasts[0]])
    for last, now in pairwise(pasts):
        moved = model.observe(state, data.task_action[last], data.observation[now])
        state = moved.where((now != last)[:, None], state)
    following = model.observe(state, rows.task_action, rows.next_observation)
    return rows._replace(observation=state, next_observation=following)
