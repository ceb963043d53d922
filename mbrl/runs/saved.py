"""A run's policy, model, data and task, as every command and loader reads them."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

from mbrl.agents import Policy
from mbrl.agents.trained import TrainedPolicy, import_policy
from mbrl.config.references import FROM_PYTHON, Given
from mbrl.config.resolve import changed
from mbrl.control.assembly import make_model
from mbrl.data.episodes import RealBuffer
from mbrl.data.packing import unpack
from mbrl.data.state import NotBuilt
from mbrl.dynamics import CyberEnv
from mbrl.dynamics.trained import TrainedModel
from mbrl.errors import InputError
from mbrl.runs.checkpoint import load, read_checkpoint
from mbrl.runs.folder import Run
from mbrl.runs.setup import given_again
from mbrl.tasks import Spaces
from mbrl.tasks.source import TaskSource, transition_function
from mbrl.tasks.task import Task
from mbrl.tasks.termination import TransitionFunction, rule_function, rule_name

log = logging.getLogger("mbrl")


class SavedRun:
    """`objects` are by their settings' keys. Unless `imports`, no other code of the user's runs."""

    def __init__(
        self, run: Run, objects: Mapping[str, Any] | None = None, imports: bool = True
    ) -> None:
        self.run, self.imports = run, imports
        self.config = changed(
            run.config, given_again(run.config, objects or {}) | {"device": "cpu"}
        )

    @cached_property
    def checkpoint(self) -> dict[str, Any]:
        found = read_checkpoint(self.run)
        if found is None:
            raise InputError(f"{self.run.path} has no policy yet, nor a model or data.")
        return found[0]

    @cached_property
    def spaces(self) -> Spaces:
        return Spaces(**self.checkpoint["policy"]["spaces"])

    def policy(self) -> Policy:
        """From policy.pt; for an unfinished run, from its latest checkpoint."""
        if self.run.is_finished and self.run.policy_file.exists():
            saved = read_policy_file(self.run.policy_file)
        else:
            saved, steps = self.checkpoint["policy"], self.checkpoint["real_steps"]
            log.warning(
                "Using the policy in the checkpoint of %s, at %d steps.", self.run.path, steps
            )
        return import_policy(saved, self._usable(self.config.agent.policy))

    def trained_policy(self) -> TrainedPolicy:
        return TrainedPolicy(self.policy(), self.config.task.action_repeat)

    def task(self, **extra: Any) -> Task:
        return TaskSource(self.config.task).make(self.config.seed, **extra)

    @cached_property
    def real_buffer(self) -> RealBuffer:
        buffer = RealBuffer(self.config.real.capacity)
        buffer.load_state_dict(self.checkpoint["controller"]["real_buffer"]["parts"][0])
        if not len(buffer):
            raise InputError(f"{self.run.path} has no real data yet, and so no fitted model.")
        return buffer

    def cyber_env(self) -> CyberEnv:
        config, path = self.config, self.run.path
        if not config.model.enabled:
            raise InputError(f"{path} is a run of {config.method}, which has no model.")
        if ":" in config.model.kind and not self._usable(config.model.kind):
            name = config.model.kind.removeprefix(FROM_PYTHON)
            raise InputError(f"The model of {path} is a {name}: pass that class as model=.")
        buffer, rule = self.real_buffer, self._task_facts["termination_rule"]
        is_given = config.task.termination not in ("", "learned")
        spaces = replace(self.spaces, known_termination=bool(rule) or is_given)
        reward = self._function("reward", "it predicts its learned reward")
        termination = self._function("termination", "no step terminates") if is_given else None
        model = make_model(spaces, config, torch.device("cpu"))
        env = CyberEnv(model, reward, termination or rule_function(rule), spaces.timed)
        [state] = self.checkpoint["controller"]["env"]["parts"]
        try:
            env.load_state_dict(state)
        except NotBuilt:  # it builds its networks in its first fit
            with torch.enable_grad():
                model.fit(buffer.newest(config.real.steps), buffer)
            env.load_state_dict(state)
        return env

    def trained_model(self) -> TrainedModel:
        env, task = self.cyber_env(), self.config.task
        [trainer] = self.checkpoint["controller"]["trainer"]["parts"]
        heads = trainer.get("heads", {"parts": [trainer]})["parts"]
        starts = [unpack(head["source"]["parts"][0]["initial_states"]["data"]) for head in heads]
        limit = self._task_facts["time_limit"] or self._seen_time_limit()
        decisions = -(-limit // task.action_repeat)
        return TrainedModel(env, self.spaces, torch.cat(starts).numpy(), decisions)

    @cached_property
    def _task_facts(self) -> dict[str, Any]:
        if "task" in self.checkpoint:
            return dict(self.checkpoint["task"])
        # Format 1 did not record them. A learned termination shows as one more output.
        task, model = self.config.task, self.config.model
        name, [env] = task.id.rpartition(":")[2], self.checkpoint["controller"]["env"]["parts"]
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


def read_policy_file(path: Path) -> dict[str, Any]:
    contents = load(path)
    if contents is None or "policy" not in contents:
        raise InputError(f"{path} is damaged, or is not a policy. It was not loaded.")
    return dict(contents["policy"])
