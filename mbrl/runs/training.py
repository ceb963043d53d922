"""A run's state in memory: rounds, evaluations and the log's rows. Touches no file."""

import time
from typing import Any

import numpy as np

from mbrl.agents import Policy
from mbrl.agents.trained import TrainedPolicy, export_policy
from mbrl.config import Config, annealed
from mbrl.control import Controller
from mbrl.control.schedules import make_schedule
from mbrl.runs.evaluation import episodes
from mbrl.runs.folder import to_line
from mbrl.runs.memory import check_memory
from mbrl.tasks.task import TaskSource


class Training:
    def __init__(self, config: Config, source: TaskSource) -> None:
        self.config, self.schedule = config, make_schedule(config)
        self.eval_task = source.make(config.seed)
        check_memory(config, self.eval_task.spaces, self.schedule.heads)
        self.controller = Controller(config, source, self.schedule.heads)
        export_policy(self.policy, config)  # refuses now what could not be saved at the end
        self.lines: list[str] = []
        self.eval_steps, self.cpu_seconds, self.wall_seconds = 0, 0.0, 0.0

    @property
    def policy(self) -> Policy:
        return self.controller.heads[self.schedule.leader].agent.policy

    @property
    def real_steps(self) -> int:
        return self.controller.real_steps

    @property
    def finished(self) -> bool:
        return self.real_steps >= self.config.steps

    def advance(self) -> dict[str, float]:
        """Logs and returns one row: the untrained policy's evaluation first, then a round each."""
        wall, cpu, before = time.perf_counter(), time.process_time(), self.real_steps
        metrics = self._round() if self.lines else {}
        self.cpu_seconds += time.process_time() - cpu
        every = self.config.eval.every
        if not self.lines or self.finished or self.real_steps // every > before // every:
            with self.controller.stopwatch.phase("eval"):
                metrics |= self._evaluate()
        self.wall_seconds += time.perf_counter() - wall

        seconds = {"cpu": self.cpu_seconds, "wall": self.wall_seconds}
        seconds |= self.controller.stopwatch.seconds
        row = {
            "real_steps": self.real_steps,
            "cyber_steps": self.controller.cyber_steps,
            "eval_steps": self.eval_steps,
            **metrics,
            **{f"time/{name}_seconds": round(value, 3) for name, value in seconds.items()},
        }
        self.lines.append(to_line(row))
        return row

    def _round(self) -> dict[str, float]:
        progress, leader = self.controller.progress, self.schedule.leader
        plans = self.schedule.plan(progress)
        outcome = self.controller.round(plans, leader)
        observed = self.schedule.observe(outcome)
        if self.config.model.enabled:
            plan = plans[leader]
            observed = {
                "guided_resets": plan.guided_resets,
                "stored_starts": plan.stored_starts,
                "real_share": plan.real_share,
                "horizon": plan.horizon or round(annealed(self.config.cyber.horizon, progress)),
                "reward": outcome.reward,
            } | observed
        return outcome.metrics | {f"schedule/{name}": float(v) for name, v in observed.items()}

    def _evaluate(self) -> dict[str, float]:
        played = episodes(TrainedPolicy(self.policy), self.eval_task, self.config)
        returns, lengths = np.array(list(played)).T
        self.eval_steps += int(lengths.sum())
        return {
            "eval/return": float(returns.mean()),
            "eval/return_std": float(returns.std()),
            "eval/episode_length": float(lengths.mean()),
        }

    def state_dict(self) -> dict[str, Any]:
        """Holds the log too, so that a resumed run has every row exactly once."""
        return {
            "real_steps": self.real_steps,
            "policy": export_policy(self.policy, self.config),
            "controller": self.controller.state_dict(),
            "schedule": self.schedule.state_dict(),
            "log": "".join(self.lines),
            "totals": (self.eval_steps, self.cpu_seconds, self.wall_seconds),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.controller.load_state_dict(state["controller"])
        self.schedule.load_state_dict(state["schedule"])
        self.lines = state["log"].splitlines(keepends=True)
        self.eval_steps, self.cpu_seconds, self.wall_seconds = state["totals"]

    def close(self) -> None:
        self.controller.close()
        self.eval_task.env.close()
