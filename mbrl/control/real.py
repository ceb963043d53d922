"""The real source: steps of the task, as batches."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mbrl.agents import Agent
from mbrl.agents.numpy_actor import Actor
from mbrl.data import Batch, Metrics, Stateful
from mbrl.tasks.spaces import Array
from mbrl.tasks.task import Task

MAX_RESETS, RESETS_BEFORE_CHOOSING = 50, 5
KEPT_INITIAL_STATES = 200


class Collected(NamedTuple):
    batch: Batch
    metrics: Metrics
    steps: int  # the task's own
    continues: bool  # the first row's episode began in an earlier batch
    goes_on: bool  # the last row's episode has not ended


class RealSource(Stateful):
    """Episodes carry on from one batch to the next."""

    def __init__(self, task: Task, seed: int) -> None:
        self.task = task
        self.random = np.random.default_rng(seed)
        self.memory: Array | None = None
        self.episode_return = 0.0
        self.initial_states = torch.empty(0, task.spaces.observation_size)

    def collect(
        self,
        actor: Actor,
        decisions: int,
        agent: Agent | None = None,
        guidance: float = 0.0,
        longest: float = 0,
        most_steps: float = math.inf,
    ) -> Collected:
        """With `guidance` above 0, the agent's critic picks among several resets.

        With `longest` above 0, an episode is cut short after that many decisions.
        """
        task, steps, continues = self.task, 0, self.task.observation is not None
        rows: list[tuple[object, ...]] = []
        returns, lengths = [], []
        while len(rows) < decisions and steps < most_steps:
            observation = task.observation
            if observation is None:
                observation = self._start_episode(agent, guidance)
            action, task_action, log_prob, self.memory, on_policy = actor(observation, self.memory)
            before = task.episode_steps
            following, reward, terminated, truncated = task.step(
                task.spaces.for_env(task_action), most_steps - steps
            )
            steps += task.episode_steps - before
            if is_cut := 0 < longest <= task.decisions:
                task.observation = None
            outcome = (reward, following, terminated, (truncated or is_cut) and not terminated)
            rows.append(
                (observation, action, task_action, log_prob, *outcome, on_policy, self.memory)
            )
            self.episode_return += reward
            if terminated or truncated or is_cut:
                returns.append(self.episode_return)
                lengths.append(task.episode_steps)

        batch = Batch(*(_column(values) for values in zip(*rows, strict=True)))
        batch.truncated[-1] = ~batch.terminated[-1]
        metrics: Metrics = {}
        if returns:
            metrics = {"return": float(np.mean(returns)), "episode_length": float(np.mean(lengths))}
        return Collected(batch, metrics, steps, continues, task.observation is not None)

    def keep_initial_states(self, states: Tensor) -> None:
        self.initial_states = torch.cat([self.initial_states, states])[-KEPT_INITIAL_STATES:]

    def _start_episode(self, agent: Agent | None, guidance: float) -> Array:
        observation = (
            self._guided_reset(agent, guidance) if agent and guidance else self.task.reset()
        )
        self.memory, self.episode_return = None, 0.0
        self.keep_initial_states(torch.from_numpy(observation)[None])
        return observation

    @torch.no_grad()
    def _guided_reset(self, agent: Agent, guidance: float) -> Array:
        """Resets until, after the first few, a draw has the best a0·V + (1 − a0)·u so far."""
        values, luck = [], self.random.random(MAX_RESETS)
        for draw in range(MAX_RESETS):
            observation = self.task.reset()
            state = torch.from_numpy(observation)[None].to(agent.policy.log_std.device)
            values.append(float(agent.value(state)))
            rescaled = (np.array(values) - min(values)) / (max(values) - min(values) or 1)
            scores = guidance * rescaled + (1 - guidance) * luck[: draw + 1]
            if draw >= RESETS_BEFORE_CHOOSING and scores[-1] >= scores.max():
                break
        return observation


def _column(values: tuple[object, ...]) -> Tensor:
    column = torch.from_numpy(np.array(values))
    return column if column.dtype == torch.bool else column.float()
