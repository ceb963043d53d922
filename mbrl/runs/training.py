"""A run's state in memory: rounds, evaluations and the log's rows."""

import copy
import json
import logging
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mbrl.agents import Agent
from mbrl.agents.trained import TrainedPolicy, export_policy, greedy, planning
from mbrl.config import Config
from mbrl.config.derived import derived
from mbrl.control import Controller
from mbrl.control.assembly import assemble, choose_device
from mbrl.control.scheduler import Scheduler
from mbrl.control.schedules import make_schedule
from mbrl.control.team import Team
from mbrl.data import Batch, RealBuffer, Stateful
from mbrl.data.seeds import seeded_globals
from mbrl.data.state import NotBuilt
from mbrl.dynamics import Dynamics
from mbrl.errors import InputError, RunError, import_extra
from mbrl.runs.evaluation import check_info_keys, episodes, summary
from mbrl.runs.given_data import digest, read_data
from mbrl.runs.memory import check_memory
from mbrl.runs.warm_start import start_from
from mbrl.store import checkpoint
from mbrl.store.folder import Run, to_line
from mbrl.tasks.identity import check_distinct, identify, normalizer
from mbrl.tasks.source import TaskSource

log = logging.getLogger("mbrl")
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
        is_new: bool = True,  # false where a checkpoint will be loaded
    ) -> None:
        self.asked, self.run, self.callbacks = config, run, callbacks
        source = TaskSource(config.task, choose_device(config.device))
        if config.tensorboard:
            import_extra("tensorboard", "tensorboard")
        with seeded_globals(config.seed, "evaluation task"):
            self.eval_task = source.make(config.seed)
            self.config = config = derived(config, self.eval_task.spaces.sizes)
            schedule = make_schedule(config)
        check_memory(config, self.eval_task.spaces, schedule.heads, memory)
        self.heads = assemble(config, source, schedule.heads)
        self.controller = Team(self.heads) if schedule.heads > 1 else self.heads[0]
        self.world = self.controller.world
        self.scheduler = Scheduler(schedule, self.world)
        check_distinct([self.eval_task, *(head.real.task for head in self.heads)])
        if problem := normalizer(self.eval_task):
            if is_new:
                raise InputError(problem)
            log.warning("%s", problem)
        self.identity = identify(source, self.eval_task, config.eval.max_steps)
        if is_new:
            check_info_keys(self.eval_task, config)
        rule = source.rule(self.eval_task)
        self.task_facts: dict[str, Any] = {
            "termination_rule": rule if self.world.spaces.known_termination else None,
            "time_limit": self.eval_task.time_limit,
        }
        self.lines: list[str] = []
        self.eval_steps, self.cpu_seconds, self.wall_seconds = self.eval_task.steps, 0.0, 0.0
        self.stopped = False
        self.pruned: Exception | None = None
        self.best: dict[str, Any] | None = None  # the policy of the best evaluation
        self.best_return = -math.inf
        if is_new:  # a checkpoint would hold all of this
            if config.init_from:
                start_from(self.heads)
            if config.data:
                given = read_data(config, self.world.spaces, self.identity, rule)
                self.identity["data"] = digest(given)
                self.world.take_in_given(given, self.agent)
        self.state_dict()  # refuses now what could not be saved later

    @property
    def leader(self) -> Controller:
        """The head that is logged, evaluated and saved."""
        return self.heads[self.scheduler.leader]

    @property
    def agent(self) -> Agent | None:
        """None for a planner alone."""
        return self.leader.averaged_agent

    @property
    def model(self) -> Dynamics | None:
        return self.world.model

    @property
    def real_buffer(self) -> RealBuffer:
        return self.world.real_buffer

    @property
    def fresh(self) -> Batch:
        """The real rows of the round that has just ended."""
        return self.world.fresh

    @property
    def real_steps(self) -> int:
        return self.world.real_steps

    @property
    def finished(self) -> bool:
        return self.stopped or self.world.progress >= 1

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
        seconds |= self.world.stopwatch.seconds
        row |= {f"time/{name}_seconds": round(value, 3) for name, value in seconds.items()}
        self.lines.append(to_line(row))
        return row

    def save_policy(self, path: str | os.PathLike[str]) -> None:
        """Writes the policy that the latest row describes, for `load_policy`."""
        (file := Path(path).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        checkpoint.save(file, {"policy": self._exported_policy()})

    def _ticks(self, every: int) -> tuple[int, int, bool]:
        """Changes at each multiple of so many steps, and when the offline rounds end."""
        offline_steps = self.world.clock - self.real_steps
        return offline_steps // every, self.real_steps // every, self.world.is_offline

    def _totals(self) -> Row:
        given = {"given_rows": self.world.given_rows} if self.config.data else {}
        if self.config.offline.rounds:
            given["offline_rounds"] = self.world.offline_rounds
        return {
            "real_steps": self.real_steps,
            "cyber_steps": sum(head.cyber.steps for head in self.heads),
            "eval_steps": self.eval_steps,
            **given,
        }

    def _round(self) -> Row:
        with seeded_globals(self.config.seed, f"schedule {len(self.lines)}"):
            return self.controller.round(self.scheduler) | self.scheduler.metrics

    def _policy(self) -> TrainedPolicy:
        world, agent, config = self.world, self.agent, self.config
        if agent is not None and not config.plan.enabled:
            return greedy(agent.policy, config, world.model)
        assert world.env is not None
        penalty = config.planning_penalty(self.real_steps)
        return planning(world.env, config, agent, world.precision, penalty)

    def _exported_policy(self) -> dict[str, Any]:
        """The contents of policy.pt. It has the model too where acting needs that."""
        world, agent, plans = self.world, self.agent, self.config.plan.enabled
        exported = export_policy(agent.policy if agent else None, world.spaces, self.config)
        exported |= {"task": self.task_facts, "precision": world.precision}
        exported |= {"discount": world.discount, "real_steps": self.real_steps}
        if world.env is not None and (plans or world.env.model.has_own_state()):
            exported["env"] = world.env.state_dict()
        return exported | ({"agent": agent.state_dict()} if agent and plans else {})

    def _evaluate(self) -> Row:
        with self.world.stopwatch.phase("eval"):
            played = list(episodes(self._policy(), self.eval_task, self.config))
        self.eval_steps += sum(episode.steps for episode in played)
        metrics = summary(played)
        if metrics["eval/return"] >= self.best_return:
            self.best_return = metrics["eval/return"]
            self.best = copy.deepcopy(self._exported_policy())
        return metrics

    def _called_back(self, row: Row) -> Row:
        with seeded_globals(self.config.seed, f"callbacks {len(self.lines)}"):
            answers = [self._answer(callback, row) for callback in self.callbacks]
        asked_to_stop = any(answer is not None and bool(answer) for answer in answers)
        self.stopped = asked_to_stop and not self.finished
        return {str(name): _number(name, value) for name, value in row.items()} | self._totals()

    def _answer(self, callback: Callback, row: Row) -> object:
        try:
            return callback(self, row)
        except Exception as error:
            if type(error).__name__ != "TrialPruned":  # Optuna's way of asking to stop
                raise
            self.pruned = error
            return True

    def state_dict(self) -> dict[str, Any]:
        """Holds the log too, so that a resumed run has every row exactly once."""
        return {
            "real_steps": self.real_steps,
            "stopped": self.stopped,
            "policy": self._exported_policy(),
            "best": self.best,
            "world": self.world.state_dict(),
            "heads": [head.state_dict() for head in self.heads],
            "leader": self.scheduler.leader,
            "scheduler": self.scheduler.state_dict(),
            "callbacks": self._stateful_callbacks().state_dict(),
            "log": "".join(self.lines),
            "totals": (self.eval_steps, self.cpu_seconds, self.wall_seconds),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        try:
            self._load_parts(state)
        except NotBuilt:  # a part builds its networks on first use: let it, then overwrite them
            self.world.real_buffer.load_state_dict(state["world"]["real_buffer"]["parts"][0])
            self._use_parts()
            self._load_parts(state)
        self._stateful_callbacks().load_state_dict(state["callbacks"])
        self.lines, self.stopped = state["log"].splitlines(keepends=True), state["stopped"]
        self.eval_steps, self.cpu_seconds, self.wall_seconds = state["totals"]
        returns = (json.loads(line).get("eval/return") for line in self.lines)
        self.best_return = max((each for each in returns if each is not None), default=-math.inf)
        self.best = state["best"]

    def _load_parts(self, state: dict[str, Any]) -> None:
        self.world.load_state_dict(state["world"])
        self.scheduler.load_state_dict(state["scheduler"])
        for head, saved in zip(self.heads, state["heads"], strict=True):
            head.load_state_dict(saved)
            if head.agent is not None:
                head.agent.discount = self.world.discount

    def _use_parts(self) -> None:
        world, buffer = self.world, self.world.real_buffer
        slots = buffer.newest_slots(self.config.real.steps)
        if world.model is not None:
            world.model.fit(buffer.data.select(slots), buffer)
        for learner in filter(None, (head.learner for head in self.heads)):
            learner.update(world.states(slots), world.replay(), 0.0)

    def _stateful_callbacks(self) -> "_Callbacks":
        return _Callbacks([each for each in self.callbacks if hasattr(each, "state_dict")])

    def close(self) -> None:
        for head in self.heads:
            head.real.task.close()
        self.eval_task.close()


class _Callbacks(Stateful):
    checkpoint_keys = ("callbacks",)

    def __init__(self, callbacks: list[Callback]) -> None:
        self.callbacks = callbacks

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        saved = state.get("callbacks", {}).get("items", {})
        if saved and len(saved) != len(self.callbacks):
            raise InputError(
                f"The run has saved the state of {len(saved)} of its callbacks, and "
                f"{len(self.callbacks)} with a state_dict are given now. Give the same again, as "
                "callbacks= in Python."
            )
        if saved:
            super().load_state_dict(state)


def _number(name: str, value: Any) -> float:
    try:
        return value if type(value) is int else float(value)
    except (TypeError, ValueError, RuntimeError):
        raise RunError(f"A callback set {name} to {value!r}, which is not one number.") from None
