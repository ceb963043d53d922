"""Acting on one observation at a time, on the CPU, from a copy of a policy."""

import copy

import numpy as np
import torch

from mbrl.agents.distributions import CorrelatedNoise
from mbrl.agents.numpy_actor import Act, Actor, NumpyActor, Random
from mbrl.agents.policy import Policy
from mbrl.tasks.spaces import Array, Spaces


def make_actor(policy: Policy, random: Random | None, correlation: float = 0.0) -> Actor:
    """Samples with `random`; without it, takes the most likely action."""
    if NumpyActor.can_serve(policy):
        return NumpyActor(policy, random, correlation)
    policy = copy.deepcopy(policy).cpu().requires_grad_(False)
    generator = None
    if random is not None:
        generator = CorrelatedNoise()
        generator.manual_seed(int(random.integers(2**63)))
        generator.correlation = correlation

    def act(observation: Array, memory: Array | None) -> Act:
        last = None if memory is None else torch.from_numpy(memory)[None]
        decision = policy.decide(torch.from_numpy(observation)[None], last, generator)
        action, task_action, log_prob, memory = (part.numpy()[0] for part in decision)
        return Act(action, task_action, float(log_prob), memory)

    return act


def blind_actor(spaces: Spaces, random: Random | None) -> Actor:
    """For a planner without a model yet: uniformly random actions, or else the middle one."""
    size, memory = spaces.action_size, np.empty(0, np.float32)

    def act(observation: Array, _: Array | None) -> Act:
        share = random.random(size, np.float32) if random else np.full(size, 0.5, np.float32)
        if spaces.discrete:
            one_hot = np.eye(size, dtype=np.float32)[share.argmax()]
            return Act(one_hot, one_hot, 0.0, memory, on_policy=False)
        low, high = spaces.bounds
        return Act(2 * share - 1, low + share * (high - low), 0.0, memory, on_policy=False)

    return act


def uniform_actor(policy: Policy, random: Random) -> Actor:
    """Uniformly random actions, for a warm-up."""
    size, policy = policy.spaces.action_size, copy.deepcopy(policy).cpu()
    ordinary = make_actor(policy, random)

    def act(observation: Array, memory: Array | None) -> Act:
        if policy.spaces.discrete:
            action = np.eye(size, dtype=np.float32)[random.integers(size)]
        else:
            action = random.uniform(-0.999, 0.999, size).astype(np.float32)
            action = np.arctanh(action) if policy.settings.squash == "tanh" else action
        task_action = policy.to_task(torch.from_numpy(action)).numpy()
        return Act(action, task_action, 0.0, ordinary(observation, memory).memory, on_policy=False)

    return act
