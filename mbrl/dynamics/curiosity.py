"""Rewards for exploring: for new states while a task has shown nothing better, and for doubt."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mbrl.data import Batch, Scaler
from mbrl.data.returns import survival
from mbrl.dynamics.rollout import Rollout

TOLERANCE = 1e-4  # of the rewards' range
LANDMARKS, SPAN = 256, 5
STRIKING = 4.0  # times the usual disagreement earns half the most; an untried contact has ten


class Curiosity(NamedTuple):
    """It pays for the distance to the nearest of some real states, in their deviations.

    The members' disagreement would instead draw the agent to a wall, whose kink is never learned,
    and not to unseen states that the model foresees well.
    """

    weight: Tensor  # in the rewards' units
    landmarks: Tensor  # scaled, [landmarks, state]

    def bonus(self, state: Tensor, scaler: Scaler) -> Tensor:
        scaled = scaler.scale_input(state)
        nearest = torch.cdist(scaled.detach(), self.landmarks).argmin(1)
        distance: Tensor = (scaled - self.landmarks[nearest]).norm(dim=-1) / scaled.shape[1] ** 0.5
        return self.weight * distance


class DisagreementBonus(NamedTuple):
    """It pays for the members' disagreement, relative to that on real rows.

    So it lasts when the model has learned all that the policy visits. It is bounded, so no step
    that the model cannot learn outweighs the task. It sums to 0 over the rollouts, or it would pay
    for putting off a goal.
    """

    weight: Tensor  # in the rewards' units
    usual: Tensor

    def added_to(self, rollout: Rollout, disagreement: Callable[..., Tensor]) -> Rollout:
        """Asking every member is dear, so one step speaks for the `SPAN` around it."""
        horizon, rollouts = rollout.reward.shape
        asked = [min(first + SPAN // 2, horizon - 1) for first in range(0, horizon, SPAN)]
        columns = (rollout.state, rollout.task_action, survival(rollout.chance.detach()))
        state, action, reached = (torch.cat([column[t] for t in asked]) for column in columns)
        doubt = disagreement(state, action)
        share = doubt / (doubt + STRIKING * self.usual)
        mean = (share.detach() * reached).sum() / reached.sum().clamp(min=1e-12)
        bonus = self.weight * reached * (share - mean)
        bonus = bonus.view(-1, rollouts).repeat_interleave(SPAN, 0)[:horizon]
        reward, mean_reward = rollout.reward + bonus, rollout.mean_reward + bonus
        return rollout._replace(reward=reward, mean_reward=mean_reward)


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
