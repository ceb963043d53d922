"""A network shaped for physics."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor

from mbrl.nets.mlp import ACTIVATIONS, MLP, Layers, affine, normalized


class GatedMLP(MLP):
    """An ordinary first layer, then gated ones (Shazeer, 2020), all normalised.

    Equations of motion multiply their terms, as a gate does. Much of a step is also linear in the
    inputs, so every gated layer reads them again, and the output layer after it does too.
    """

    @staticmethod
    def layer_shapes(sizes: Sequence[int]) -> list[tuple[int, int]]:
        inputs, *hidden, outputs = sizes
        gated = [(before + inputs, 2 * width) for before, width in pairwise(hidden)]
        return [(inputs, hidden[0]), *gated, (hidden[-1] + inputs * bool(gated), outputs)]

    def features(self, layers: Layers, values: Tensor, dropout: Generator | None) -> Tensor:
        activate, (first, *gated) = ACTIVATIONS[self.activation], layers
        hidden = self.dropped_out(activate(normalized(affine(values, *first))), dropout)
        for layer in gated:
            gate, signal = normalized(affine(torch.cat([hidden, values], -1), *layer)).chunk(2, -1)
            change = self.dropped_out(activate(gate) * signal, dropout)
            hidden = hidden + change if hidden.shape == change.shape else change
        return torch.cat([hidden, values], -1) if gated else hidden
