"""A policy for use after training, and its saved form."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mbrl.agents.actors import blind_actor, make_actor, observing
from mbrl.agents.agent import Agent
from mbrl.agents.numpy_actor import Actor
from mbrl.agents.options import ManagedPolicy, TerminatingPolicy
from mbrl.agents.planner import Planner
from mbrl.agents.policy import DeterministicPolicy, Policy
from mbrl.config import Config
from mbrl.config.files import to_toml
from mbrl.config.references import FROM_PYTHON, import_subclass
from mbrl.config.task_presets import dropped_entries
from mbrl.data.seeds import derive_seed, seeded_globals
from mbrl.dynamics import CyberEnv, Dynamics
from mbrl.errors import InputError
from mbrl.process_state import plain_float32
from mbrl.tasks.history import as_seen
from mbrl.tasks.observations import read_observations
from mbrl.tasks.spaces import Array, Spaces

_KINDS: dict[str, type[Policy]] = {
    "flat": Policy,
    "deterministic": DeterministicPolicy,
    "managed": ManagedPolicy,
    "terminating": TerminatingPolicy,
}


@dataclasses.dataclass
class _Row:
    """One row of a batch, and the past of its episode."""

    actor: Actor
    memory: Array | None = None
    steps: int = 0
    last: tuple[Array, ...] = ()  # what it saw and did


class TrainedPolicy:
    """`policy(observation)` is the most likely or the planned action, in the task's own form.

    A batch of observations gives a batch of actions, and each row keeps its own past. Call
    `reset()` at each episode's start, or `reset(mask)` for some rows: options, plans, a history, a
    model's state and the time feature depend on that past. Hold each action for `action_repeat`
    steps of the task.
    """

    def __init__(self, spaces: Spaces, make_actor: Callable[[], Actor], config: Config) -> None:
        self._spaces = replace(spaces, dropped=dropped_entries(config.task.id, config.task.args))
        self._make_actor, self.action_repeat = make_actor, config.task.action_repeat
        self.reset()

    def check_fits(self, task: Spaces) -> None:
        if difference := self._spaces.difference(task):
            raise InputError(f"The policy was trained on another task: {difference}.")

    def reset(self, mask: Any = None) -> None:
        """Forgets the past of every row, or of those for which the boolean `mask` is true."""
        if mask is None:
            self._rows: list[_Row] = []
            return
        mask = np.atleast_1d(mask)
        if mask.dtype != bool or mask.ndim > 1 or len(self._rows) not in (0, len(mask)):
            raise InputError(
                f"reset takes one boolean for each of the {len(self._rows)} rows of the last "
                f"batch, not {mask.dtype} of shape {list(mask.shape)}."
            )
        rows = zip(self._rows, mask, strict=False)
        self._rows = [_Row(self._make_actor()) if is_over else row for row, is_over in rows]

    @plain_float32()
    def __call__(self, observation: Any) -> Any:
        given = read_observations(self._spaces, observation)
        actions = self.act(given.rows)
        return self._spaces.for_env(actions[0] if given.is_single else actions)

    def act(self, observations: Array) -> Array:
        """Flat actions for flat observations, without any check."""
        if len(observations) != len(self._rows):
            self._rows = [_Row(self._make_actor()) for _ in observations]
        spaces, actions = self._spaces, []
        for row, observation in zip(self._rows, observations, strict=True):
            seen = as_seen(spaces, observation[: spaces.observed_size], row.steps, *row.last)
            taken = row.actor(seen, row.memory)
            row.memory, row.steps, row.last = taken.memory, row.steps + 1, (seen, taken.task_action)
            actions.append(taken.task_action)
        return np.array(actions)


def greedy(policy: Policy, config: Config, model: Dynamics | None = None) -> TrainedPolicy:
    actor = make_actor(policy, None)
    return TrainedPolicy((model or policy).spaces, lambda: observing(actor, model), config)


def planning(
    env: CyberEnv, config: Config, agent: Agent | None, precision: str, penalty: float
) -> TrainedPolicy:
    """Until the model is fitted, it is the agent's policy, or the middle action."""
    spaces, seed = env.model.spaces, derive_seed(config.seed, "planned evaluation")

    def planner() -> Actor:
        return observing(Planner(env, config, agent, seed, None, precision, penalty), env.model)

    if env.is_fitted:
        return TrainedPolicy(spaces, planner, config)
    if agent is not None:
        return greedy(agent.policy, config, env.model)
    return TrainedPolicy(spaces, lambda: blind_actor(spaces, None), config)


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
