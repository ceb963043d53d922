"""A shortcut for acting with the plain policy, several times quicker than its `decide`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from mbrl.agents.distributions import HALF_LOG_TAU
from mbrl.agents.policy import MAX_LOG_STD, MIN_LOG_STD, Policy
from mbrl.data.scaler import MAX_SCALED, Scaler
from mbrl.nets import MLP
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


def _normalized(values: Array) -> Array:
    centred: Array = values - values.sum() / len(values)
    centred /= (float(centred.dot(centred)) / len(values) + 1e-5) ** 0.5  # torch's epsilon
    return centred


class NumpyActor:
    """`Policy.decide` for one row, where NumPy's cost per operation is a fraction of torch's."""

    @staticmethod
    def can_serve(policy: Policy) -> bool:
        is_of_one_kind = bool(policy.continuous) + len(policy.choices) == 1
        is_mlp = type(policy.net) is MLP
        return policy.acts_plainly and is_of_one_kind and is_mlp and type(policy.scaler) is Scaler

    def __init__(self, policy: Policy, random: Random | None, hold: float) -> None:
        def array(tensor: torch.Tensor) -> Array:
            return tensor.detach().cpu().numpy().copy()

        assert isinstance(policy.net, MLP)
        self.random, self.settings, self.discrete = random, policy.settings, policy.spaces.discrete
        self.bounded_mean, self.activate = policy.bounded_mean, _ACTIVATIONS[policy.net.activation]
        self.mean, self.std = array(policy.scaler.mean), array(policy.scaler.std)
        self.layers = [(array(weight), array(bias[0])) for weight, bias in policy.net.layers]
        self.centre, self.reach = array(policy.centre), array(policy.reach)
        self.log_std, self.overreach = array(policy.log_std), policy.overreach
        self.spread = _spread(self.log_std)
        self.normalize = policy.net.normalize
        self.hold, self.is_held = hold, False
        self.noise: Array | None = None
        self.no_memory = np.empty(0, np.float32)

    def __call__(self, observation: Array, memory: Array | None) -> Act:
        values = (observation - self.mean) / self.std
        values = np.minimum(np.maximum(values, -MAX_SCALED), MAX_SCALED)
        for weight, bias in self.layers[:-1]:
            values = values.dot(weight) + bias
            values = self.activate(_normalized(values) if self.normalize else values)
        weight, bias = self.layers[-1]
        outputs = values.dot(weight) + bias
        if self.random is not None:
            self._draw(self.random)
        return self._categorical(outputs) if self.discrete else self._gaussian(outputs)

    def _draw(self, random: Random) -> None:
        self.is_held = self.noise is not None and self.hold > 0 and random.random() < self.hold
        if not self.is_held and self.discrete:
            self.noise = random.gumbel(size=len(self.log_std))
        elif not self.is_held:
            self.noise = random.standard_normal(len(self.log_std), np.float32)

    def _gaussian(self, outputs: Array) -> Act:
        action, (std, log_prob) = np.tanh(outputs) if self.bounded_mean else outputs, self.spread
        if self.settings.state_std:
            action, offset = outputs.reshape(2, -1)
            log_std = np.minimum(np.maximum(self.log_std + offset, MIN_LOG_STD), MAX_LOG_STD)
            std, log_prob = _spread(log_std)
        if (noise := self.noise) is not None:
            action, log_prob = action + std * noise, log_prob - 0.5 * float(noise.dot(noise))
        is_tanh = self.settings.squash == "tanh"
        squashed = (1 + self.overreach) * np.tanh(action) if is_tanh else action
        task_action = self.centre + self.reach * np.minimum(np.maximum(squashed, -1), 1)
        return Act(action, task_action, log_prob, self.no_memory, not self.is_held)

    def _categorical(self, logits: Array) -> Act:
        scores = logits if self.noise is None else logits + self.noise
        chosen, action = scores.argmax(), np.zeros_like(logits)
        action[chosen] = 1
        log_prob = logits[chosen] - np.logaddexp.reduce(logits)
        return Act(action, action, log_prob, self.no_memory, not self.is_held)


def _spread(log_std: Array) -> tuple[Array, float]:
    """The standard deviation, and the log-density at the mean."""
    return np.exp(log_std), -float(log_std.sum()) - HALF_LOG_TAU * len(log_std)
