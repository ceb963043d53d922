"""Adam and SOAP, with gradient clipping."""

import math
from collections.abc import Iterable, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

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
        self.means = [weight.new_zeros(weight.shape) for weight in self.parameters]
        self.squares = [weight.new_zeros(weight.shape) for weight in self.parameters]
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
        # The fused step walks raw memory, so each weight must be laid out like its gradient.
        dense = [weight.contiguous() for weight in weights]
        torch._fused_adam_(
            *(dense, grads, self.means, self.squares, [], [steps] * len(weights)),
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
        for weight, moved in zip(weights, dense, strict=True):
            if moved is not weight:
                weight.copy_(moved)


def with_inputs_first(weight: Tensor) -> nn.Parameter:
    """A parameter that tells `Soap` that its layout is [..., inputs, outputs]."""
    parameter = nn.Parameter(weight)
    vars(parameter)["has_inputs_first"] = True
    return parameter


class Soap(Adam):
    """SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradients.

    A layer's inputs are strongly correlated, which Adam's scaling of single weights cannot undo.
    So the input side matters most, and our own layers rotate only that. Any other matrix is
    rotated on both sides, since its inputs may be on either: torch's are on the right.
    """

    square_decay, covariance_decay = 0.99, 0.95
    covariance_every, basis_every = 4, 40  # steps; both drift slowly, and cost more than a step
    checkpoint_keys = ("count", "bases", "covariances", "right_bases", "right_covariances")

    def __init__(
        self, parameters: Iterable[Tensor], max_norm: float = math.inf, momentum: float = 0.9
    ) -> None:
        super().__init__(parameters, max_norm, momentum)
        self.count = 0
        matrices = {index: w for index, w in enumerate(self.parameters) if w.dim() > 1}
        self.bases = {index: _identity(w) for index, w in matrices.items() if w.shape[-2] > 1}
        self.right_bases = {
            index: _identity(weight.mT)
            for index, weight in matrices.items()
            if weight.dim() == 2 and not hasattr(weight, "has_inputs_first")
        }
        self.covariances, self.right_covariances = (
            {index: torch.zeros_like(basis) for index, basis in bases.items()}
            for bases in (self.bases, self.right_bases)
        )

    def _move(self, weights: list[Tensor], grads: list[Tensor], norm: Tensor, rate: float) -> None:
        moves = list(weights)  # vectors move in place, and matrices by a step in their basis
        rotations = {}
        for index in sorted(self.bases.keys() | self.right_bases.keys()):
            size = grads[index].numel() * grads[index].shape[-2]
            grad, left, right = operand(grads[index], size), None, None
            if index in self.bases:
                left = operand(self._basis(index, grad, norm, is_right=False), size)
            if index in self.right_bases:
                right = operand(self._basis(index, grad.mT, norm, is_right=True), size)
                grad = grad @ right
            grads[index] = (grad if left is None else left.mT @ grad).float()
            moves[index], rotations[index] = torch.zeros_like(grads[index]), (left, right)
        super()._move(moves, grads, norm, rate)
        for index, (left, right) in rotations.items():
            move = moves[index] if left is None else left @ moves[index].to(left.dtype)
            weights[index].add_(move if right is None else move.to(right.dtype) @ right.mT)
        self.count += 1

    def _basis(self, index: int, grad: Tensor, norm: Tensor, is_right: bool) -> Tensor:
        """One side's basis, after it has taken in the gradient, whose rows are that side."""
        bases = self.right_bases if is_right else self.bases
        covariance = (self.right_covariances if is_right else self.covariances)[index]
        if self.count % self.covariance_every == 0:
            unit = (grad / norm).nan_to_num_(0, 0, 0)
            covariance.mul_(self.covariance_decay).add_(unit @ unit.mT)
        if self.count % self.basis_every == 0 or self.count in (4, 8, 16):
            old = bases[index]  # one step of power iteration, which Adam's moments follow
            bases[index] = torch.linalg.qr(covariance @ old).Q.contiguous()
            change = bases[index].mT @ old
            for moments, turn in ((self.means, change), (self.squares, change.square())):
                moments[index] = moments[index] @ turn.mT if is_right else turn @ moments[index]
        return bases[index]


def _identity(weight: Tensor) -> Tensor:
    """Of the size of each matrix's rows."""
    return torch.ones_like(weight[..., 0]).diag_embed()


OPTIMIZERS = {"adam": Adam, "soap": Soap}
