"""Where the images lie in an observation, and the form that they must have. Imports no torch."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from mbrl.errors import InputError
from mbrl.tasks import forms

if TYPE_CHECKING:
    from torch import Tensor

MIN_SIDE = 16  # of an image that is not of bytes


class Image(NamedTuple):
    columns: slice
    shape: tuple[int, ...]
    is_bytes: bool
    bounds: tuple[float, float] = (0, 255)
    path: tuple[Any, ...] = ()  # its keys in a Dict or a Tuple

    def conformed(self, given: Any) -> NDArray[Any]:
        """One frame or several, in the declared order of axes and range. It never guesses."""
        return self.in_range(self._in_order(np.asarray(given)))

    def _in_order(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Channels may be on the other side of the picture, or a single one be missing or extra."""
        options = [frames, frames[..., None]]
        if frames.ndim > 2:
            options += [frames.squeeze(axis) for axis in (-1, -3) if frames.shape[axis] == 1]
            options += [np.moveaxis(frames, -3, -1), np.moveaxis(frames, -1, -3)]
        if frames.ndim > 1:
            options.append(frames[..., None, :, :])
        for option in options:
            if option.shape[-len(self.shape) :] == self.shape:
                return option
        raise InputError(f"frames of shape {frames.shape} do not fit the space's {self.shape}.")

    def in_range(self, values: NDArray[Any]) -> NDArray[Any]:
        """Bytes that were divided by 255, or that should have been, are put right."""
        if self.is_bytes and values.dtype == np.uint8:
            return values
        (low, high), least, most = self.bounds, values.min(), values.max()
        if high == 255 and values.dtype.kind == "f" and least >= 0 and 0 < most <= 1:
            if _is_whole(255 * values) and not _is_whole(values):
                return np.asarray(255 * values).round()
            is_sound = not self.is_bytes
        elif (low, high) == (0, 1) and least >= 0 and 1 < most <= 255 and _is_whole(values):
            return np.asarray(values / np.float32(255))
        else:
            slack = 0.5 if self.is_bytes else (high - low) / 2  # for rounding, or added noise
            is_sound = low - slack <= least and most <= high + slack
        if not is_sound:
            raise InputError(
                f"frames of {values.dtype} from {least:g} to {most:g} do not fit the space's "
                f"{'bytes' if self.is_bytes else 'floats'} from {low:g} to {high:g}."
            )
        return values.round().clip(0, 255) if self.is_bytes else values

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


def _is_whole(values: NDArray[Any]) -> bool:
    return bool(np.abs(values - values.round()).max() < 0.01)


def find_images(observation: forms.Form, matrix_is_image: bool) -> tuple[Image, ...]:
    """Each grid of bytes from 0 to 255, and each large array of two or more axes."""
    found, end = [], 0
    for path, form in forms.leaves(observation):
        start, end = end, end + gym.spaces.flatdim(forms.make_space(form))
        if form[0] == "Box" and len(form[1][0]) > 1:
            shape, dtype, low, high = form[1]
            has_axes = len(shape) > 2 or (matrix_is_image and "float" in dtype)
            if (has_axes and sorted(shape)[-2] >= MIN_SIDE) or (dtype, max(high)) == ("uint8", 255):
                bounds = min(low), max(high)
                found.append(Image(slice(start, end), shape, dtype == "uint8", bounds, path))
    return tuple(found)


def with_conformed(images: tuple[Image, ...], observation: Any) -> Any:
    """A copy of one observation or a batch, in the task's own form, with each image conformed."""

    def replaced(part: Any, image: Image, path: tuple[Any, ...]) -> Any:
        if not path:
            return image.conformed(part)
        copy = dict(part) if isinstance(part, Mapping) else list(part)
        copy[path[0]] = replaced(part[path[0]], image, path[1:])
        return copy if isinstance(copy, dict) else tuple(copy)

    for image in images:
        observation = replaced(observation, image, image.path)
    return observation
