"""The one rollout, which serves cyber batches, value gradients and plans."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mbrl.data import Batch, Metrics
from mbrl.dynamics.base import Step
from mbrl.nets.compiling import any_rows, compilable


class Decision(NamedTuple):
    """A policy's choice for each row; the fields are those of `Batch`."""

    action: Tensor
    task_action: Tensor
    log_prob: Tensor
    memory: Tensor


Decide = Callable[[Tensor, Tensor | None, Any], Decision]  # (state, the last memory, noise)
Advance = Callable[[Tensor, Tensor, Any], Step]  # (state, action, noise)


class Rollout(NamedTuple):
    """[time, rollouts, ...]. It runs on past a termination, so that its shapes are fixed."""

    state: Tensor
    action: Tensor
    task_action: Tensor
    log_prob: Tensor
    memory: Tensor
    next_state: Tensor
    reward: Tensor
    terminated: Tensor
    mean_reward: Tensor
    chance: Tensor  # of terminating


def imagine(
    advance: Advance,
    decide: Decide,
    state: Tensor,
    action_noise: Iterable[Any],
    model_noise: Iterable[Any],
) -> Rollout:
    """One step for each entry of the noise. It keeps its graph, and never waits for the device."""
    # A gradient's rollouts are short and alike, and so are compiled whole.
    unroll = _compilable_steps if torch.is_grad_enabled() else _steps
    return unroll(advance, decide, state, list(zip(action_noise, model_noise, strict=True)))


def _steps(
    advance: Advance, decide: Decide, state: Tensor, noise: list[tuple[Any, Any]]
) -> Rollout:
    memory, steps = None, []
    for own in noise:
        any_rows(state, memory, own)
        steps.append(step := _one_step(advance, decide, state, memory, *own))
        state, memory = step.next_state, step.memory if step.memory.shape[-1] else None
    return Rollout(*(torch.stack(column) for column in zip(*steps, strict=True)))


_compilable_steps = compilable(_steps)


@compilable
def _one_step(
    advance: Advance,
    decide: Decide,
    state: Tensor,
    memory: Tensor | None,
    for_action: Any,
    for_model: Any,
) -> Rollout:
    decision = decide(state, memory, for_action)
    step = advance(state, decision.task_action, for_model)
    return Rollout(
        state,
        *decision,
        step.next_state.contiguous(),
        step.reward,
        step.terminated,
        *step.expected(),
    )


def until_first(stop: Tensor) -> Tensor:
    """True up to and including each rollout's first stop, [rollouts, time]."""
    return stop.cumsum(1) - stop.long() == 0


def to_batch(rollout: Rollout, doubted: Tensor | None = None) -> tuple[Batch, Metrics]:
    """Each rollout's rows up to its termination, or up to one that is doubted or not finite."""
    grid = Rollout(*(column.transpose(0, 1) for column in rollout))
    broken = ~(grid.next_state.sum(-1) + grid.reward + grid.log_prob).isfinite()
    doubted = torch.zeros_like(broken) if doubted is None else doubted.T
    reached = until_first(broken | doubted | grid.terminated)
    kept = reached & ~broken & ~doubted
    truncated = ~torch.nn.functional.pad(kept[:, 1:], (0, 1)) & ~grid.terminated
    batch = Batch(
        *(grid.state, grid.action, grid.task_action, grid.log_prob, grid.reward),
        *(grid.next_state, grid.terminated, truncated, kept, grid.memory),
    )
    number, time = kept.nonzero().T
    rows = time * len(kept) + number
    batch = Batch(*(column.transpose(0, 1).flatten(0, 1).index_select(0, rows) for column in batch))
    return batch, {
        "dropped": (reached & broken).sum(),
        "cut_off": (reached & doubted).sum() / len(kept),
        "length": batch.rows / len(kept),
    }
