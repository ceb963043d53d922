"""When Gymnasium's tasks terminate, as functions of (state, action, next state)."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor

from mbrl.tasks.control_suite import never_terminates
from mbrl.tasks.meta_world import MetaWorldTask

TransitionFunction = Callable[[Tensor, Tensor, Tensor], Tensor]
_Rule = Callable[[Tensor], Tensor]  # of the next state, [rows, size] → [rows]
NEVER = "never"


def _outside(values: Tensor, low: float, high: float) -> Tensor:
    return (values <= low) | (values >= high)


def _never(state: Tensor) -> Tensor:
    return torch.zeros(len(state), dtype=torch.bool, device=state.device)


def _double_pendulum(state: Tensor) -> Tensor:
    lower, upper = torch.atan2(state[:, 1], state[:, 3]), torch.atan2(state[:, 2], state[:, 4])
    return 0.6 * lower.cos() + 0.6 * (lower + upper).cos() <= 1


# Hopper also ends at a speed of 100, which its observation, clipped at 10, cannot show.
_RULES: dict[str, _Rule] = {
    "InvertedPendulum-v5": lambda state: state[:, 1].abs() > 0.2,
    "InvertedDoublePendulum-v5": _double_pendulum,
    "Hopper-v5": lambda state: (state[:, 0] <= 0.7) | (state[:, 1].abs() >= 0.2),
    "Walker2d-v5": lambda state: _outside(state[:, 0], 0.8, 2) | (state[:, 1].abs() >= 1),
    "Ant-v5": lambda state: _outside(state[:, 0], 0.2, 1),
    "Humanoid-v5": lambda state: _outside(state[:, 0], 1, 2),
    "HumanoidStandup-v5": _never,
    "HalfCheetah-v5": _never,
    "Swimmer-v5": _never,
    "Reacher-v5": _never,
    "Pusher-v5": _never,
    "Pendulum-v1": _never,
    "MountainCarContinuous-v0": lambda state: (state[:, 0] >= 0.45) & (state[:, 1] >= 0),
    "CartPole-v1": lambda state: (state[:, 0].abs() > 2.4) | (state[:, 2].abs() > math.pi / 15),
}
_HARMLESS = {
    *("max_episode_steps", "render_mode", "frame_skip", "reset_noise_scale", "g"),
    *("healthy_reward", "contact_force_range", "contact_cost_range", "sutton_barto_reward"),
}


def _is_harmless(argument: str) -> bool:
    """Whether it leaves the rule and the observation's leading entries as they are."""
    return argument in _HARMLESS or argument.endswith("_weight") or argument.startswith("include_")


def rule_name(task: str, args: Mapping[str, Any]) -> str | None:
    """Which rule one of Gymnasium's own tasks follows with these arguments, if any."""
    args = dict(args)
    terminates = args.pop("terminate_when_unhealthy", True)
    if task not in _RULES or (terminates and not all(map(_is_harmless, args))):
        return None
    return task if terminates else NEVER


def rule_of(env: gym.Env[Any, Any]) -> str | None:
    """The task's rule, where neither its arguments nor a wrapper can have made it false."""
    spec = env.spec
    if spec is None or spec.additional_wrappers:
        return None
    if never_terminates(env.unwrapped) or isinstance(env.unwrapped, MetaWorldTask):
        return NEVER
    is_gymnasiums = type(env.unwrapped).__module__.startswith("gymnasium.envs.")
    return rule_name(spec.id, spec.kwargs) if is_gymnasiums else None


def rule_function(name: str | None) -> TransitionFunction | None:
    if name is None:
        return None
    if not can_terminate(name):
        return never_ends
    rule = _RULES[name]
    return lambda state, action, next_state: rule(next_state)


def never_ends(state: Tensor, action: Tensor, next_state: Tensor) -> Tensor:
    """The one rule that needs no observation."""
    return _never(next_state)


def can_terminate(name: str | None) -> bool:
    return name != NEVER and _RULES.get(name or "") is not _never
