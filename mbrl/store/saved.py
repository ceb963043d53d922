"""A run's policy, model, data and task, as every command and loader reads them."""

import logging
from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import torch

from mbrl.agents import Policy
from mbrl.agents.trained import TrainedPolicy, greedy, import_policy, planning
from mbrl.config.files import flatten, from_toml
from mbrl.config.references import FROM_PYTHON, Given
from mbrl.config.resolve import changed, given_again, validate
from mbrl.config.task_presets import dropped_entries
from mbrl.config.trust import Withheld, trusted_only, without_code
from mbrl.control.assembly import make_learner, make_model
from mbrl.data.episodes import RealBuffer
from mbrl.data.packing import unpack
from mbrl.data.seeds import seeded_globals
from mbrl.data.state import NotBuilt
from mbrl.dynamics import CyberEnv, Dynamics
from mbrl.dynamics.states import make_buffer
from mbrl.dynamics.trained import TrainedModel
from mbrl.dynamics.trial import fit_invented_rows
from mbrl.errors import InputError
from mbrl.nets.precision import has_bfloat16
from mbrl.store.checkpoint import load, read_checkpoint
from mbrl.store.folder import Run
from mbrl.store.frames import with_frames
from mbrl.store.migration.settings import completed
from mbrl.tasks import Spaces
from mbrl.tasks.origin import Transitions, describe_origin
from mbrl.tasks.source import TaskSource, transition_function
from mbrl.tasks.task import Task
from mbrl.tasks.termination import TransitionFunction, rule_function
from mbrl.tasks.transitions import to_arrays

log = logging.getLogger("mbrl")
Imports = Literal["none", "known", "all"]


def imports_for(trust: bool) -> Imports:
    return "all" if trust else "known"


