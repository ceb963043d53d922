"""Adam and SOAP, with gradient clipping."""

import math
from collections.abc import Iterable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from mbrl.data.state import Stateful
from mbrl.nets.precision import operand


def gradients(value: Tensor, parameters: Sequence[Tensor], keep_graph: bool = False) -> Tensor:
    """The gradient as one vector. It is 0 for what nothing moves, such as a sparse reward."""
    if not value.requires_grad:
        return value.new_zeros(sum(parameter.numel() for parameter in parameters))
    parts = torch.autograd.grad(value, parameters, retain_graph=keep_graph, materialize_grads=True)
    return torch.cat([part.reshape(-1) for part in parts])


class Adam(Stateful):
    """It differentiates a loss for its own parameters only, then clips and steps at once.

    A step with a non-finite gradient changes nothing. Nothing here waits for the device.
    `torch.optim.Adam` would cost more per call than a small network's whole backward pass.
    """

    square_decay = 0.999
    checkpoint_keys: ClassVar[tuple[str, ...]] = ("means", "squares", "steps")
    unsaved = ("parameters",)  # their module saves them

    def __init__(
        self, parameters: Iterable[Tensor], max_norm: float = math.inf, momentum: float = 0.9
    ) -> None:
        self.parameters, self.max_norm, self.momentum = list(parameters), max_norm, momentum
        self.device = self.parameters[0].device
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.steps = [torch.zeros((), device=self.device)]

    def step(self, loss: Tensor, learning_rate: float, weight_decay: float = 0.0) -> Tensor:
        """Descends the loss, and returns its gradient's norm before clipping."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        grads = [part.contiguous() for part in parts]
        with torch.no_grad():
            norm: Tensor = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads)))
            self._move(self.parameters, grads, norm, learning_rate)
            if weight_decay:  # decoupled, as in AdamW
                torch._foreach_mul_(
                    self.parameters, 1 - learning_rate * weight_decay * norm.isfinite()
                )
        return norm

    def _move(self, weights: list[Tensor], grads: list[Tensor], norm: Tensor, rate: float) -> None:
        skipped = (norm - norm).nan_to_num_(1)  # 0 where the norm is finite, else 1
        steps = self.steps[0].add_(norm.isfinite())
        torch._fused_adam_(
            *(weights, grads, self.means, self.squares, [], [steps] * len(weights)),
            grad_scale=(norm / self.max_norm).clamp_(min=1) if self.max_norm < math.inf else None,
            found_inf=skipped,
            lr=rate,
            weight_decay=0,
            beta1=self.momentum,
            beta2=self.square_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


class Soap(Adam):
    """One-sided SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's input side.

    A layer's inputs are strongly correlated, which Adam's scaling of single weights cannot undo.
    """

    square_decay, covariance_decay = 0.99, 0.95
    covariance_every, basis_every = 4, 40  # steps; both drift slowly, and cost more than a step
    checkpoint_keys = ("count", "bases", "covariances")

    def __init__(
        self, parameters: Iterable[Tensor], max_norm: float = math.inf, momentum: float = 0.9
    ) -> None:
        super().__init__(parameters, max_norm, momentum)
        self.count = 0
        self.bases = {
            index: torch.ones_like(weight[..., 0]).diag_embed()
            for index, weight in enumerate(self.parameters)
            if weight.dim() > 1 and weight.shape[-2] > 1
        }
        self.covariances = {index: torch.zeros_like(basis) for index, basis in self.bases.items()}

    def _move(self, weights: list[Tensor], grads: list[Tensor], norm: Tensor, rate: float) -> None:
        moves = list(weights)  # vectors move in place, and matrices by a step in their basis
        turns_now = self.count % self.basis_every == 0 or self.count in (4, 8, 16)
        bases = {}
        for index in self.bases:
            size = grads[index].numel() * grads[index].shape[-2]
            grad = operand(grads[index], size)
            if self.count % self.covariance_every == 0:
                unit = (grad / norm).nan_to_num_(0, 0, 0)
                self.covariances[index].mul_(self.covariance_decay).add_(unit @ unit.mT)
            if turns_now:
                self._turn(index)
            bases[index] = operand(self.bases[index], size)
            grads[index] = (bases[index].mT @ grad).float()
            moves[index] = torch.zeros_like(grads[index])
        super()._move(moves, grads, norm, rate)
        for index, basis in bases.items():
            weights[index].add_(basis @ moves[index].to(basis.dtype))
        self.count += 1

    def _turn(self, index: int) -> None:
        """One step of power iteration for the basis, which the moments follow."""
        old = self.bases[index]
        self.bases[index] = torch.linalg.qr(self.covariances[index] @ old).Q.contiguous()
        change = self.bases[index].mT @ old
        self.means[index] = change @ self.means[index]
        self.squares[index] = change.square() @ self.squares[index]


OPTIMIZERS = {"adam": Adam, "soap": Soap}
