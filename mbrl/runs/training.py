"""A run's state in memory: rounds, evaluations and the log's rows. Touches no file."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mbrl.agents import Agent
from mbrl.agents.trained import TrainedPolicy, export_policy, greedy, planning
from mbrl.config import Config, annealed
from mbrl.control import Controller, Outcome, Plan
from mbrl.control.schedules import make_schedule
from mbrl.data import Batch, Buffer, Stateful
from mbrl.data.packing import pack, unpack
from mbrl.data.seeds import seeded_globals
from mbrl.dynamics import Dynamics
from mbrl.errors import RunError, import_extra
from mbrl.runs.evaluation import episodes
from mbrl.runs.folder import Run, to_line
from mbrl.runs.given_data import read_data
from mbrl.runs.memory import check_memory
from mbrl.runs.warm_start import start_from
from mbrl.tasks.identity import check_distinct, identify, warn_of_wrappers
from mbrl.tasks.source import TaskSource

Row = dict[str, float]
Callback = Callable[["Training", Row], object]


class Training:
    """What a callback is given: `agent`, `model`, `real_buffer`, `fresh`, `config` and `run`."""

    def __init__(
        self,
        config: Config,
        run: Run | None = None,
        callbacks: Sequence[Callback] = (),
        memory: float = 0,  # in bytes, where it is not this process's
    ) -> None:
        self.config, self.run, self.callbacks = config, run, callbacks
        source = TaskSource(config.task)
        if config.tensorboard:
            import_extra("tensorboard", "tensorboard")
        with seeded_globals(config.seed, "evaluation task"):
            self.schedule, self.eval_task = make_schedule(config), source.make(config.seed)
        check_memory(config, self.eval_task.spaces, self.schedule.heads, memory)
        self.controller = Controller(config, source, self.schedule.heads)
        check_distinct([self.eval_task, *(each.task for each in self.controller.sources)])
        warn_of_wrappers(self.eval_task)
        self.identity = identify(source, self.eval_task)
        self.task_facts = {
            "termination_rule": source.rule(self.eval_task),
            "time_limit": self.eval_task.time_limit,
        }
        self.lines: list[str] = []
        self.eval_steps, self.cpu_seconds, self.wall_seconds = self.eval_task.steps, 0.0, 0.0
        self.stopped = False
        self.plans: list[Plan] = []  # the latest, whose outcome the next real steps will show
        if run is None or not run.has_checkpoint:  # which would hold all of this
            if config.init_from:
                start_from(self.controller)
            if config.data:
                self.controller.take_in(read_data(config, self.controller.spaces))
        self.state_dict()  # refuses now what could not be saved later

    @property
    def agent(self) -> Agent | None:
        """None for a planner alone."""
        agent: Agent | None = self.controller.heads[self.schedule.leader].agent
        return agent

    @property
    def model(self) -> Dynamics | None:
        return self.controller.model

    @property
    def real_buffer(self) -> Buffer:
        return self.controller.real_buffer

    @property
    def fresh(self) -> Batch:
        """The real rows of the round that has just ended."""
        return self.controller.fresh

    @property
    def real_steps(self) -> int:
        return self.controller.real_steps

    @property
    def finished(self) -> bool:
        return self.stopped or self.controller.progress >= 1

    @property
    def owes_evaluation(self) -> bool:
        """Whether the budget was taken back to a round that was not evaluated."""
        return bool(self.lines) and self.finished and '"eval/return"' not in self.lines[-1]

    def advance(self) -> Row:
        """Logs and returns one row: the untrained policy's evaluation first, then a round each."""
        wall, cpu = time.perf_counter(), time.process_time()
        before = self._ticks(self.config.eval.every)
        is_round = bool(self.lines) and not self.finished
        metrics = self._round() if is_round else {}
        self.cpu_seconds += time.process_time() - cpu
        if not self.lines or self.finished or self._ticks(self.config.eval.every) != before:
            metrics |= self._evaluate()
        row = self._totals() | metrics
        if is_round:
            row = self._called_back(row)
        if self.stopped and "eval/return" not in row:  # a run's result is its last policy's
            row |= self._evaluate() | self._totals()
        self.wall_seconds += time.perf_counter() - wall

        seconds = {"cpu": self.cpu_seconds, "wall": self.wall_seconds}
        seconds |= self.controller.stopwatch.seconds
        row |= {f"time/{name}_seconds": round(value, 3) for name, value in seconds.items()}
        self.lines.append(to_line(row))
        return row

    def _ticks(self, every: int) -> tuple[int, int, bool]:
        """Changes at each multiple of so many steps, and when the offline rounds end."""
        offline_steps = self.controller.clock - self.real_steps
        return offline_steps // every, self.real_steps // every, self.controller.is_offline

    def _totals(self) -> Row:
        given = {"given_rows": self.controller.given_rows} if self.config.data else {}
        if self.config.offline.rounds:
            given["offline_rounds"] = self.controller.offline_rounds
        return {
            "real_steps": self.real_steps,
            "cyber_steps": self.controller.cyber_steps,
            "eval_steps": self.eval_steps,
            **given,
        }

    def _round(self) -> Row:
        progress, schedule, observed = self.controller.progress, self.schedule, dict[str, float]()

        def replan(outcome: Outcome) -> tuple[list[Plan], int]:
            observed.update(schedule.observe(outcome))
            self.plans = schedule.plan(progress)
            return self.plans, schedule.leader

        with seeded_globals(self.config.seed, f"schedule {len(self.lines)}"):
            is_first = not self.plans
            self.plans = self.plans or schedule.plan(progress)
            outcome = self.controller.round(
                self.plans, schedule.leader, None if is_first else replan
            )
        if self.config.model.enabled and self.config.has_agent:
            plan = self.plans[schedule.leader]
            observed = {
                "guided_resets": plan.guided_resets,
                "stored_starts": plan.stored_starts,
                "real_share": plan.real_share,
                "horizon": plan.horizon or round(annealed(self.config.cyber.horizon, progress)),
                "reward": outcome.reward,
            } | observed
        return outcome.metrics | {f"schedule/{name}": float(v) for name, v in observed.items()}

    def _policy(self) -> TrainedPolicy:
        controller, agent = self.controller, self.agent
        if agent is not None and not self.config.plan.enabled:
            return greedy(agent.policy, self.config)
        assert controller.env is not None
        return planning(controller.env, controller.spaces, self.config, agent, controller.precision)

    def _exported_policy(self) -> dict[str, Any]:
        """The contents of policy.pt. A planner's has its model and its critic."""
        controller, agent = self.controller, self.agent
        exported = export_policy(agent.policy if agent else None, controller.spaces, self.config)
        if not self.config.plan.enabled or controller.env is None:
            return exported
        parts = {"env": controller.env.state_dict(), "agent": agent and agent.state_dict()}
        facts = {"task": self.task_facts, "precision": controller.precision}
        return exported | {"planner": parts | facts | {"discount": agent and agent.discount}}

    def _evaluate(self) -> Row:
        with self.controller.stopwatch.phase("eval"):
            played = episodes(self._policy(), self.eval_task, self.config)
            returns, lengths = np.array(list(played)).T
        self.eval_steps += int(lengths.sum())
        return {
            "eval/return": float(returns.mean()),
            "eval/return_std": float(returns.std()),
            "eval/episode_length": float(lengths.mean()),
        }

    def _called_back(self, row: Row) -> Row:
        with seeded_globals(self.config.seed, f"callbacks {len(self.lines)}"):
            answers = [callback(self, row) for callback in self.callbacks]
        asked_to_stop = any(answer is not None and bool(answer) for answer in answers)
        self.stopped = asked_to_stop and not self.finished
        return {str(name): _number(name, value) for name, value in row.items()} | self._totals()

    def state_dict(self) -> dict[str, Any]:
        """Holds the log too, so that a resumed run has every row exactly once."""
        return {
            "real_steps": self.real_steps,
            "stopped": self.stopped,
            "task": self.task_facts,
            "policy": self._exported_policy(),
            "controller": self.controller.state_dict(),
            "schedule": self.schedule.state_dict(),
            "plans": pack(list(self.plans)),
            "callbacks": self._stateful_callbacks().state_dict(),
            "log": "".join(self.lines),
            "totals": (self.eval_steps, self.cpu_seconds, self.wall_seconds),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.controller.load_state_dict(state["controller"])
        self.schedule.load_state_dict(state["schedule"])
        self.plans = unpack(state["plans"])
        if state["callbacks"] and (held := self._stateful_callbacks()).callbacks:
            held.load_state_dict(state["callbacks"])
        self.lines, self.stopped = state["log"].splitlines(keepends=True), state["stopped"]
        self.eval_steps, self.cpu_seconds, self.wall_seconds = state["totals"]

    def _stateful_callbacks(self) -> "_Callbacks":
        return _Callbacks([each for each in self.callbacks if hasattr(each, "state_dict")])

    def close(self) -> None:
        self.controller.close()
        self.eval_task.close()


class _Callbacks(Stateful):
    def __init__(self, callbacks: list[Callback]) -> None:
        self.callbacks = callbacks


def _number(name: str, value: Any) -> float:
    try:
        return value if type(value) is int else float(value)
    except (TypeError, ValueError, RuntimeError):
        raise RunError(f"A callback set {name} to {value!r}, which is not one number.") from None
