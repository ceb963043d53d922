"""A run's policy, model, data and task, as every command and loader reads them."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

from mbrl.agents import Policy
from mbrl.agents.trained import TrainedPolicy, greedy, import_policy, planning
from mbrl.config.files import flatten, from_toml
from mbrl.config.references import FROM_PYTHON, Given
from mbrl.config.resolve import changed, validate
from mbrl.control.assembly import make_learner, make_model
from mbrl.data.episodes import RealBuffer
from mbrl.data.packing import unpack
from mbrl.data.seeds import seeded_globals
from mbrl.data.state import NotBuilt
from mbrl.dynamics import CyberEnv
from mbrl.dynamics.trained import TrainedModel
from mbrl.dynamics.trial import fit_invented_rows
from mbrl.errors import InputError
from mbrl.nets.precision import has_bfloat16
from mbrl.runs.checkpoint import load, read_checkpoint
from mbrl.runs.folder import Run
from mbrl.runs.setup import given_again
from mbrl.tasks import Spaces
from mbrl.tasks.source import TaskSource, transition_function
from mbrl.tasks.spaces import Array
from mbrl.tasks.task import Task
from mbrl.tasks.termination import TransitionFunction, rule_function, rule_name
from mbrl.tasks.transitions import to_arrays

log = logging.getLogger("mbrl")


class SavedRun:
    """Reads a run folder, or a policy.pt alone. `objects` are by their settings' keys.

    Unless `imports`, no other code of the user's is run.
    """

    def __init__(
        self, path: Run | Path, objects: Mapping[str, Any] | None = None, imports: bool = True
    ) -> None:
        self.run, self.imports, self.is_file = Run(path), imports, Path(path).is_file()
        if not self.is_file:
            config = self.run.config
        elif "config" in self.exported:
            config = validate(flatten(from_toml(self.exported["config"])))
        else:  # format 1
            config = validate(flatten(self.exported["settings"]))
        self.config = changed(config, given_again(config, objects or {}) | {"device": "cpu"})

    @cached_property
    def checkpoint(self) -> dict[str, Any]:
        found = read_checkpoint(self.run)
        if found is None:
            raise InputError(f"{self.run.path} has no policy yet, nor a model or data.")
        return found[0]

    @cached_property
    def exported(self) -> dict[str, Any]:
        """What policy.pt holds; for an unfinished run, its latest checkpoint's copy."""
        run = self.run
        file = run.path if self.is_file else run.policy_file
        if not self.is_file and not (run.is_finished and file.exists()):
            steps = self.checkpoint["real_steps"]
            log.warning("Using the policy in the checkpoint of %s, at %d steps.", run.path, steps)
            return dict(self.checkpoint["policy"])
        contents = load(file)
        if contents is None or "policy" not in contents:
            raise InputError(f"{file} is damaged, or is not a policy. It was not loaded.")
        return dict(contents["policy"])

    @cached_property
    def spaces(self) -> Spaces:
        has_policy = self.is_file or "exported" in vars(self)
        return Spaces(**(self.exported if has_policy else self.checkpoint["policy"])["spaces"])

    def policy(self) -> Policy:
        return import_policy(self.exported, self.config, self._usable(self.config.agent.policy))

    def trained_policy(self, plan: bool = False) -> TrainedPolicy:
        """Plans if the run did, or with `plan`."""
        config, held = self.config, self.exported.get("planner")
        if not (plan or held):
            return greedy(self.policy(), config)
        env, agent = self.cyber_env(held), None
        if config.has_agent:
            self._require("learner.kind", "learner")
            self._require("agent.policy", "policy")
            facts = held["task"] if held else self._task_facts
            bounded = config.for_time_limit(facts["time_limit"])
            with seeded_globals(config.seed, "building"):
                agent = make_learner(self.spaces, bounded, torch.Generator()).agent
            agent.load_state_dict(held["agent"] if held else self.agent_state)
            end = config.moment(config.clock_steps)
            final = bounded.discount_at(end, agent.reward_steadiness)
            agent.discount = held["discount"] if held else final
        is_halved = held and held["precision"] == "bfloat16" and has_bfloat16(torch.device("cpu"))
        return planning(env, self.spaces, config, agent, "bfloat16" if is_halved else "float32")

    def task(self, **extra: Any) -> Task:
        return TaskSource(self.config.task).make(self.config.seed, **extra)

    @cached_property
    def real_buffer(self) -> RealBuffer:
        buffer = RealBuffer(self.config.real.capacity)
        buffer.load_state_dict(self.checkpoint["controller"]["real_buffer"]["parts"][0])
        if not len(buffer):
            raise InputError(f"{self.run.path} has no real data yet, and so no fitted model.")
        return buffer

    def transitions(self) -> dict[str, Array]:
        return to_arrays(*self.real_buffer.by_episode(), self.spaces)

    @property
    def env_state(self) -> Any:
        return self.checkpoint["controller"]["env"]["parts"][0]

    @property
    def agent_state(self) -> Any:
        leader = self.checkpoint["schedule"].get("leader", {"data": 0})["data"]
        return self._heads[leader]["learner"]["parts"][0]["agent"]["parts"][0]

    def cyber_env(self, held: Mapping[str, Any] | None = None) -> CyberEnv:
        """From the checkpoint, or from what a planner's policy.pt holds."""
        config = self.config
        if not config.model.enabled:
            raise InputError(f"{self.run.path} is a run of {config.method}, which has no model.")
        self._require("model.kind", "model")
        rule = (held["task"] if held else self._task_facts)["termination_rule"]
        is_given = config.task.termination not in ("", "learned")
        spaces = replace(self.spaces, known_termination=bool(rule) or is_given)
        reward = self._function("reward", "it predicts its learned reward")
        termination = self._function("termination", "no step terminates") if is_given else None
        model = make_model(spaces, config, torch.device("cpu"))
        env = CyberEnv(model, reward, termination or rule_function(rule), spaces.timed)
        load_cyber_env(env, held["env"] if held else self.env_state)
        if not (held or env.is_fitted):
            raise InputError(f"{self.run.path} has no fitted model yet.")
        return env

    def trained_model(self) -> TrainedModel:
        env, sources = self.cyber_env(), (head["source"]["parts"][0] for head in self._heads)
        starts = torch.cat([unpack(source["initial_states"]["data"]) for source in sources])
        limit = self._task_facts["time_limit"] or self._seen_time_limit()
        decisions = -(-limit // self.config.task.action_repeat)
        return TrainedModel(env, self.spaces, starts.numpy(), decisions)

    @property
    def _heads(self) -> Any:
        [trainer] = self.checkpoint["controller"]["trainer"]["parts"]
        return trainer.get("heads", {"parts": [trainer]})["parts"]

    def _require(self, key: str, argument: str) -> None:
        reference = attrgetter(key)(self.config)
        if ":" in reference and not self._usable(reference):
            raise InputError(
                f"The {argument} of {self.run.path} is a {reference.removeprefix(FROM_PYTHON)}: "
                f"pass that class as {argument}=."
            )

    @cached_property
    def _task_facts(self) -> dict[str, Any]:
        if "task" in self.checkpoint:
            return dict(self.checkpoint["task"])
        # Format 1 did not record them. A learned termination shows as one more output.
        task, model = self.config.task, self.config.model
        name, env = task.id.rpartition(":")[2], self.env_state
        [weights] = env["model"]["parts"][0]["fitter"]["parts"][0]["ensemble"]["parts"]
        targets = (self.spaces.observation_size + 1) * (1 + model.probabilistic)
        is_known = weights[f"net.bias{len(model.hidden)}"].shape[-1] == targets
        spec = None if task.id.startswith(FROM_PYTHON) else gym.registry.get(name)
        return {
            "termination_rule": rule_name(name, task.args) if is_known else None,
            "time_limit": task.args.get("max_episode_steps", spec and spec.max_episode_steps),
        }

    def _seen_time_limit(self) -> int:
        """For a task that states none: how long its evaluations last, if it never terminates."""
        if self.real_buffer.data.terminated.any():
            return self.config.eval.max_steps
        return round(max(row.get("eval/episode_length") or 1 for row in self.run.metrics))

    def _usable(self, reference: str) -> str | None:
        return reference if isinstance(reference, Given) or self.imports else None

    def _function(self, role: str, without: str) -> TransitionFunction | None:
        reference = getattr(self.config.task, role)
        is_lost = reference.startswith(FROM_PYTHON) and not isinstance(reference, Given)
        if reference and (is_lost or not self._usable(reference)):
            log.warning(
                "The run was given the %s function %s. Without %s= in Python, %s.",
                *(role, reference.removeprefix(FROM_PYTHON), role, without),
            )
            return None
        return transition_function(reference, role, self.spaces)


def load_cyber_env(env: CyberEnv, state: Mapping[str, Any]) -> None:
    try:
        env.load_state_dict(state)
    except NotBuilt:  # the model builds its networks in its first fit
        with seeded_globals(0, "building"):
            fit_invented_rows(env.model)
        env.load_state_dict(state)
