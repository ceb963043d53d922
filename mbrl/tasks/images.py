"""Where the images lie in a flat observation. Imports no torch."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import gymnasium as gym

from mbrl.tasks import forms

if TYPE_CHECKING:
    from torch import Tensor

MIN_SIDE = 16  # of an image that is not of bytes


class Image(NamedTuple):
    columns: slice
    shape: tuple[int, ...]
    is_bytes: bool

    @property
    def layout(self) -> tuple[int, int, int, int]:
        """(before, height, width, after): channels and stacked frames lie on either side."""
        shape = self.shape
        axis = max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))
        return math.prod(shape[:axis]), shape[axis], shape[axis + 1], math.prod(shape[axis + 2 :])

    def cut_from(self, flat: Tensor) -> Tensor:
        """[rows, height, width, channels]."""
        grid: Tensor = flat[:, self.columns].unflatten(1, self.layout)
        return grid.permute(0, 2, 3, 1, 4).flatten(3)

    def flatten(self, images: Tensor) -> Tensor:
        """The inverse of `cut_from`."""
        before, _, _, after = self.layout
        grid: Tensor = images.unflatten(3, (before, after))
        return grid.permute(0, 3, 1, 2, 4).flatten(1)


def find_images(observation: forms.Form) -> tuple[Image, ...]:
    """Each grid of bytes from 0 to 255, and each large array with channels."""
    found, end = [], 0
    for _, form in forms.leaves(observation):
        start, end = end, end + gym.spaces.flatdim(forms.make_space(form))
        if form[0] == "Box" and len(form[1][0]) > 1:
            shape, dtype, _, high = form[1]
            is_large = len(shape) > 2 and sorted(shape)[-2] >= MIN_SIDE
            if is_large or (dtype == "uint8" and max(high) == 255):
                found.append(Image(slice(start, end), shape, dtype == "uint8"))
    return tuple(found)
