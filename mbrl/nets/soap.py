"""One-sided SOAP (Vyas et al., 2024): Adam in the eigenbasis of each layer's input side."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mbrl.data.state import Stateful
from mbrl.nets.optimizer import Shared

MEAN_RATE, SQUARE_RATE, COVARIANCE_DECAY = 0.1, 0.01, 0.95
COVARIANCE_EVERY, BASIS_EVERY = 4, 40  # steps; both drift slowly, and cost more than a step


class Soap(Stateful):
    """For weights of shape [members, inputs, outputs].

    A layer's inputs are strongly correlated, which Adam's scaling of single weights cannot undo.
    """

    def __init__(self, weights: Iterable[Tensor], weight_decay: float = 0.0) -> None:
        self.weights, self.weight_decay, self.steps = Shared(weights), weight_decay, 0
        self.device = self.weights[0].device
        self.means = [torch.zeros_like(weight) for weight in self.weights]  # in the basis
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.bases = [torch.ones_like(weight[..., 0]).diag_embed() for weight in self.weights]
        self.covariances = [torch.zeros_like(basis) for basis in self.bases]

    def step(self, loss: Tensor, learning_rate: float) -> None:
        gradients = torch.autograd.grad(loss, self.weights)
        count = self.steps + 1
        debias = (1 - (1 - SQUARE_RATE) ** count) ** 0.5 / (1 - (1 - MEAN_RATE) ** count)
        for index, (weight, gradient) in enumerate(zip(self.weights, gradients, strict=True)):
            if self.steps % COVARIANCE_EVERY == 0:
                self.covariances[index].baddbmm_(gradient, gradient.mT, beta=COVARIANCE_DECAY)
            if self.steps % BASIS_EVERY == 0 or self.steps in (4, 8, 16):
                self._turn(index)
            basis, mean, square = self.bases[index], self.means[index], self.squares[index]
            turned = basis.mT @ gradient
            mean.lerp_(turned, MEAN_RATE)
            square.lerp_(turned.square_(), SQUARE_RATE)
            weight.detach().baddbmm_(
                basis,
                mean / square.sqrt().add_(1e-10),
                beta=1 - learning_rate * self.weight_decay,
                alpha=-learning_rate * debias,
            )
        self.steps = count

    def _turn(self, index: int) -> None:
        """One step of power iteration for the basis, which the moments follow."""
        old = self.bases[index]
        self.bases[index] = torch.linalg.qr(self.covariances[index] @ old).Q.contiguous()
        change = self.bases[index].mT @ old
        self.means[index] = change @ self.means[index]
        self.squares[index] = change.square() @ self.squares[index]
