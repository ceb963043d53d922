"""The cyber environment: a model, stepped as if it were the task."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor

from mbrl.aliases import formerly
from mbrl.data import Batch, Metrics, Scaler, Stateful
from mbrl.dynamics.base import Dynamics, Step
from mbrl.dynamics.ensemble import Ensemble
from mbrl.tasks.spaces import TIME_STEP
from mbrl.tasks.termination import TransitionFunction


class Decision(NamedTuple):
    """A policy's choice for each row; the fields are those of `Batch`."""

    action: Tensor
    task_action: Tensor
    log_prob: Tensor
    memory: Tensor


Decide = Callable[[Tensor, Tensor | None, Generator], Decision]  # (state, memory, generator)


class CyberEnv(Stateful):
    """Applies what is known of the task (reward, termination, the clock) over the model's step.

    It also measures the model, in units that are the same for every model: `scaler` standardises
    the real (change of state, reward).
    """

    unsaved = ("reward", "termination", "timed", "max_disagreement", "penalty")
    penalty = 0.0  # reward lost per unit of disagreement, relative to the rewards' size

    @formerly(ensemble="model")
    def __init__(
        self,
        model: Dynamics | Ensemble,
        reward: TransitionFunction | None = None,
        termination: TransitionFunction | None = None,
        timed: bool = False,
        max_disagreement: float = 0.0,
    ) -> None:
        self.model: Any = model
        self.reward, self.termination = reward, termination
        self.timed, self.max_disagreement = timed, max_disagreement
        if isinstance(model, Dynamics):
            self.scaler = Scaler(model.spaces.observation_size + 1).to(model.device)

    @property
    def ensemble(self) -> Any:
        """The built-in model's networks and scalers."""
        return getattr(self.model, "ensemble", self.model)

    @property
    def is_fitted(self) -> bool:
        return bool(self.scaler.count > 0)

    @contextmanager
    def distorted(self, penalty: float, noise_scale: float) -> Iterator[None]:
        """For the agent's training. Planners and measurements meet the model as it is."""
        self._distort(penalty, noise_scale)
        try:
            yield
        finally:
            self._distort(0.0, 1.0)

    def _distort(self, penalty: float, noise_scale: float) -> None:
        self.penalty = penalty
        if isinstance(self.ensemble, Ensemble):
            self.ensemble.noise_scale = noise_scale

    def observe(self, real: Batch) -> None:
        change = real.next_observation - real.observation
        self.scaler.update(torch.cat([change, real.reward[:, None]], -1))

    def errors(self, real: Batch) -> Tensor:
        """The mean prediction minus the truth, scaled, [rows, state + 1]."""
        state, action, following = real.observation, real.task_action, real.next_observation
        predicted, reward, _ = self.mean(state, action)
        if self.reward is not None:  # judged alone, and not with the predicted state's error
            reward = self.reward(state, action, following)
        errors = torch.cat([predicted - following, (reward - real.reward)[:, None]], -1)
        return errors / self.scaler.std

    def disagreement(self, state: Tensor, action: Tensor) -> Tensor:
        """The deviation between the members' means, scaled, [rows]."""
        if not isinstance(self.model, Dynamics):  # a bare `Ensemble` has its own scaler
            found: Tensor = self.model.disagreement(state, action)
            return found
        means = self.model.member_means(state, action)
        variance = ((means - means.mean(0)) / self.scaler.std).square().mean((0, 2))
        return variance.where(variance != 0, 0).sqrt()  # no infinite slope where they agree

    @formerly(elite="member")
    def step(
        self, state: Tensor, action: Tensor, generator: Generator, member: int | None = None
    ) -> Step:
        """One differentiable step for [rows, ...], in the task's units."""
        step = self._with_known(state, action, self.model.step(state, action, generator, member))
        if not self.penalty:
            return step
        cost = self.penalty * self.scaler.magnitude[-1] * self.disagreement(state, action)
        return step._replace(reward=step.reward - cost)

    def mean(self, state: Tensor, action: Tensor) -> Step:
        return self._with_known(state, action, self.model.mean(state, action))

    def _with_known(self, state: Tensor, action: Tensor, step: Step) -> Step:
        next_state, reward, terminated = step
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
                doubts.append(self.disagreement(state, task_action) > self.max_disagreement)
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
