"""The shape of the noise around the ensemble's prediction.

A member predicts a centre μ and a scale σ for each dimension, and a sample is μ + σ·r. If r were
independent Gaussian noise, a gripped object would shake apart from the hand, and a jump with two
outcomes would land between them. So a small network turns Gaussian noise into r, and is fitted to
the real residuals (y − μ)/σ.
"""

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from mbrl.data import Stateful
from mbrl.nets import MLP, Soap
from mbrl.nets.mlp import Layers

HIDDEN, BATCH = (32, 32), 128
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.05
NOISE_GAIN = 8  # of the first weights on the noise: two outcomes need a steep step between them
MAX_SQUASHED = 7.0  # a residual of 550 scales
QUANTILES = 32  # over which the mean is taken


def gaussian_crps(error: Tensor, std: Tensor) -> Tensor:
    """The continuous ranked probability score of a Gaussian whose mean is off by `error`.

    It is E|Y − y| − E|Y − Y′|/2 for samples Y and Y′, and grows only linearly with the error. So a
    rare contact does not pull the prediction for an object at rest away from standing still.
    """
    score = error / std
    density = (-0.5 * score * score).exp()
    spread = std * (math.sqrt(2) * density - 1) / math.sqrt(math.pi)
    return error * (score / math.sqrt(2)).erf() + spread


def sample_score(first: Tensor, second: Tensor) -> Tensor:
    """A proper score of two samples' errors, [batch, size] each (Gneiting and Raftery, 2007).

    With absolute differences it is the CRPS, which judges each dimension alone. With Euclidean
    distances it is the energy score, which also judges how they vary together. This is their sum.
    """
    errors = torch.stack([first, second, first - second])
    euclidean = errors.norm(dim=-1).mean(1) / math.sqrt(errors.shape[-1])
    distances: Tensor = errors.abs().mean((1, 2)) + 2 * euclidean
    return distances[0] + distances[1] - distances[2]


class _Network(MLP):
    """Its last inputs are the noise, which the output layer reads too, to correlate it."""

    @staticmethod
    def layer_shapes(sizes: Sequence[int]) -> list[tuple[int, int]]:
        *hidden, (width, outputs) = MLP.layer_shapes(sizes)
        return [*hidden, (width + outputs, outputs)]

    def features(self, layers: Layers, values: Tensor, dropout: Generator | None) -> Tensor:
        noise = values[..., -self.layers[-1][1].shape[-1] :]
        return torch.cat([super().features(layers, values, dropout), noise], -1)


class NoiseShape(Stateful):
    """Until it is fitted, the noise is Gaussian.

    It works on asinh(r), where a rare residual of a hundred scales is no larger than 5.3.
    """

    checkpoint_keys = ("net", "optimizer")

    def __init__(self, inputs: int, size: int, generator: Generator) -> None:
        self.device = generator.device
        self.net = _Network([inputs + size, *HIDDEN, size], "tanh", generator, output_gain=0)
        self.net.layers[0][0].data[inputs:] *= NOISE_GAIN / math.sqrt(size)
        self.optimizer = Soap(self.net.requires_grad_(False).parameters())
        # Each dimension takes every quantile once, in an order of its own.
        order = torch.rand(QUANTILES, size, generator=Generator().manual_seed(0)).argsort(0)
        self.quantiles = torch.special.ndtri((order + 0.5) / QUANTILES).to(self.device)

    def sample(self, inputs: Tensor, normal: Tensor) -> Tensor:
        """r, [batch, size], from the scaled (state, action) and standard normal numbers."""
        return self._squashed(inputs, normal).clamp(-MAX_SQUASHED, MAX_SQUASHED).sinh()

    def mean(self, inputs: Tensor) -> Tensor:
        """Of r, which is not 0 where the noise is skewed."""
        samples = (self.sample(inputs, each.expand(len(inputs), -1)) for each in self.quantiles)
        return sum(samples, inputs.new_zeros(())) / QUANTILES

    def fit(self, inputs: Tensor, residuals: Tensor, updates: int, generator: Generator) -> Tensor:
        """Returns the last loss."""
        targets = residuals.asinh()
        drawn = torch.randint(
            len(inputs), (updates, BATCH), generator=generator, device=self.device
        )
        self.net.requires_grad_(True)
        for update, rows in enumerate(drawn.repeat(1, 2)):  # two samples for each transition
            normal = torch.randn(targets[rows].shape, generator=generator, device=self.device)
            loss = sample_score(*(self._squashed(inputs[rows], normal) - targets[rows]).chunk(2))
            self.optimizer.step(loss, LEARNING_RATE * (1 - 0.9 * update / updates), WEIGHT_DECAY)
        self.net.requires_grad_(False)
        return loss.detach()

    def _squashed(self, inputs: Tensor, normal: Tensor) -> Tensor:
        squashed = normal.asinh()
        return squashed + self.net.forward(torch.cat([inputs, squashed], -1))
