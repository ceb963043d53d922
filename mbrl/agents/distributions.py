"""Action distributions over [rows, actions], without `torch.distributions`' cost per call."""

import math
from typing import NamedTuple, Self

import torch
from torch import Generator, Tensor

HALF_LOG_TAU = 0.5 * math.log(math.tau)


class CorrelatedNoise(Generator):
    """Makes a Gaussian's noise resemble its last. Each draw is still standard normal."""

    correlation = 0.0
    last: Tensor | None = None

    def follow(self, noise: Tensor) -> Tensor:
        if self.last is not None:
            noise = self.correlation * self.last + (1 - self.correlation**2) ** 0.5 * noise
        self.last = noise
        return noise


class Gaussian(NamedTuple):
    mean: Tensor
    log_std: Tensor  # [rows, actions], or [actions] where all rows share it

    def sample(self, generator: Generator) -> Tensor:
        """Reparameterised, so gradients pass through it."""
        noise = torch.randn(self.mean.shape, generator=generator, device=self.mean.device)
        if type(generator) is CorrelatedNoise:
            noise = generator.follow(noise)
        return torch.addcmul(self.mean, self.log_std.exp(), noise)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        score = (action - self.mean) / self.log_std.exp()
        return -torch.addcmul(self.log_std + HALF_LOG_TAU, score, score, value=0.5).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + HALF_LOG_TAU)).sum(-1).expand(self.mean.shape[:-1])

    def kl(self, other: Self) -> Tensor:
        """KL(self ‖ other)."""
        log_ratio = self.log_std - other.log_std
        shift = (self.mean - other.mean) / other.log_std.exp()
        return (0.5 * (torch.expm1(2 * log_ratio) + shift * shift) - log_ratio).sum(-1)


class Categorical(NamedTuple):
    """Its actions are one-hot."""

    log_probs: Tensor

    def sample(self, generator: Generator) -> Tensor:
        uniform = torch.rand(self.log_probs.shape, generator=generator, device=generator.device)
        return self._one_hot(self.log_probs.detach() - (-uniform.log()).log())  # Gumbel's maximum

    def mode(self) -> Tensor:
        return self._one_hot(self.log_probs.detach())

    def log_prob(self, action: Tensor) -> Tensor:
        return (self.log_probs * action).sum(-1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl(self, other: Self) -> Tensor:
        """KL(self ‖ other)."""
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)

    @staticmethod
    def _one_hot(scores: Tensor) -> Tensor:
        return torch.zeros_like(scores).scatter_(-1, scores.argmax(-1, keepdim=True), 1.0)


Distribution = Gaussian | Categorical


def mean_kl(old: Distribution, new: Distribution) -> Tensor:
    return old.kl(new).mean()  # type: ignore[arg-type]  # one policy gives one kind


def frozen(distribution: Distribution) -> Distribution:
    """A copy that later steps of an optimiser leave as it is."""
    return type(distribution)(*(part.detach().clone() for part in distribution))


def overshoot(distribution: Distribution) -> Tensor | float:
    """How far the mean lies beyond ±1, squared. Clipping makes all samples alike out there."""
    if not isinstance(distribution, Gaussian):
        return 0.0
    beyond = (distribution.mean.abs() - 1).relu()
    return (beyond * beyond).sum(-1)


def log_tanh_slope(action: Tensor) -> Tensor:
    """log(1 − tanh²) summed over actions: what tanh squashing adds to the entropy."""
    return 2 * (math.log(2) - action - torch.nn.functional.softplus(-2 * action)).sum(-1)
