"""The reward of a step that terminates."""

import torch
from torch import Generator, Tensor

from mbrl.data import Stateful
from mbrl.nets import MLP, Soap

HIDDEN, BATCH, UPDATES = (32, 32), 64, 20
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.5
MARGIN = 0.5  # how far a prediction may leave the range seen so far, as a share of it


class FinalReward(Stateful):
    """A prize, a fine or a payout is rare, and has a size and a cause of its own.

    One network for all rewards would smear it over the steps nearby, and lose the small ones
    beside it. An agent would then stop short of a prize, and collect the smear.
    This one learns from the terminal rows alone.
    """

    checkpoint_keys = ("net", "optimizer", "statistics")

    def __init__(self, inputs: int, generator: Generator) -> None:
        self.device = generator.device
        self.net = MLP([inputs, *HIDDEN, 1], "hardswish", generator, output_gain=0.1)
        self.optimizer = Soap(self.net.parameters())
        self.statistics: Tensor | None = None  # the mean, the deviation, and the two bounds

    def fit(self, inputs: Tensor, reward: Tensor, generator: Generator) -> None:
        """On the terminal rows' scaled (state, action)."""
        (std, mean), (low, high) = torch.std_mean(reward, correction=0), reward.aminmax()
        self.statistics = torch.stack([mean, std, low.lerp(high, -MARGIN), high.lerp(low, -MARGIN)])
        target = ((reward - mean) / std).nan_to_num(0, 0, 0)
        drawn = torch.randint(
            len(reward), (UPDATES, BATCH), generator=generator, device=self.device
        )
        self.net.requires_grad_(True)
        for rows in drawn:
            error = self.net.forward(inputs[rows])[:, 0] - target[rows]
            self.optimizer.step(error.square().mean(), LEARNING_RATE, WEIGHT_DECAY)
        self.net.requires_grad_(False)

    def predict(self, inputs: Tensor, ordinary: Tensor) -> Tensor:
        """[rows]. Before its first fit, it is the `ordinary` reward."""
        if self.statistics is None:
            return ordinary
        mean, std, low, high = self.statistics
        return torch.addcmul(mean, self.net.forward(inputs)[:, 0], std).clamp(low, high)
