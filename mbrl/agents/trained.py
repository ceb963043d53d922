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
    """

    def __init__(self, policy: Policy) -> None:
        self._spaces, self._actor = policy.spaces, make_actor(policy, None)
        self.reset()

    def reset(self) -> None:
        self._memory: Array | None = None
        self._step = 0

    def __call__(self, observation: Array | Mapping[str, Any]) -> Any:
        spaces = self._spaces
        flat = spaces.flatten(observation, self._step)
        if len(flat) != spaces.observation_size or not np.isfinite(flat).all():
            raise InputError(
                f"The policy takes one observation of {spaces.observation_size - spaces.timed} "
                f"finite numbers, and was given {len(flat) - spaces.timed}: {observation}"
            )
        act = self._actor(flat, self._memory)
        self._memory, self._step = act.memory, self._step + 1
        return spaces.for_env(act.task_action)


def export_policy(policy: Policy, config: Config) -> dict[str, Any]:
    """Plain data and tensors, from which `import_policy` rebuilds it without any user code."""
    kinds = {policy_class: kind for kind, policy_class in _KINDS.items()}
    if type(policy) not in kinds:
        names = ", ".join(policy_class.__name__ for policy_class in kinds)
        raise InputError(
            f"A {type(policy).__name__} cannot be saved, since policy.pt must load without your "
            f"code. Give the agent one of: {names}."
        )
    return {
        "kind": kinds[type(policy)],
        "spaces": dataclasses.asdict(policy.spaces),
        "settings": {"agent": policy.settings.model_dump(), "options": config.options.model_dump()},
        "weights": {name: weight.cpu() for name, weight in policy.state_dict().items()},
    }


def import_policy(saved: Mapping[str, Any]) -> TrainedPolicy:
    config = Config.model_validate(saved["settings"])
    policy = _KINDS[saved["kind"]](Spaces(**saved["spaces"]), config, torch.Generator())
    policy.load_state_dict(saved["weights"])
    return TrainedPolicy(policy)
