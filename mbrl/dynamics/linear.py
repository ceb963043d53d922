"""The linear part of a model, which is solved for, and so escapes its weight decay."""

import torch
from torch import Tensor, nn

from mbrl.data import Scaler

RIDGE, MEMORY = 1e-5, 0.95  # for scaled inputs; the share of the moments that an update keeps


class LinearFit(nn.Module):
    """From scaled inputs to scaled targets, solved exactly.

    Gradient steps hardly find the difference of two nearly equal inputs, such as a place in two
    successive frames, and there it is the velocity.
    """

    def __init__(self, inputs: int, targets: int) -> None:
        super().__init__()
        self.weight = nn.Buffer(torch.zeros(inputs, targets))
        size = inputs + targets + 1  # unscaled, since the scalers move
        self.moments = nn.Buffer(torch.zeros(size, size, dtype=torch.float64))

    @torch.no_grad()
    def update(self, inputs: Tensor, targets: Tensor, *scalers: Scaler) -> None:
        """Takes in unscaled rows, and solves in the units of their two scalers."""
        rows = torch.cat([inputs, targets, torch.ones_like(inputs[:, :1])], -1).double()
        self.moments.mul_(MEMORY).addmm_(rows.T, rows)
        means = self.moments / self.moments[-1, -1].clamp(min=1)
        std, size = torch.cat([scaler.std for scaler in scalers]), len(self.weight)
        covariance = (means - means[-1].outer(means[-1]))[:-1, :-1] / std / std[:, None]
        values, vectors = torch.linalg.eigh(covariance[:size, :size])
        inverse = vectors / (values.abs() + RIDGE) @ vectors.T
        self.weight.copy_(inverse @ covariance[:size, size:])
