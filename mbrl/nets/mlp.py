"""One perceptron, or a batch of them."""

import copy
import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "hardswish": functional.hardswish,  # SiLU's shape without its exponential
    "relu": functional.relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}


class MLP(nn.Module):
    """[rows, in] → [rows, out]; with `members`, [members, rows, in] → [members, rows, out]."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        generator: Generator,
        *,
        members: int | None = None,
        output_gain: float = 1.0,
        normalize: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.activation, self.normalize, self.dropout = activation, normalize, dropout
        self.layers: list[tuple[Tensor, Tensor]] = []  # a plain list is quicker to walk
        batch = () if members is None else (members,)
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            gain = output_gain if index == len(sizes) - 2 else math.sqrt(2)
            shape = (*batch, inputs, outputs)
            weight = torch.randn(shape, generator=generator, device=generator.device)
            weight *= gain / math.sqrt(max(inputs, outputs))  # the size of an orthogonal matrix
            bias = weight.new_zeros(*batch, 1, outputs)
            self.layers.append((nn.Parameter(weight), nn.Parameter(bias)))
        self._register()

    def forward(
        self, values: Tensor, dropout: Generator | None = None, member: int | None = None
    ) -> Tensor:
        """Dropout acts only when given a generator. `member` picks one network of a batch."""
        layers = self.layers
        if member is not None:
            layers = [(weight[member], bias[member]) for weight, bias in layers]
        affine = torch.addmm if values.dim() == 2 else torch.baddbmm
        activate = ACTIVATIONS[self.activation]
        for weight, bias in layers[:-1]:
            values = affine(bias, values, weight)
            if self.normalize:
                values = functional.layer_norm(values, values.shape[-1:])
            values = activate(values)
            if self.dropout and dropout is not None:
                kept = torch.empty_like(values).bernoulli_(1 - self.dropout, generator=dropout)
                values = values * kept / (1 - self.dropout)
        weight, bias = layers[-1]
        return affine(bias, values, weight)

    def share_trunk(self, other: "MLP") -> None:
        """Uses the other network's hidden layers from now on."""
        self.layers[:-1] = other.layers[:-1]
        self._register()

    def frozen_copy(self) -> "MLP":
        return copy.deepcopy(self).requires_grad_(False)

    @torch.no_grad()
    def follow(self, other: "MLP", rate: float) -> None:
        """Moves the weights that part of the way to the other network's."""
        for (weight, bias), (new_weight, new_bias) in zip(self.layers, other.layers, strict=True):
            weight.lerp_(new_weight, rate)
            bias.lerp_(new_bias, rate)

    def _register(self) -> None:
        for index, (weight, bias) in enumerate(self.layers):
            setattr(self, f"weight{index}", weight)
            setattr(self, f"bias{index}", bias)
