"""Adam with gradient clipping."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from mbrl.data.state import Stateful


def gradients(value: Tensor, parameters: Sequence[Tensor], keep_graph: bool = False) -> Tensor:
    """The gradient as one vector."""
    parts = torch.autograd.grad(value, parameters, retain_graph=keep_graph, materialize_grads=True)
    return torch.cat([part.reshape(-1) for part in parts])


class Optimizer(Stateful):
    """Differentiates a loss for its own parameters only, then clips and steps in one kernel.

    A step with a non-finite gradient changes nothing. Nothing here waits for the device.
    `torch.optim.Adam` would cost more per call than a small network's whole backward pass.
    """

    def __init__(self, parameters: Iterable[Tensor], max_norm: float = math.inf) -> None:
        self.max_norm = max_norm
        self.parameters = Shared(parameters)
        self.device = self.parameters[0].device
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.steps = [torch.zeros((), device=self.device) for _ in self.parameters]

    def step(self, loss: Tensor, learning_rate: float) -> Tensor:
        """Descends the loss, and returns its gradient's norm before clipping."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        grads = [part.contiguous() for part in parts]
        with torch.no_grad():
            norm: Tensor = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads)))
            adam(
                *(self.parameters, grads, self.means, self.squares, [], self.steps),
                fused=True,
                grad_scale=(norm / self.max_norm).clamp(min=1),
                found_inf=(norm * 0).nan_to_num(1),  # 0 where finite, else 1
                lr=learning_rate,
                weight_decay=0,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
        return norm


class Shared(list[Tensor]):
    """Parameters that their module saves, so that `Stateful` passes over them here."""
