"""Builds the parts that the settings name, and refuses those that cannot work together."""

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from mbrl.agents import Agent
from mbrl.agents.actors import blind_actor, make_actor, uniform_actor
from mbrl.agents.exploration import exploring_actor
from mbrl.agents.numpy_actor import Actor, Random
from mbrl.agents.planner import Planner
from mbrl.config import Config, annealed
from mbrl.config.parts import find_class
from mbrl.config.references import import_object
from mbrl.control.collector import Collector
from mbrl.control.population import Population
from mbrl.control.real import RealSource
from mbrl.control.trainer import Trainer
from mbrl.control.watchers import Watcher, check_fresh_rows, track_value_gradient
from mbrl.data.seeds import derive_seed, make_generator, seeded_globals
from mbrl.dynamics import CyberEnv, Dynamics
from mbrl.dynamics.trial import is_differentiable
from mbrl.errors import InputError
from mbrl.learners import Learner, ValueGradient, find_learner
from mbrl.nets.precision import current_precision
from mbrl.tasks import Spaces
from mbrl.tasks.source import TaskSource

log = logging.getLogger("mbrl")


class Parts(NamedTuple):
    device: torch.device
    spaces: Spaces
    env: CyberEnv | None
    trainer: Collector | Population
    before_training: list[Watcher]
    after_training: list[Watcher]


def assemble(config: Config, source: TaskSource | None = None, heads: int = 1) -> Parts:
    source, device = source or TaskSource(config.task), choose_device(config.device)
    seeds = [derive_seed(config.seed, f"head {index}") for index in range(heads)]
    with seeded_globals(config.seed, "building"):
        tasks = [source.make(derive_seed(seed, "task")) for seed in seeds]
        spaces, env, has_gradient = tasks[0].spaces, None, False
        config = config.for_time_limit(tasks[0].time_limit)
        if config.model.enabled:
            termination = source.termination_function(tasks[0])
            spaces = replace(spaces, known_termination=termination is not None)
            build = partial(make_model, spaces, config, device)
            has_gradient = is_differentiable(build) and not spaces.discrete
            reward, limit = source.reward_function(tasks[0]), config.cyber.max_disagreement
            env = CyberEnv(build(), reward, termination, spaces.timed, limit)
        _check_needs(config, spaces, env, has_gradient)

        if not config.has_agent:
            real = RealSource(tasks[0], derive_seed(seeds[0], "actions"))
            collector = Collector(config, real, partial(_real_actor, config, spaces, None, env))
            return Parts(device, spaces, env, collector, [check_fresh_rows], [])

        trainers = []
        for seed, task in zip(seeds, tasks, strict=True):
            learner = make_learner(spaces, config, make_generator(seed, "learner", device))
            value_gradient = None
            if env is not None and has_gradient:
                generator = make_generator(seed, "value gradient", device)
                value_gradient = ValueGradient(learner.agent, env, config, generator)
            real = RealSource(task, derive_seed(seed, "actions"))
            actor = partial(_real_actor, config, spaces, learner.agent, env)
            trainers.append(Trainer(config, seed, real, actor, learner, env, value_gradient))
    trainer = trainers[0] if heads == 1 else Population(trainers)
    trackers: list[Watcher] = [track_value_gradient] if has_gradient else []
    return Parts(device, spaces, env, trainer, [check_fresh_rows], trackers)


def make_model(spaces: Spaces, config: Config, device: torch.device) -> Dynamics:
    kind = find_class("model.kind", config.model.kind, Dynamics)
    with seeded_globals(config.seed, "model"):
        model: Dynamics = kind(spaces, config, make_generator(config.seed, "model", device))
    return model.to(device)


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


def _real_actor(
    config: Config,
    spaces: Spaces,
    agent: Agent | None,
    env: CyberEnv | None,
    random: Random,
    progress: float,
) -> Actor:
    if agent is None:
        actor = blind_actor(spaces, random)
    elif config.real.random_warmup and agent.reward_scaler.count == 0:  # it has seen no row yet
        return uniform_actor(agent.policy, random)
    else:
        actor = make_actor(agent.policy, random, annealed(config.real.noise_correlation, progress))
    if env is None or not env.is_fitted:
        return actor
    if agent and config.real.explore:
        actor = exploring_actor(actor, agent, env, config.real.explore, random)
    if config.plan.enabled:
        seed, noisy = int(random.integers(2**63)), actor if agent else None
        actor = Planner(env, spaces, config, agent, seed, noisy, current_precision())
    return actor


def _check_needs(config: Config, spaces: Spaces, env: CyberEnv | None, has_gradient: bool) -> None:
    gradient_users = {
        f"The value gradient of {config.method}": config.vg.updates > 0,
        "real.explore": config.real.explore > 0,
    }
    learner = {
        f"The {config.learner.kind} learner": find_learner(config.learner.kind).continuous_only
    }
    for user in (name for name, used in (learner | gradient_users).items() if used):
        if spaces.discrete:
            raise InputError(
                f"{user} needs continuous actions, and this task's are discrete. "
                "Try dyna-ppo, dyna-trpo or dyna-a2c."
            )
    if env is None:
        return
    name = type(env.model).__name__
    if not has_gradient and not spaces.discrete:
        for user in (name for name, used in gradient_users.items() if used):
            raise InputError(
                f"{user} needs a gradient, and {name}.step is not differentiable in the action. "
                "Write it in torch, or use dyna-ppo."
            )
        if config.has_agent:
            log.warning("%s.step is not differentiable, so value gradients are not tracked.", name)
    if not env.model.has_members:
        if config.cyber.max_disagreement:
            raise InputError(f"cyber.max_disagreement needs members, and {name} has none.")
        if config.offline.rounds and config.offline.penalty:
            raise InputError(f"offline.penalty needs members, and {name} has none: set it to 0.")
        log.warning("%s has no members, so their disagreement is not measured.", name)