class SavedRun:
    """Reads a run folder, or a policy.pt alone. `objects` are by their settings' keys.

    `imports` says which of the code that it names may run: none, that which this user has given
    before, or all.
    """

    def __init__(
        self,
        path: Run | Path,
        objects: Mapping[str, Any] | None = None,
        imports: Imports = "none",
        best: bool = False,
    ) -> None:
        self.run, self.imports, self.is_file = Run(path), imports, Path(path).is_file()
        self.best = best
        if best and self.is_file:
            raise InputError(f"{path} is one policy. For the best one, give the run's folder.")
        config = (
            validate(completed(flatten(from_toml(self.exported["config"]))))
            if self.is_file
            else self.run.config
        )
        config = changed(config, given_again(config, objects or {}) | {"device": "cpu"})
        if imports != "all":
            config = (without_code if imports == "none" else trusted_only)(config, self.run.path)
        self.config = config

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
        if self.best and not (run.is_finished and (file := run.best_policy_file).exists()):
            return self._best_in_checkpoint()
        if not self.is_file and not (run.is_finished and file.exists()):
            steps = self.checkpoint["real_steps"]
            log.warning("Using the policy in the checkpoint of %s, at %d steps.", run.path, steps)
            return dict(self.checkpoint["policy"])
        contents = load(file)
        if contents is None:
            raise InputError(f"{file} is damaged, or is not a policy. It was not loaded.")
        return dict(contents["policy"])

    def _best_in_checkpoint(self) -> dict[str, Any]:
        if self.checkpoint["best"] is None:
            raise InputError(f"{self.run.path} was written by a release that kept no best policy.")
        return dict(self.checkpoint["best"])

    @cached_property
    def state_model(self) -> Dynamics | None:
        """The model, where a policy needs it to work out its state."""
        return self._bare_env(self.exported["env"]).model if "env" in self.exported else None

    @cached_property
    def _described(self) -> dict[str, Any]:
        """What both files say of the task. A policy.pt that holds a model needs no other."""
        has_policy = self.is_file or "env" in vars(self).get("exported", ())
        return self.exported if has_policy else dict(self.checkpoint["policy"])

    @cached_property
    def spaces(self) -> Spaces:
        dropped = dropped_entries(self.config.task.id, self.config.task.args)
        return Spaces(**self._described["spaces"] | {"dropped": dropped})

    def policy(self, model: Dynamics | None = None) -> Policy:
        """It sees that model's state."""
        saved, own = self.exported, self._usable(self.config.agent.policy)
        spaces = model.agent_spaces if model else Spaces(**saved["spaces"])
        return import_policy(saved, spaces, self.config, own)

    def trained_policy(self, plan: bool = False) -> TrainedPolicy:
        """Plans if the run did, or with `plan`."""
        config, held = self.config, self.exported
        if not (plan or config.plan.enabled):
            return greedy(self.policy(self.state_model), config, self.state_model)
        if self.best and not config.plan.enabled:
            raise InputError("Only the final model and critic are kept, so the best cannot plan.")
        held = held if config.plan.enabled else self.checkpoint["policy"]
        self._require_functions("reward", "termination")
        env, agent = self.cyber_env(held.get("env")), None
        if config.has_agent:
            self._require("learner.kind", "learner")
            self._require("agent.policy", "policy")
            acting = changed(config, {"options.rewards": ""})  # which only training calls
            with seeded_globals(config.seed, "building"):
                agent = make_learner(env.model.agent_spaces, acting, torch.Generator()).agent
            agent.load_state_dict(held.get("agent") or self.agent_state)
            agent.discount = held["discount"]
        is_halved = held["precision"] == "bfloat16" and has_bfloat16(torch.device("cpu"))
        precision = "bfloat16" if is_halved else "float32"
        return planning(env, config, agent, precision, config.planning_penalty(held["real_steps"]))

    def task(self, **extra: Any) -> Task:
        return TaskSource(self.config.task).make(self.config.seed, **extra)

    @cached_property
    def real_buffer(self) -> RealBuffer:
        buffer = make_buffer(self.spaces, self.config.real.capacity)
        world = with_frames(self.run, self.checkpoint)["world"]
        buffer.load_state_dict(world["real_buffer"]["parts"][0])
        if not len(buffer):
            raise InputError(f"{self.run.path} has no real data yet, and so no fitted model.")
        return buffer

    def transitions(self) -> Transitions:
        arrays = Transitions(to_arrays(*self.real_buffer.by_episode(), self.spaces))
        made, repeat = self.run.info.get("made", {}), self.config.task.action_repeat
        if not made and ":" not in self.config.task.id:
            made = {"id": self.config.task.id}
        arrays.origin = describe_origin(made, self.spaces, repeat)
        return arrays

    @property
    def env_state(self) -> Any:
        return self.checkpoint["world"]["env"]["parts"][0]

    @property
    def agent_state(self) -> dict[str, Any]:
        """The leader's, with the policy that is evaluated."""
        head = self.checkpoint["heads"][self.checkpoint["leader"]]
        policy = {f"policy.{name}": w for name, w in self.checkpoint["policy"]["weights"].items()}
        return dict(head["learner"]["parts"][0]["agent"]["parts"][0]) | policy

    def cyber_env(self, held: Mapping[str, Any] | None = None) -> CyberEnv:
        """From the checkpoint, or from the state that a policy.pt holds."""
        if not self.config.model.enabled:
            raise InputError(
                f"{self.run.path} is a run of {self.config.method}, which has no model."
            )
        env = self._bare_env(held or self.env_state)
        if not (held or env.is_fitted):
            raise InputError(f"{self.run.path} has no fitted model yet.")
        env.reward = self._function("reward", "it predicts its learned reward")
        if ":" in self.config.task.termination:
            env.termination = self._function("termination", "no step terminates")
        else:
            env.termination = rule_function(self._task_facts["termination_rule"])
        return env

    def trained_model(self) -> TrainedModel:
        self._require_functions("termination")  # it has learned the reward, but not this
        env, starts = self.cyber_env(), self.checkpoint["world"]["initial_observations"]["data"]
        limit = self._task_facts["time_limit"] or self._seen_time_limit()
        decisions = -(-limit // self.config.task.action_repeat)
        return TrainedModel(env, self.spaces, unpack(starts).numpy(), decisions)

    def _bare_env(self, state: Mapping[str, Any]) -> CyberEnv:
        self._require("model.kind", "model")
        env = CyberEnv(make_model(self.spaces, self.config, torch.device("cpu")))
        load_cyber_env(env, state)
        return env

    def _require(self, key: str, argument: str) -> None:
        reference = attrgetter(key)(self.config)
        if ":" in reference and not self._usable(reference):
            raise InputError(
                f"The {argument} of {self.run.path} is a {reference.removeprefix(FROM_PYTHON)}: "
                f"pass that class as {argument}=."
            )

    @property
    def _task_facts(self) -> dict[str, Any]:
        return dict(self._described["task"])

    def _seen_time_limit(self) -> int:
        """For a task that states none: how long its evaluations last, if it never terminates."""
        if self.real_buffer.data.terminated.any():
            return self.config.eval.max_steps
        return round(max(row.get("eval/episode_length") or 1 for row in self.run.metrics))

    def _usable(self, reference: str) -> str | None:
        """None where the caller must pass the object. Untrusted code is refused when it is used."""
        return None if self.imports == "none" and isinstance(reference, Withheld) else reference

    def _missing(self, role: str) -> str | None:
        """Says so, where the run was given such a function and it is not at hand."""
        reference = getattr(self.config.task, role)
        is_lost = reference.startswith(FROM_PYTHON) and not isinstance(reference, Given)
        if ":" in reference and (is_lost or not self._usable(reference)):
            return f"The run was given the {role} function {reference.removeprefix(FROM_PYTHON)}."
        return None

    def _require_functions(self, *roles: str) -> None:
        for role in roles:
            if missing := self._missing(role):
                raise InputError(f"{missing} Pass it again as {role}= in Python.")

    def _function(self, role: str, without: str) -> TransitionFunction | None:
        if missing := self._missing(role):
            log.warning("%s Without %s= in Python, %s.", missing, role, without)
            return None
        return transition_function(getattr(self.config.task, role), role, self.spaces)


def load_cyber_env(env: CyberEnv, state: Mapping[str, Any]) -> None:
    try:
        env.load_state_dict(state)
    except NotBuilt:  # the model builds its networks in its first fit
        with seeded_globals(0, "building"):
            fit_invented_rows(env.model)
        env.load_state_dict(state)
