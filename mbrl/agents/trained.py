"""A policy for use after training, and its saved form."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from mbrl.agents.actors import blind_actor, make_actor, observing
from mbrl.agents.agent import Agent
from mbrl.agents.numpy_actor import Actor
from mbrl.agents.options import ManagedPolicy, TerminatingPolicy
from mbrl.agents.planner import Planner, repeatable
from mbrl.agents.policy import DeterministicPolicy, Policy
from mbrl.config import Config
from mbrl.config.files import to_toml
from mbrl.config.references import FROM_PYTHON, import_subclass
from mbrl.data.seeds import derive_seed, seeded_globals
from mbrl.dynamics import CyberEnv, Dynamics
from mbrl.errors import InputError
from mbrl.tasks.spaces import Array, Spaces

_KINDS: dict[str, type[Policy]] = {
    "flat": Policy,
    "deterministic": DeterministicPolicy,
    "managed": ManagedPolicy,
    "terminating": TerminatingPolicy,
}


class TrainedPolicy:
    """`policy(observation)` is the most likely or the planned action, in the task's own units.

    Call `reset()` at each episode's start: options, plans, a model's state and the time feature
    depend on the past. Hold each action for `action_repeat` steps of the task.
    """

    def __init__(self, spaces: Spaces, actor: Actor, action_repeat: int = 1) -> None:
        self._spaces, self._actor, self.action_repeat = spaces, actor, action_repeat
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


def greedy(policy: Policy, config: Config, model: Dynamics | None = None) -> TrainedPolicy:
    actor = observing(make_actor(policy, None), model)
    return TrainedPolicy((model or policy).spaces, actor, config.task.action_repeat)


def planning(
    env: CyberEnv, config: Config, agent: Agent | None, precision: str, penalty: float
) -> TrainedPolicy:
    """Until the model is fitted, it is the agent's policy, or the middle action."""
    spaces = env.model.spaces
    if env.is_fitted:
        seed = derive_seed(config.seed, "planned evaluation")
        actor = repeatable(Planner(env, config, agent, seed, None, precision, penalty))
    elif agent is not None:
        return greedy(agent.policy, config, env.model)
    else:
        return TrainedPolicy(spaces, blind_actor(spaces, None), config.task.action_repeat)
    return TrainedPolicy(spaces, observing(actor, env.model), config.task.action_repeat)


def export_policy(policy: Policy | None, spaces: Spaces, config: Config) -> dict[str, Any]:
    """Plain data and tensors. Only a policy class of the user's is not in them."""
    described = {"spaces": dataclasses.asdict(spaces), "config": to_toml(config)}
    if policy is None:
        return described | {"kind": "none", "weights": {}}
    kinds = {policy_class: kind for kind, policy_class in _KINDS.items()}
    if type(policy) not in kinds and not config.agent.policy:
        raise InputError(
            f"The learner built a {type(policy).__name__}, which could not be loaded again. "
            "Name that class in agent.policy, and build it with the learner's make_policy."
        )
    return described | {
        "kind": kinds.get(type(policy), "own"),
        "weights": {name: weight.cpu() for name, weight in policy.state_dict().items()},
    }


def import_policy(
    saved: Mapping[str, Any], spaces: Spaces, config: Config, own: str | None = None
) -> Policy:
    """`own` is a reference to the class of a user's policy."""
    name = config.agent.policy.removeprefix(FROM_PYTHON)
    if saved["kind"] == "own" and not own:
        raise InputError(f"This policy is a {name}: pass that class as policy=.")
    kind = import_subclass(own, Policy) if own else _KINDS[saved["kind"]]
    with seeded_globals(config.seed, "building"):
        policy: Policy = kind(spaces, config, torch.Generator())
    try:
        policy.load_state_dict(saved["weights"])
    except RuntimeError as error:
        raise InputError(f"The saved weights do not fit {kind.__name__}: {error}") from error
    return policy
