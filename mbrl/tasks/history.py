"""An observation with its recent past: for each earlier step, its change and its action.

Changes say the same as the earlier observations would, but these lie so close together that a
network could hardly read a velocity from them. Before an episode's start, all are 0.
"""

import torch
from torch import Tensor

from mbrl.tasks.spaces import Array, Spaces


def with_history(
    spaces: Spaces, plain: Tensor, last: Tensor | None = None, action: Tensor | None = None
) -> Tensor:
    """For what follows `last`, which has its history, and the action."""
    if spaces.history == 1:
        return plain
    seen, clock = plain[..., : spaces.observed_size], plain[..., spaces.observed_size :]
    if last is None or action is None:
        return torch.cat([torch.constant_pad_nd(seen, (0, spaces.past_size)), clock], -1)
    past = torch.cat([seen - last[..., : spaces.observed_size], action, last[..., spaces.past]], -1)
    return torch.cat([seen, past[..., : spaces.past_size], clock], -1)


def without_history(spaces: Spaces, full: Tensor) -> Tensor:
    """The task's observation, and any time feature."""
    if spaces.history == 1:
        return full
    return torch.cat([full[..., : spaces.past.start], full[..., spaces.past.stop :]], -1)


def as_seen(
    spaces: Spaces, flat: Array, step: int, last: Array | None = None, action: Array | None = None
) -> Array:
    """Flat observations at that step of an episode, with any history and time feature."""
    timed = spaces.with_time(flat, step)
    if spaces.history == 1:
        return timed
    past = () if last is None or action is None else map(torch.from_numpy, (last, action))
    return with_history(spaces, torch.tensor(timed), *past).numpy()


def along_episodes(
    spaces: Spaces, state: Tensor, action: Tensor, following: Tensor, is_first: Tensor
) -> tuple[Tensor, Tensor]:
    """Successive rows' observations and next observations, with their histories."""
    full = first = with_history(spaces, state)
    for _ in range(spaces.history - 1):  # each pass reaches one step further back
        full = first.where(
            is_first[:, None], with_history(spaces, following, full, action).roll(1, 0)
        )
    return full, with_history(spaces, following, full, action)
