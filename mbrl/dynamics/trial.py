"""Trying a user's model before any work, on invented rows."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Generator, Tensor

from mbrl.data import Batch, RealBuffer
from mbrl.dynamics.base import Dynamics, Step
from mbrl.errors import InputError, describe

ROWS = 3


def is_differentiable(make_model: Callable[[], Dynamics]) -> bool:
    """Builds a model for the trial alone, and refuses one whose `step` is of the wrong form."""
    model = make_model()
    if model.differentiable is not None:
        return model.differentiable
    rows = invented_rows(model)
    try:
        if _try_step(model, rows):
            return True
    except Exception:  # many models cannot step before their first fit
        pass
    try:
        fit_invented_rows(model)
        return _try_step(model, rows)
    except InputError:
        raise
    except Exception as error:
        name = type(model).__name__
        raise InputError(f"In a trial on invented rows, {name} raised {describe(error)}") from error


def fit_invented_rows(model: Dynamics) -> None:
    rows = invented_rows(model)
    replay = RealBuffer(rows.rows, model.device)
    replay.add(rows)
    with torch.enable_grad():
        model.fit(rows, replay)


def _try_step(model: Dynamics, rows: Batch) -> bool:
    state, action = _first_states(model, rows), rows.task_action[:ROWS].clone()
    generator = Generator(model.device).manual_seed(0)
    with torch.no_grad():
        _check_form(model, model.step(state, action, generator, None))
    try:
        outcome = model.step(state, action.requires_grad_(), generator, None).outcome
        return torch.autograd.grad(outcome.sum(), action, allow_unused=True)[0] is not None
    except RuntimeError:  # it leaves torch, or detaches
        return False


@torch.no_grad()
def _first_states(model: Dynamics, rows: Batch) -> Tensor:
    seen, action = rows.observation[:ROWS], rows.task_action[:ROWS]
    state: Any = None
    for _ in range(2):  # without a past, and with one
        state = model.observe(state, None if state is None else action, seen)
        if not torch.is_tensor(state) or state.shape != (ROWS, model.state_size):
            found = list(state.shape) if torch.is_tensor(state) else type(state).__name__
            raise InputError(
                f"{type(model).__name__}.observe must return [rows, state_size], which is "
                f"[{ROWS}, {model.state_size}] for {ROWS} rows, but it gave {found}."
            )
    return torch.as_tensor(state)


def _check_form(model: Dynamics, step: object) -> None:
    size = model.state_size
    wanted = [((ROWS, size), torch.float32), ((ROWS,), torch.float32), ((ROWS,), torch.bool)]
    parts = step if isinstance(step, Step) else ()
    found = [(tuple(x.shape), x.dtype) if torch.is_tensor(x) else type(x).__name__ for x in parts]
    if found != wanted:
        raise InputError(
            f"{type(model).__name__}.step must return a Step of tensors: next_state [rows, {size}] "
            f"and reward [rows] in float32, and terminated [rows] as booleans. For {ROWS} rows it "
            f"gave {found or type(step).__name__}."
        )


def invented_rows(model: Dynamics) -> Batch:
    spaces, settings = model.spaces, model.config.real
    rows, generator = min(256, max(ROWS, settings.steps, settings.warmup)), Generator()
    state, following = torch.randn(2, rows, spaces.observation_size, generator=generator)
    is_byte = torch.from_numpy(spaces.byte_columns)
    state, following = (
        (64 * x + 128).round().clamp(0, 255).where(is_byte, x) for x in (state, following)
    )
    shares = torch.rand(rows, spaces.action_size, generator=generator)
    action = torch.from_numpy(spaces.from_shares(shares.numpy()))
    reward, last = torch.randn(rows, generator=generator), torch.arange(rows) == rows - 1
    never = torch.zeros_like(last)
    columns = (state, action, action, 0 * reward, reward, following, never, last, ~never)
    return Batch(*columns, state[:, :0]).to(model.device)
