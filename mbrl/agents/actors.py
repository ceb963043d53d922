"""Acting on one observation at a time, on the CPU, from a copy of a policy."""

import copy

import numpy as np
import torch
from torch import Generator, Tensor

from mbrl.agents.numpy_actor import Act, Actor, NumpyActor, Random
from mbrl.agents.policy import Policy
from mbrl.dynamics import Dynamics
from mbrl.tasks.spaces import Array, Spaces


def make_actor(policy: Policy, random: Random | None, hold: float = 0.0) -> Actor:
    """Samples with `random`; without it, takes the most likely action.

    With the chance `hold`, a step keeps the last one's noise, which explores further. That step is
    no independent sample of the policy.
    """
    if NumpyActor.can_serve(policy):
        return NumpyActor(policy, random, hold)
    policy, seed = copy.deepcopy(policy).cpu().requires_grad_(False), -1

    def act(observation: Array, memory: Array | None) -> Act:
        nonlocal seed
        generator, is_held = None, False
        if random is not None:
            is_held = seed >= 0 and random.random() < hold
            seed = seed if is_held else int(random.integers(2**63))
            generator = Generator().manual_seed(seed)
        last = None if memory is None else torch.from_numpy(memory)[None]
        decision = policy.decide(torch.from_numpy(observation)[None], last, generator)
        action, task_action, log_prob, memory = (part.numpy()[0] for part in decision)
        return Act(action, task_action, float(log_prob), memory, not is_held)

    return act


def blind_actor(spaces: Spaces, random: Random | None) -> Actor:
    """Uniformly random actions, or else the middle one."""
    size, continuous, memory = spaces.action_size, len(spaces.low), np.empty(0, np.float32)

    def act(observation: Array, _: Array | None) -> Act:
        shares = random.random(size, np.float32) if random else np.full(size, 0.5, np.float32)
        task_action = spaces.from_shares(shares)
        action = np.concatenate([2 * shares[:continuous] - 1, task_action[continuous:]])
        return Act(action, task_action, 0.0, memory, on_policy=False)

    return act


def uniform_actor(policy: Policy, random: Random) -> Actor:
    """Uniformly random actions for a warm-up, as the policy would have sampled them."""
    blind, ordinary = blind_actor(policy.spaces, random), make_actor(policy, random)

    def act(observation: Array, memory: Array | None) -> Act:
        drawn = blind(observation, memory)
        action = policy.unsquash(torch.from_numpy(drawn.action)).numpy()
        return drawn._replace(action=action, memory=ordinary(observation, memory).memory)

    return act


def observing(actor: Actor, model: Dynamics | None, state: Tensor | None = None) -> Actor:
    """Shows the actor the model's state. `state` is the first step's, in an episode under way."""
    if model is None or not model.has_own_state():
        return actor
    action: Tensor | None = None

    def act(observation: Array, memory: Array | None) -> Act:
        nonlocal state, action
        if memory is None:
            state = action = None
        if state is None or action is not None:
            seen = torch.from_numpy(observation)[None].to(model.device)
            with torch.no_grad():
                state = model.observe(state, action, seen)
        taken = actor(state[0].cpu().numpy(), memory)
        action = torch.from_numpy(taken.task_action)[None].to(model.device)
        return taken

    return act
