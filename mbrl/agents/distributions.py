"""Action distributions over [rows, actions], without `torch.distributions`' cost per call."""

import math
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple, Self, cast

import torch
from torch import Generator, Tensor

HALF_LOG_TAU = 0.5 * math.log(math.tau)


Noise = Generator | Tensor  # or what it would draw: a standard normal for each entry of the action


def _normal(noise: Noise, like: Tensor) -> Tensor:
    if isinstance(noise, Tensor):
        return noise
    return torch.randn(like.shape, generator=noise, device=like.device)


def by_choice(
    function: Callable[[Tensor], Tensor], values: Tensor, choices: tuple[int, ...]
) -> Tensor:
    """Applies a function of the last dimension to each choice's own options."""
    if len(choices) <= 1:
        return function(values)
    runs = [(len(list(alike)), options) for options, alike in groupby(choices)]
    parts = zip(values.split_with_sizes([math.prod(run) for run in runs], -1), runs, strict=True)
    return torch.cat([function(part.unflatten(-1, run)).flatten(-2) for part, run in parts], -1)


def highest(scores: Tensor) -> Tensor:
    """One-hot."""
    return torch.zeros_like(scores).scatter_(-1, scores.argmax(-1, keepdim=True), 1.0)


class Gaussian(NamedTuple):
    mean: Tensor
    log_std: Tensor  # [rows, actions], or [actions] where all rows share it

    def sample(self, generator: Noise) -> Tensor:
        """Reparameterised, so gradients pass through it."""
        return self.mean + self.log_std.exp() * _normal(generator, self.mean)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        return self.log_prob_of((action - self.mean) / self.log_std.exp())

    def log_prob_of(self, noise: Tensor) -> Tensor:
        """Of the action that lies so many deviations from the mean."""
        return -HALF_LOG_TAU * noise.shape[-1] - torch.add(
            self.log_std, noise * noise, alpha=0.5
        ).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + HALF_LOG_TAU)).sum(-1).expand(self.mean.shape[:-1])

    def kl(self, other: Self) -> Tensor:
        """KL(self ‖ other)."""
        log_ratio = self.log_std - other.log_std
        shift = (self.mean - other.mean) / other.log_std.exp()
        return (0.5 * (torch.expm1(2 * log_ratio) + shift * shift) - log_ratio).sum(-1)


class Categorical(NamedTuple):
    """Independent choices side by side, each one-hot."""

    log_probs: Tensor
    choices: tuple[int, ...] = ()  # the number of options of each, where there are several

    def sample(self, generator: Noise) -> Tensor:
        gumbel = -(-torch.special.log_ndtr(_normal(generator, self.log_probs))).log()
        return by_choice(highest, self.log_probs.detach() + gumbel, self.choices)

    def mode(self) -> Tensor:
        return by_choice(highest, self.log_probs.detach(), self.choices)

    def log_prob(self, action: Tensor) -> Tensor:
        return (self.log_probs * action).sum(-1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl(self, other: Self) -> Tensor:
        """KL(self ‖ other)."""
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)


class Mixed(NamedTuple):
    """Continuous entries, and then choices."""

    gaussian: Gaussian
    categorical: Categorical

    def split(self, values: Tensor) -> tuple[Tensor, ...]:
        return values.tensor_split([self.gaussian.mean.shape[-1]], -1)

    def sample(self, generator: Noise) -> Tensor:
        first, second = self.split(generator) if isinstance(generator, Tensor) else [generator] * 2
        return torch.cat([self.gaussian.sample(first), self.categorical.sample(second)], -1)

    def mode(self) -> Tensor:
        return torch.cat([self.gaussian.mode(), self.categorical.mode()], -1)

    def log_prob(self, action: Tensor) -> Tensor:
        continuous, chosen = self.split(action)
        return self.gaussian.log_prob(continuous) + self.categorical.log_prob(chosen)

    def entropy(self) -> Tensor:
        return self.gaussian.entropy() + self.categorical.entropy()

    def kl(self, other: Self) -> Tensor:
        return self.gaussian.kl(other.gaussian) + self.categorical.kl(other.categorical)


Distribution = Gaussian | Categorical | Mixed


def parts(distribution: Distribution) -> tuple[Gaussian | None, Categorical | None]:
    if isinstance(distribution, Mixed):
        return distribution
    return (None, distribution) if isinstance(distribution, Categorical) else (distribution, None)


def mean_kl(old: Distribution, new: Distribution) -> Tensor:
    return old.kl(new).mean()  # type: ignore[arg-type]  # one policy gives one kind


def frozen(distribution: Distribution) -> Distribution:
    """A copy that later steps of an optimiser leave as it is."""

    def copied(part: Any) -> Any:
        if isinstance(part, Tensor):
            return part.detach().clone()
        return type(part)(*map(copied, part)) if hasattr(part, "_fields") else part

    return cast(Distribution, copied(distribution))


def overshoot(distribution: Distribution) -> Tensor | float:
    """How far the mean lies beyond ±1, squared. Clipping makes all samples alike out there."""
    if (gaussian := parts(distribution)[0]) is None:
        return 0.0
    beyond = (gaussian.mean.abs() - 1).relu()
    return (beyond * beyond).sum(-1)


def log_tanh_slope(action: Tensor) -> Tensor:
    """log(1 − tanh²) summed over actions: what tanh squashing adds to the entropy."""
    return 2 * (math.log(2) - action - torch.nn.functional.softplus(-2 * action)).sum(-1)
