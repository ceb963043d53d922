"""Builds the parts that the settings name, and refuses those that cannot work together."""

import logging
from dataclasses import replace
from functools import partial

import torch

from mbrl.config import Config
from mbrl.config.derived import derived
from mbrl.config.methods import FOR_IMAGES
from mbrl.config.parts import find_class
from mbrl.config.references import import_object
from mbrl.control.controller import Controller
from mbrl.control.real import RealSource
from mbrl.control.world import World
from mbrl.data.seeds import derive_seed, make_generator, seeded_globals
from mbrl.dynamics import CyberEnv, Dynamics
from mbrl.dynamics.base import require_observations
from mbrl.dynamics.trial import is_differentiable
from mbrl.errors import InputError, NeedsState
from mbrl.learners import Learner, ValueGradient, find_learner
from mbrl.learners.entropy_bonus import EntropyBonus
from mbrl.learners.replay_critic import ReplayCritic
from mbrl.nets.compiling import require_compiler
from mbrl.tasks import Spaces
from mbrl.tasks.source import TaskSource
from mbrl.tasks.task import Task
from mbrl.tasks.termination import never_ends

log = logging.getLogger("mbrl")


def assemble(config: Config, source: TaskSource | None = None, heads: int = 1) -> list[Controller]:
    """One controller for each head, around one world."""
    device = choose_device(config.device)
    source = source or TaskSource(config.task, device)
    if config.compile:
        require_compiler()
    seeds = [derive_seed(config.seed, f"head {index}") for index in range(heads)]
    with seeded_globals(config.seed, "building"):
        tasks = [source.make(derive_seed(seed, "task")) for seed in seeds]
        spaces, env, has_gradient = tasks[0].spaces, None, False
        config = derived(config, spaces.sizes)
        if spaces.images and not (config.model.enabled and model_class(config).has_own_state()):
            is_matrix = len(spaces.images[0].shape) == 2 and not spaces.images[0].is_bytes
            raise NeedsState(
                f"The task shows an image of shape {spaces.images[0].shape}, which {config.method} "
                f"cannot read. Use {FOR_IMAGES}, or a model with a state of its own."
                + " If it is no image, give --task.matrix_as vector."
                * is_matrix
            )
        if config.model.enabled:
            env, has_gradient = make_env(config, source, tasks[0], device)
            spaces = env.model.spaces
        _check_needs(config, spaces, env, has_gradient)

        world, controllers = World(config, spaces, env, device, tasks[0].time_limit), []
        for stream, (seed, task) in enumerate(zip(seeds, tasks, strict=True)):
            learner = value_gradient = replay_critic = None
            if config.has_agent:
                seen = env.model.agent_spaces if env else spaces
                learner = make_learner(seen, config, make_generator(seed, "learner", device))
                _check_memory_is_trained(learner)
            if learner and env and has_gradient:
                generator = make_generator(seed, "value gradient", device)
                value_gradient = ValueGradient(learner.agent, env, config, generator)
            if learner and config.may_replay:
                agent, generator = learner.agent, make_generator(seed, "replay", device)
                bonus = value_gradient.bonus if value_gradient else EntropyBonus(agent, config.vg)
                replay_critic = ReplayCritic(agent, bonus, config, generator)
            real = RealSource(task, derive_seed(seed, "actions"), stream, config.eval.max_steps)
            controllers.append(
                Controller(world, seed, real, learner, value_gradient, replay_critic)
            )
    return controllers


def make_env(
    config: Config, source: TaskSource, task: Task, device: torch.device
) -> tuple[CyberEnv, bool]:
    """And whether a value gradient can be taken in it."""
    reward, termination = source.reward_function(task), source.termination_function(task)
    if (
        not model_class(config).shows_observations()
        and termination is not never_ends
        and source.rule(task)
    ):
        termination = None  # a built-in rule reads observations, so the model must do without
    spaces = replace(task.spaces, known_termination=termination is not None)
    build = partial(make_model, spaces, config, device)
    has_gradient = is_differentiable(build) or spaces.discrete
    env = CyberEnv(build(), reward, termination)
    if env.reads_observations:
        require_observations(env.model, "A given reward or termination function")
    return env, has_gradient


def model_class(config: Config) -> type[Dynamics]:
    kind: type[Dynamics] = find_class("model.kind", config.model.kind, Dynamics)
    return kind


def make_model(spaces: Spaces, config: Config, device: torch.device) -> Dynamics:
    kind, config = model_class(config), derived(config, spaces.sizes)
    with seeded_globals(config.seed, "model"):
        return kind(spaces, config, make_generator(config.seed, "model", device)).to(device)


def choose_device(name: str) -> torch.device:
    if name != "cpu" and torch.cuda.is_available():
        torch.cuda.init()  # from here on, `seeded_globals` seeds its generator too
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("The device is cuda, but PyTorch finds no GPU. Use cpu or auto.")
    return torch.device("cpu")


def make_learner(spaces: Spaces, config: Config, generator: torch.Generator) -> Learner:
    learner = find_learner(config.learner.kind)(spaces, config, generator)
    wanted = config.agent.policy
    if wanted and not isinstance(learner.agent.policy, import_object(wanted)):
        raise InputError(
            f"{type(learner).__name__} builds its own policy, and so would ignore {wanted}. "
            "Its make_agent must call make_policy."
        )
    return learner


def _check_memory_is_trained(learner: Learner) -> None:
    """The built-in updates take each row's memory as it was stored, which has no gradient."""
    policy, is_built_in = learner.agent.policy, learner.update.__module__.startswith("mbrl.")
    state = torch.zeros(2, policy.spaces.observation_size, device=learner.device)
    with torch.enable_grad():
        memory = policy.remember(state, policy.remember(state, None, None), None)
    if is_built_in and memory.requires_grad:
        raise InputError(
            f"{type(policy).__name__}.remember has weights, which {type(learner).__name__} would "
            "never train: it learns from single rows. Freeze them, or put the memory into a "
            "model's `observe`, which is fitted on sequences."
        )


def _check_needs(config: Config, spaces: Spaces, env: CyberEnv | None, has_gradient: bool) -> None:
    is_continuous_only = find_learner(config.learner.kind).continuous_only
    continuous_users = {
        f"The {config.learner.kind} learner": is_continuous_only,
        "real.explore": config.real.explore > 0,
    }
    for user in (name for name, used in continuous_users.items() if used and spaces.choices):
        raise InputError(
            f"{user} needs continuous actions, and this task has discrete ones. "
            "The default method takes them, and so do the on-policy learners."
        )
    if env is None:
        return
    name = type(env.model).__name__
    if not has_gradient:
        gradient_users = {
            f"The value gradient of {config.method}": config.vg.updates > 0,
            "real.explore": config.real.explore > 0,
        }
        for user in (name for name, used in gradient_users.items() if used):
            raise InputError(
                f"{user} needs a gradient, and {name}.step is not differentiable in the action. "
                "Write it in torch, or use dyna-ppo."
            )
        if config.has_agent:
            log.warning("%s.step is not differentiable, so value gradients are not tracked.", name)
    if not env.model.has_members:
        member_users = {
            "cyber.max_disagreement": config.cyber.max_disagreement,
            "cyber.disagreement_bonus": any(config.cyber.disagreement_bonus[:2]),
            "offline.penalty": config.offline.rounds and config.offline.penalty,
        }
        for user in (name for name, used in member_users.items() if used):
            raise InputError(f"{user} needs members, and {name} has none: set it to 0.")
        log.warning("%s has no members, so their disagreement is not measured.", name)
