"""Whether a task has yet shown anything that is worth going to."""

import torch
from torch import Tensor

from mbrl.data import Batch

TOLERANCE = 1e-4  # of the rewards' range


def has_shown_only_costs(rows: Batch, lowest_action: tuple[float, ...]) -> bool:
    """Nothing has terminated, and the rewards are all alike, or only charge for effort.

    The best that an agent could learn from these is to do nothing.
    """
    if rows.terminated.any():
        return False
    if (rows.reward == rows.reward[0]).all():
        return True
    if rows.reward.max() > 0:
        return False
    reward, action = rows.reward.double().cpu(), rows.task_action[:, : len(lowest_action)].cpu()
    efforts = (action.square(), action.abs(), action - torch.tensor(lowest_action))
    return any(_is_cost(reward, effort.double()) for effort in efforts)


def _is_cost(reward: Tensor, effort: Tensor) -> bool:
    """reward = c − w · effort, with no negative w."""
    terms = torch.cat([torch.ones_like(reward)[:, None], -effort], -1)
    weights = torch.linalg.lstsq(terms.T @ terms, terms.T @ reward, driver="gelsd").solution
    slack = TOLERANCE * (reward.max() - reward.min())
    return bool((terms @ weights - reward).abs().max() <= slack and (weights[1:] >= -slack).all())
