"""Return and advantage estimators. Time is the first dimension."""

import torch
from torch import Tensor

from mbrl.data.batch import Batch


def discounted_sum(term: Tensor, decay: Tensor) -> Tensor:
    """Solves x[t] = term[t] + decay[t]·x[t + 1], doubling the span in each of log(time) steps."""
    span = 1
    while span < len(term):
        term = torch.cat([torch.addcmul(term[:-span], decay[:-span], term[span:]), term[-span:]])
        decay = torch.cat([decay[:-span] * decay[span:], decay[-span:]])
        span *= 2
    return term


def td_errors(batch: Batch, value: Tensor, next_value: Tensor, discount: float | Tensor) -> Tensor:
    """A time limit or a horizon still bootstraps; only termination does not."""
    return batch.reward + discount * next_value * ~batch.terminated - value


def advantages(
    batch: Batch, value: Tensor, next_value: Tensor, discount: float | Tensor, trace_decay: float
) -> Tensor:
    """Generalised advantage estimates, cut at the end of every trajectory.

    They are also cut before a row that is off-policy, whose error says nothing of the policy.
    """
    decay = discount * trace_decay * (~batch.ended & batch.on_policy.roll(-1))
    return discounted_sum(td_errors(batch, value, next_value, discount), decay)


def lambda_returns(
    reward: Tensor, next_value: Tensor, chance: Tensor, discount: float | Tensor, trace_decay: float
) -> Tensor:
    """G[t] = r[t] + γ(1 − p[t])((1 − λ)V[t + 1] + λG[t + 1]), for rollouts of one length.

    p is the chance that the step terminates. All are [time, rollouts].
    """
    carried, later, returns = discount * (1 - chance.float()), next_value[-1], []
    now = reward + carried * next_value * (1 - trace_decay)
    for own, trace in zip(now.unbind()[::-1], (carried * trace_decay).unbind()[::-1], strict=True):
        returns.append(later := own + trace * later)
    return torch.stack(returns[::-1])


def survival(chance: Tensor) -> Tensor:
    """The chance of reaching each step, [time, ...], from each one's chance to terminate."""
    return torch.cat([torch.ones_like(chance[:1]), 1 - chance[:-1]]).cumprod(0)


def promised_return(batch: Batch, discount: float) -> float:
    """The return of going on like these rows: their mean reward, until they terminate as often."""
    going_on = 1 - float(batch.terminated.float().mean())
    return float(batch.reward.mean()) / (1 - discount * going_on)


def standardized(values: Tensor, counted: Tensor) -> Tensor:
    """Mean 0 and deviation 1 over the counted rows, and 0 elsewhere. A lone row keeps its sign."""
    count = counted.sum()
    centred = (values - (values * counted).sum() / count.clamp(min=1) * (count > 1)) * counted
    variance = centred.square().sum() / (count - 1).clamp(min=1)
    return centred / variance.sqrt().clamp(min=1e-12)


def explained_variance(prediction: Tensor, target: Tensor) -> Tensor:
    return 1 - (target - prediction).var(correction=0) / target.var(correction=0)
