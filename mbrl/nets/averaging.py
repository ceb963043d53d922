"""A running average of weights, which is steadier than the latest of them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from mbrl.data.state import Stateful


class Averaging(Stateful):
    """Outside `latest` the weights hold the average, so that is what others use and save.

    The latest weights are kept as a lead over it, so whoever loads or edits the weights moves both.
    """

    unsaved = ("weights",)  # their module saves them

    def __init__(self, weights: Iterable[Tensor] = ()) -> None:
        self.weights = list(weights)
        self.device = self.weights[0].device if self.weights else torch.device("cpu")
        self.leads = [torch.zeros_like(weight) for weight in self.weights]
        self.averages: list[Tensor] = []

    @contextmanager
    def latest(self) -> Iterator[None]:
        self.averages = [weight.detach().clone() for weight in self.weights]
        for weight, lead in zip(self.weights, self.leads, strict=True):
            weight.detach().add_(lead)
        yield
        pairs = list(zip(self.weights, self.averages, strict=True))
        self.leads, self.averages = [weight.detach() - average for weight, average in pairs], []
        for weight, average in pairs:
            weight.detach().copy_(average)

    def take_in(self, span: float) -> None:
        """Inside `latest`: takes the weights into an average that spans so many of these calls."""
        for weight, average in zip(self.weights, self.averages, strict=True):
            average.lerp_(weight.detach(), 1 / max(1, span))
