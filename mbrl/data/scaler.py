"""Running standardisation."""

import torch
from torch import Tensor, nn

MAX_SCALED = 20.0  # keeps an input finite and tame when a dimension that was constant moves
RESOLUTION = 1e-6  # of a value's size: below it, float32 holds only rounding noise


class Scaler(nn.Module):
    """Maps each dimension to mean 0 and deviation 1, by the statistics of all rows so far.

    With `rate` below 1 the mapping moves only that part of the way per update (all the way on the
    first), so that a network behind it is not jolted. The last `unscaled` dimensions pass through.
    """

    def __init__(self, size: int, rate: float = 1.0, unscaled: int = 0) -> None:
        super().__init__()
        self.rate, self.scaled = rate, size - unscaled
        self.count = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.true_mean = nn.Buffer(torch.zeros(size, dtype=torch.float64))
        self.true_variance = nn.Buffer(torch.zeros(size, dtype=torch.float64))
        self.mean = nn.Buffer(torch.zeros(size))
        self.std = nn.Buffer(torch.ones(size))

    @torch.no_grad()
    def update(self, rows: Tensor, least_std: Tensor | float = 0.0) -> None:
        """Takes in [rows, size], by Chan's parallel formula."""
        variance, mean = torch.var_mean(rows.double(), dim=0, correction=0)
        rate = torch.where(self.count > 0, self.rate, 1.0)
        self.count.add_(len(rows))
        share, shift = len(rows) / self.count, mean - self.true_mean
        self.true_mean.add_(share * shift)
        self.true_variance.add_(share * (variance - self.true_variance + (1 - share) * shift**2))

        std = self.true_variance.sqrt().maximum(
            RESOLUTION * self.true_mean.abs() + 1e-8 + least_std
        )
        scaled = slice(self.scaled)
        self.mean[scaled] = self.mean.lerp(self.true_mean.float(), rate)[scaled]
        self.std[scaled] = self.std.lerp(std.float(), rate)[scaled]

    def scale(self, values: Tensor) -> Tensor:
        return (values - self.mean).div_(self.std)

    def scale_input(self, values: Tensor) -> Tensor:
        """Scaled and bounded, for a network to read."""
        return nn.functional.hardtanh(self.scale(values), -MAX_SCALED, MAX_SCALED)

    def unscale(self, scaled: Tensor) -> Tensor:
        return (scaled * self.std).add_(self.mean)

    @property
    def magnitude(self) -> Tensor:
        """The root mean square of the values."""
        return torch.hypot(self.mean, self.std)


class RewardScaler(Scaler):
    """Also knows the `unit` in which rewards differ, and so in which values and bonuses count.

    That is their root mean square, but at most two deviations: an offset must not drown them.
    Their mean is at stake, though, once an episode has terminated, and it is all that there is
    while they are alike. `centred` is false for a critic that must learn it.
    """

    def __init__(self, rate: float, centred: bool) -> None:
        super().__init__(1, rate)
        self.unit = nn.Buffer(torch.ones(1))
        self.mean_counts = nn.Buffer(torch.tensor(not centred))

    def observe(self, reward: Tensor, terminated: Tensor) -> None:
        rate = torch.where(self.count > 0, self.rate, 1.0)
        self.update(reward[:, None])
        self.mean_counts.logical_or_(terminated.any())
        deviation = self.true_variance.sqrt()
        is_flat = deviation <= RESOLUTION * self.true_mean.abs()
        size = deviation.hypot(self.true_mean)
        unit = size.where(self.mean_counts | is_flat, size.minimum(2 * deviation)).clamp(min=1e-12)
        self.unit.lerp_(unit.float(), rate)
