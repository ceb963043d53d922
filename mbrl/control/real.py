"""The real source: steps of the task, as batches."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mbrl.agents.numpy_actor import Actor
from mbrl.data import Batch, Metrics, Stateful
from mbrl.tasks.spaces import Array
from mbrl.tasks.task import Task

MAX_RESETS, RESETS_BEFORE_CHOOSING = 50, 5
CUT_PER_LATE, MAX_ADVANCE = 3, 1000  # decisions
Worth = Callable[[Tensor], Tensor]  # of initial observations, [rows]


class Collected(NamedTuple):
    batch: Batch
    metrics: Metrics
    steps: int  # the task's own
    resets: int
    longest: int  # the most decisions that one of its episodes has reached
    continues: bool  # the first row's episode began in an earlier batch
    goes_on: bool  # the last row's episode has not ended


class RealSource(Stateful):
    """Episodes carry on from one batch to the next. Each copy of the task is a `stream`."""

    checkpoint_keys = ("task", "random", "memory", "episode_return", "debt", "is_whole", "drift")

    def __init__(self, task: Task, seed: int, stream: int = 0, endless: float = math.inf) -> None:
        """Without a time limit, an episode of `endless` steps counts as whole."""
        self.task, self.stream = task, stream
        self.endless = math.inf if task.time_limit else endless
        self.random = np.random.default_rng(seed)
        self.memory: Array | None = None
        self.episode_return = 0.0
        self.debt: float | None = None  # in late decisions
        self.is_whole = False
        self.drift: Array | None = None  # ±1 where all the episode's steps went one way, else 0

    def collect(
        self,
        actor: Actor,
        decisions: int,
        most_steps: float = math.inf,
        short: float = 0,
        worth: Worth | None = None,
        guidance: float = 0.0,
    ) -> Collected:
        """With `short` above 0, some episodes are cut after that many decisions.

        With `guidance` above 0, `worth` picks among several resets.
        """
        task, steps, continues = self.task, 0, self.task.observation is not None
        rows: list[tuple[object, ...]] = []
        sound: list[bool] = []
        returns, lengths, resets, longest = [], [], task.resets, 0
        while len(rows) < decisions and steps < most_steps:
            observation = task.observation
            if observation is None:
                observation = self._start_episode(worth, guidance)
            action, task_action, log_prob, self.memory, on_policy = actor(observation, self.memory)
            before = task.episode_steps
            following, reward, terminated, truncated = task.step(
                task.spaces.for_env(task_action), most_steps - steps
            )
            steps, longest = steps + task.episode_steps - before, max(longest, task.decisions)
            way = np.sign(following - observation)[: task.spaces.observed_size]
            self.drift = way if self.drift is None else way * (way == self.drift)
            if not (terminated or truncated) and short and self._is_cut(short):
                task.observation, truncated = None, True
            outcome = (reward, following, terminated, truncated and not terminated)
            rows.append(
                (observation, action, task_action, log_prob, *outcome, on_policy, self.memory)
            )
            sound.append(not task.has_blown_up)
            self.episode_return += reward
            if terminated and (self.is_whole or self.debt is None):
                self.debt = 0.0
            if terminated or truncated:
                returns.append(self.episode_return)
                lengths.append(task.episode_steps)

        batch = Batch(*(_column(values) for values in zip(*rows, strict=True)))
        batch.truncated[-1] = ~batch.terminated[-1]
        metrics: Metrics = {}
        if returns:
            metrics = {"return": float(np.mean(returns)), "episode_length": float(np.mean(lengths))}
        if not all(sound):
            batch, continues = _without_blow_ups(batch, torch.tensor(sound)), continues and sound[0]
            metrics["blow_ups"] = sound.count(False)
        goes_on = task.observation is not None
        return Collected(batch, metrics, steps, task.resets - resets, longest, continues, goes_on)

    def _is_cut(self, short: float) -> bool:
        """Short episodes show many starts, and whole ones what comes late.

        Cut episodes pay for the late part of a whole one, and for the first in advance. Nothing is
        owed while they terminate: a runner's late falls are what its model must see. One that
        drifts, as under a clock, shows something new at every step, and so goes on.
        """
        task = self.task
        if task.decisions < short:
            return False
        if self.drift is not None and self.drift.any():
            return task.episode_steps >= self.endless
        if self.debt is None:
            self.debt = min((task.time_limit or 0) / task.repeat, MAX_ADVANCE) - short
        if self.debt > 0 and not self.is_whole:
            self.debt -= task.decisions / CUT_PER_LATE
            return True
        self.debt, self.is_whole = self.debt + 1, True
        return task.episode_steps >= self.endless

    def _start_episode(self, worth: Worth | None, guidance: float) -> Array:
        self.memory = self.drift = None
        self.episode_return, self.is_whole = 0.0, False
        return self._guided_reset(worth, guidance) if worth and guidance else self.task.reset()

    @torch.no_grad()
    def _guided_reset(self, worth: Worth, guidance: float) -> Array:
        """Resets until, after the first few, a draw has the best a0·V + (1 − a0)·u so far."""
        values, luck = [], self.random.random(MAX_RESETS)
        for draw in range(MAX_RESETS):
            observation = self.task.reset()
            values.append(float(worth(torch.from_numpy(observation)[None])))
            rescaled = (np.array(values) - min(values)) / (max(values) - min(values) or 1)
            scores = guidance * rescaled + (1 - guidance) * luck[: draw + 1]
            if draw >= RESETS_BEFORE_CHOOSING and scores[-1] >= scores.max():
                break
        return observation


def _without_blow_ups(batch: Batch, sound: Tensor) -> Batch:
    """Such a step has no outcome, so its episode ends a row earlier. A round needs one row."""
    batch.truncated[:-1] |= ~sound[1:] & ~batch.terminated[:-1]
    return batch.select(sound) if sound.any() else batch.select(slice(1))


def _column(values: tuple[object, ...]) -> Tensor:
    column = torch.from_numpy(np.array(values))
    return column if column.dtype == torch.bool else column.float()
