"""A policy for use after training, and its saved form."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from mbrl.agents.actors import make_actor
from mbrl.agents.options import ManagedPolicy, TerminatingPolicy
from mbrl.agents.policy import DeterministicPolicy, Policy
from mbrl.config import Config
from mbrl.config.references import FROM_PYTHON, Given, import_subclass
from mbrl.data.seeds import seeded_globals
from mbrl.errors import InputError
from mbrl.tasks.spaces import Array, Spaces

_KINDS: dict[str, type[Policy]] = {
    "flat": Policy,
    "deterministic": DeterministicPolicy,
    "managed": ManagedPolicy,
    "terminating": TerminatingPolicy,
}


class TrainedPolicy:
    """`policy(observation)` is the most likely action, in the task's own units.

    Call `reset()` at each episode's start: options and the time feature depend on the past.
    Hold each action for `action_repeat` steps of the task.
    """

    def __init__(self, policy: Policy, action_repeat: int = 1) -> None:
        self.action_repeat = action_repeat
        self._spaces, self._actor = policy.spaces, make_actor(policy, None)
        self.reset()

    def check_fits(self, task: Spaces) -> None:
        if difference := self._spaces.difference(task):
            raise InputError(f"The policy was trained on another task: {difference}.")

    def reset(self) -> None:
        self._memory: Array | None = None
        self._step = 0

    def __call__(self, observation: Array | Mapping[str, Any]) -> Any:
        spaces = self._spaces
        flat = spaces.flatten(observation, self._step)
        if len(flat) != spaces.observation_size or not np.isfinite(flat).all():
            raise InputError(
                f"The policy takes one observation of {spaces.observed_size} "
                f"finite numbers, and was given {len(flat) - spaces.timed}: {observation}"
            )
        act = self._actor(flat, self._memory)
        self._memory, self._step = act.memory, self._step + 1
        return spaces.for_env(act.task_action)


def export_policy(policy: Policy, config: Config) -> dict[str, Any]:
    """Plain data and tensors. Only a policy class of the user's is not in them."""
    kinds = {policy_class: kind for kind, policy_class in _KINDS.items()}
    if type(policy) not in kinds and not config.agent.policy:
        raise InputError(
            f"The learner built a {type(policy).__name__}, which could not be loaded again. "
            "Name that class in agent.policy, and build it with the learner's make_policy."
        )
    return {
        "kind": kinds.get(type(policy), "own"),
        "spaces": dataclasses.asdict(policy.spaces),
        "settings": config.model_dump(mode="json"),
        "weights": {name: weight.cpu() for name, weight in policy.state_dict().items()},
    }


def import_policy(saved: Mapping[str, Any], own: type | str | None = None) -> Policy:
    """`own` is the class of a user's policy, or a reference to it."""
    config = Config.model_validate(saved["settings"])
    name = config.agent.policy.removeprefix(FROM_PYTHON)
    if saved["kind"] == "own" and not own:
        raise InputError(f"This policy is a {name}: pass that class as policy=.")
    reference = Given(own) if isinstance(own, type) else own
    kind = import_subclass(reference, Policy) if reference else _KINDS[saved["kind"]]
    with seeded_globals(config.seed, "building"):
        policy: Policy = kind(Spaces(**saved["spaces"]), config, torch.Generator())
    try:
        policy.load_state_dict(saved["weights"])
    except RuntimeError as error:
        raise InputError(f"The saved weights do not fit {kind.__name__}: {error}") from error
    return policy
