"""The cyber environment: the ensemble, stepped as if it were the task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from mbrl.data import Batch, Metrics
from mbrl.dynamics.ensemble import Ensemble, Step
from mbrl.tasks.spaces import TIME_STEP
from mbrl.tasks.termination import TransitionFunction


class Decision(NamedTuple):
    """A policy's choice for each row; the fields are those of `Batch`."""

    action: Tensor
    task_action: Tensor
    log_prob: Tensor
    memory: Tensor


Decide = Callable[[Tensor, Tensor | None, Generator], Decision]  # (state, memory, generator)


@dataclass(frozen=True)
class CyberEnv:
    ensemble: Ensemble
    reward: TransitionFunction | None = None  # in place of the learned reward
    termination: TransitionFunction | None = None  # in place of the learned head
    timed: bool = False
    max_disagreement: float = 0.0

    def step(
        self, state: Tensor, action: Tensor, generator: Generator, elite: int | None = None
    ) -> Step:
        """One differentiable step for [rows, ...], in the task's units."""
        next_state, reward, terminated = self.ensemble.step(state, action, generator, elite)
        if self.timed:  # the clock is known, and carries on from the start state's
            next_state = torch.cat([next_state[:, :-1], state[:, -1:] + TIME_STEP], -1)
        if self.reward is not None:
            reward = self.reward(state, action, next_state).float()
        if self.termination is not None:
            terminated = self.termination(state, action, next_state.detach()).bool()
        return Step(next_state, reward, terminated)

    @torch.no_grad()
    def rollout(
        self, decide: Decide, starts: Tensor, horizon: int, generator: Generator
    ) -> tuple[Batch, Metrics]:
        """Up to `horizon` steps from each start. Rows after a rollout's end are left out."""
        grid, metrics = self.unroll(decide, starts, horizon, generator)
        rows = grid.on_policy.flatten().nonzero()[:, 0]
        batch = Batch(*(column.flatten(0, 1).index_select(0, rows) for column in grid))
        return batch, metrics | {"length": len(rows) / len(starts)}

    @torch.no_grad()
    def unroll(
        self, decide: Decide, starts: Tensor, horizon: int, generator: Generator
    ) -> tuple[Batch, Metrics]:
        """[rollouts, horizon, ...], with `on_policy` false after a rollout's end.

        Its shapes are fixed and it never waits for the device, as a CUDA graph requires.
        """
        state, memory, steps, doubts = starts, None, [], []
        for _ in range(horizon):
            action, task_action, log_prob, memory = decide(state, memory, generator)
            next_state, reward, terminated = self.step(state, task_action, generator)
            steps.append(
                (state, action, task_action, log_prob, reward, next_state, terminated, memory)
            )
            if self.max_disagreement:
                doubts.append(
                    self.ensemble.disagreement(state, task_action) > self.max_disagreement
                )
            state = next_state

        *columns, terminated, memory = (torch.stack(c, 1) for c in zip(*steps, strict=True))
        log_prob, reward, next_state = columns[3:]  # [rollouts, time, ...]
        broken = ~(next_state.sum(-1) + reward + log_prob).isfinite()
        doubted = torch.stack(doubts, 1) if doubts else torch.zeros_like(broken)
        reached = until_first(broken | doubted | terminated)
        kept = reached & ~broken & ~doubted
        last = ~torch.nn.functional.pad(kept[:, 1:], (0, 1))
        batch = Batch(*columns, terminated, last & ~terminated, kept, memory)  # type: ignore[call-arg]
        return batch, {
            "dropped": (reached & broken).sum(),
            "cut_off": (reached & doubted).sum() / len(starts),
        }


def until_first(stop: Tensor) -> Tensor:
    """True up to and including each rollout's first stop, [rollouts, time]."""
    return stop.cumsum(1) - stop.long() == 0
