"""Who takes a round's real steps."""

from mbrl.agents import Agent
from mbrl.agents.actors import blind_actor, make_actor, observing, uniform_actor
from mbrl.agents.exploration import exploring_actor
from mbrl.agents.numpy_actor import Actor
from mbrl.agents.planner import Planner
from mbrl.control.real import RealSource
from mbrl.control.world import World


def real_actor(world: World, agent: Agent | None, source: RealSource, hold: float) -> Actor:
    config, env, random = world.config, world.env, source.random
    is_random = config.real.random_warmup and agent and agent.reward_scaler.count == 0
    if agent is None:
        actor = blind_actor(world.spaces, random)
    elif is_random:  # it has seen no row yet
        actor = uniform_actor(agent.policy, random)
    else:
        actor = make_actor(agent.policy, random, hold)
    if env is not None and env.is_fitted and not is_random:
        if agent and config.real.explore:
            actor = exploring_actor(actor, agent, env, config.real.explore, random)
        if config.plan.enabled:
            seed, noisy = int(random.integers(2**63)), actor if agent else None
            actor = Planner(env, config, agent, seed, noisy, world.precision)
    return observing(actor, world.model, world.present_state(source.stream))
