"""Stored rows as the agent sees them: with the model's states in place of the observations."""

from itertools import pairwise

import torch
from torch import Generator, Tensor

from mbrl.data import Batch, RealBuffer
from mbrl.data.frames import FrameBuffer
from mbrl.dynamics.base import Dynamics
from mbrl.tasks import Spaces

ROWS_AT_ONCE = 256  # of images, as floats
STATE_ROWS, STRETCH = 4000, 50  # stand for the whole buffer, where their states must be worked out


def make_buffer(spaces: Spaces, capacity: int, device: torch.device | str = "cpu") -> RealBuffer:
    if spaces.images:
        return FrameBuffer(capacity, device, spaces.byte_columns)
    return RealBuffer(capacity, device)


@torch.no_grad()
def with_states(model: Dynamics | None, buffer: RealBuffer, slots: Tensor) -> Batch:
    """The present model works out each row's state, from `burn_in` or more earlier steps."""
    data = buffer.data
    if model is None or not model.has_own_state():
        return data.select(slots)
    distinct, asked = slots.unique(return_inverse=True)
    chains, places = buffer.chains(distinct, model.burn_in)
    states = [model.observe(None, None, data.observation[chains[0]])]
    for last, now in pairwise(chains):
        if (is_later := now != last).any():
            moved = model.observe(states[-1], data.task_action[last], data.observation[now])
            states.append(moved.where(is_later[:, None], states[-1]))
        else:
            states.append(states[-1])
    state = torch.cat(states)[places]
    following = [
        model.observe(own, data.task_action[some], data.next_observation[some])
        for own, some in zip(state.split(ROWS_AT_ONCE), distinct.split(ROWS_AT_ONCE), strict=True)
    ]
    rows = data._replace(observation=data.reward, next_observation=data.reward).select(slots)
    return rows._replace(observation=state[asked], next_observation=torch.cat(following)[asked])


def sampled_states(
    model: Dynamics | None, buffer: RealBuffer, generator: Generator, recent_share: float = 0.0
) -> Batch:
    """`STATE_ROWS` rows, in stretches so that they share the work on their pasts."""
    slots, _ = buffer.stretches(STATE_ROWS // STRETCH, STRETCH, generator, recent_share)
    return with_states(model, buffer, slots.flatten())
