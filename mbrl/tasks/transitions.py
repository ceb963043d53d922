"""Transitions as named arrays in the task's own units, the form in which data comes and goes."""

from torch import Tensor

from mbrl.data import Batch
from mbrl.tasks.spaces import Array, Spaces


def to_arrays(rows: Batch, episode: Tensor, spaces: Spaces) -> dict[str, Array]:
    action = rows.task_action.numpy()
    if spaces.discrete:
        action = spaces.first_action + action.argmax(1)
    else:
        action = action.clip(*spaces.bounds).astype(spaces.action_dtype)
    return {
        "observation": rows.observation[:, : spaces.observed_size].contiguous().numpy(),
        "action": action,
        "reward": rows.reward.numpy(),
        "next_observation": rows.next_observation[:, : spaces.observed_size].contiguous().numpy(),
        "terminated": rows.terminated.numpy(),
        "truncated": rows.truncated.numpy(),
        "episode": episode.numpy(),
    }
