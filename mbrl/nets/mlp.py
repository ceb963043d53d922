"""One perceptron, or a batch of them."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from mbrl.nets.optimizer import with_inputs_first
from mbrl.nets.precision import is_halved, padded_rows

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "hardswish": functional.hardswish,  # SiLU's shape without its exponential
    "relu": functional.relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}
Layers = list[tuple[Tensor, Tensor]]  # weights and biases


def affine(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return (torch.addmm if values.dim() == 2 else torch.baddbmm)(bias, values, weight)


def normalized(values: Tensor) -> Tensor:
    size = values.shape[-1]
    if torch.compiler.is_compiling():
        return functional.layer_norm(values, (size,))
    return functional.layer_norm(values, (size,), *_identity(size, values.dtype, values.device))


@cache
@torch.inference_mode(False)
def _identity(size: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """A gain and a shift that change nothing. Without them, torch takes a kernel half as fast."""
    ones = torch.ones(size, dtype=dtype, device=device)
    return ones, 0 * ones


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
        self.layers: Layers = []  # a plain list is quicker to walk
        batch = () if members is None else (members,)
        shapes = self.layer_shapes(sizes)
        for index, (inputs, outputs) in enumerate(shapes):
            gain = output_gain if index == len(shapes) - 1 else math.sqrt(2)
            shape = (*batch, inputs, outputs)
            weight = torch.randn(shape, generator=generator, device=generator.device)
            weight *= gain / math.sqrt(max(inputs, outputs))  # the size of an orthogonal matrix
            bias = weight.new_zeros(*batch, 1, outputs)
            self.layers.append((with_inputs_first(weight), nn.Parameter(bias)))
        self._register()
        self.widest = max(inputs * outputs for inputs, outputs in shapes)
        self._halves: tuple[list[int], Layers] = ([], [])

    @staticmethod
    def layer_shapes(sizes: Sequence[int]) -> list[tuple[int, int]]:
        return list(pairwise(sizes))

    def forward(
        self, values: Tensor, dropout: Generator | None = None, member: int | None = None
    ) -> Tensor:
        """Dropout acts only when given a generator. `member` picks one network of a batch."""
        rows = values.shape[-2]
        all_rows = values.numel() // values.shape[-1]
        if not is_halved(all_rows * self.widest):
            return self._through(self.layers, values, dropout, member)
        layers = self._halved_layers()
        if not is_halved(all_rows * math.prod(layers[-1][0].shape[-2:])):
            layers = [*layers[:-1], self.layers[-1]]
        if extra := 0 if torch.compiler.is_compiling() else padded_rows(rows) - rows:
            values = torch.constant_pad_nd(values, (0, 0, 0, extra))
        outputs = self._through(layers, values.bfloat16(), dropout, member).float()
        return outputs.narrow(-2, 0, rows) if extra else outputs

    def _through(
        self, layers: Layers, values: Tensor, dropout: Generator | None, member: int | None
    ) -> Tensor:
        if member is not None:
            layers = [(weight[member], bias[member]) for weight, bias in layers]
        values = self.features(layers[:-1], values, dropout)
        weight, bias = layers[-1]
        return affine(values if values.dtype == weight.dtype else values.float(), weight, bias)

    def features(self, layers: Layers, values: Tensor, dropout: Generator | None) -> Tensor:
        """What the output layer reads."""
        activate = ACTIVATIONS[self.activation]
        for weight, bias in layers:
            values = affine(values, weight, bias)
            values = activate(normalized(values) if self.normalize else values)
            values = self.dropped_out(values, dropout)
        return values

    def dropped_out(self, values: Tensor, generator: Generator | None) -> Tensor:
        if not self.dropout or generator is None:
            return values
        kept = torch.empty_like(values).bernoulli_(1 - self.dropout, generator=generator)
        return values * kept / (1 - self.dropout)

    def _halved_layers(self) -> Layers:
        """The weights in bfloat16. Those of a frozen network are cast once for each change."""
        halved = ((weight.bfloat16(), bias.bfloat16()) for weight, bias in self.layers)
        if torch.compiler.is_compiling() or any(weight.requires_grad for weight, _ in self.layers):
            return list(halved)
        versions = [part._version for layer in self.layers for part in layer]
        if versions != self._halves[0]:
            self._halves = versions, list(halved)
        return self._halves[1]

    def share_trunk(self, other: "MLP") -> None:
        """Uses the other network's hidden layers from now on."""
        self.layers[:-1] = other.layers[:-1]
        self._register()

    @torch.no_grad()
    def take_members(self, other: nn.Module, members: Tensor) -> None:
        """Copies these members of another batch of networks."""
        for own, others in zip(self.parameters(), other.parameters(), strict=True):
            own.copy_(others[members])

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
