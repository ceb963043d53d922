"""Acting on one observation at a time, on the CPU, from a copy of a policy."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from mbrl.agents.distributions import HALF_LOG_TAU
from mbrl.agents.policy import MAX_LOG_STD, MIN_LOG_STD, DeterministicPolicy, Policy
from mbrl.data.scaler import MAX_SCALED
from mbrl.tasks.spaces import Array

Random = np.random.Generator


class Act(NamedTuple):
    """One row of a `Decision`."""

    action: Array
    task_action: Array
    log_prob: float
    memory: Array
    on_policy: bool = True


Actor = Callable[[Array, Array | None], Act]  # (observation, the last step's memory or None)

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "hardswish": lambda x: x * np.minimum(np.maximum(x + 3, 0), 6) / 6,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * (0.5 + 0.5 * np.tanh(0.5 * x)),
    "tanh": np.tanh,
}


def make_actor(policy: Policy, random: Random | None, correlation: float = 0.0) -> Actor:
    """Samples with `random`; without it, takes the most likely action."""
    if type(policy) in (Policy, DeterministicPolicy):
        return NumpyActor(policy, random, correlation)
    return torch_actor(policy, random)


def torch_actor(policy: Policy, random: Random | None) -> Actor:
    """Serves any policy, through its own `decide`."""
    policy = copy.deepcopy(policy).cpu().requires_grad_(False)
    generator = torch.Generator().manual_seed(int(random.integers(2**63))) if random else None

    def act(observation: Array, memory: Array | None) -> Act:
        last = None if memory is None else torch.from_numpy(memory)[None]
        decision = policy.decide(torch.from_numpy(observation)[None], last, generator)
        action, task_action, log_prob, memory = (part.numpy()[0] for part in decision)
        return Act(action, task_action, float(log_prob), memory)

    return act


class NumpyActor:
    """`Policy.decide` for one row, where NumPy's cost per operation is a fraction of torch's.

    Its Gaussian noise can be correlated from step to step; each step's is still standard normal.
    """

    def __init__(self, policy: Policy, random: Random | None, correlation: float) -> None:
        def array(tensor: torch.Tensor) -> Array:
            return tensor.detach().cpu().numpy().copy()

        self.random, self.settings, self.discrete = random, policy.settings, policy.spaces.discrete
        self.bounded_mean, self.activate = policy.bounded_mean, _ACTIVATIONS[policy.net.activation]
        self.mean, self.std = array(policy.scaler.mean), array(policy.scaler.std)
        self.layers = [(array(weight), array(bias[0])) for weight, bias in policy.net.layers]
        self.centre, self.reach = array(policy.centre), array(policy.reach)
        self.log_std = array(policy.log_std)
        self.spread = _spread(self.log_std)
        self.correlation, self.innovation = correlation, (1 - correlation**2) ** 0.5
        self.noise: Array | None = None
        self.no_memory = np.empty(0, np.float32)

    def __call__(self, observation: Array, memory: Array | None) -> Act:
        values = (observation - self.mean) / self.std
        values = np.minimum(np.maximum(values, -MAX_SCALED), MAX_SCALED)
        for weight, bias in self.layers[:-1]:
            values = self.activate(values.dot(weight) + bias)
        weight, bias = self.layers[-1]
        outputs = values.dot(weight) + bias
        return self._categorical(outputs) if self.discrete else self._gaussian(outputs)

    def _gaussian(self, outputs: Array) -> Act:
        action, (std, log_prob) = np.tanh(outputs) if self.bounded_mean else outputs, self.spread
        if self.settings.state_std:
            action, offset = outputs.reshape(2, -1)
            log_std = np.minimum(np.maximum(self.log_std + offset, MIN_LOG_STD), MAX_LOG_STD)
            std, log_prob = _spread(log_std)
        if self.random is not None:
            noise = self.random.standard_normal(len(action), np.float32)
            if self.correlation and self.noise is not None:
                noise = self.correlation * self.noise + self.innovation * noise
            self.noise = noise
            action, log_prob = action + std * noise, log_prob - 0.5 * float(noise.dot(noise))
        if self.settings.squash == "tanh":
            squashed = np.tanh(action)
        else:
            squashed = np.minimum(np.maximum(action, -1), 1)
        return Act(action, self.centre + self.reach * squashed, log_prob, self.no_memory)

    def _categorical(self, logits: Array) -> Act:
        scores = logits if self.random is None else logits + self.random.gumbel(size=len(logits))
        chosen, action = scores.argmax(), np.zeros_like(logits)
        action[chosen] = 1
        return Act(action, action, logits[chosen] - np.logaddexp.reduce(logits), self.no_memory)


def _spread(log_std: Array) -> tuple[Array, float]:
    """The standard deviation, and the log-density at the mean."""
    return np.exp(log_std), -float(log_std.sum()) - HALF_LOG_TAU * len(log_std)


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
