"""A small softmax policy over the eight corners, learned by REINFORCE."""

import torch
from torch import Tensor

from mbrl.config import Config
from mbrl.control.plan import Outcome, Plan
from mbrl.control.schedules.base import Schedule, corners
from mbrl.data.returns import discounted_sum
from mbrl.data.seeds import make_generator
from mbrl.nets import MLP, Adam

WINDOW = 5  # rounds per update: a single return, once standardised, has no gradient
DISCOUNT, LEARNING_RATE = 0.5, 0.02


class Reinforce(Schedule):
    checkpoint_keys = ("generator", "net", "optimizer", "window", "progress", "action")

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.generator = make_generator(config.seed, "reinforce")
        self.net = MLP([1, 24, 24, 8], "tanh", self.generator, output_gain=0.01)
        self.optimizer = Adam(self.net.parameters())
        self.window: list[tuple[float, int, float]] = []
        self.progress, self.action = 0.0, 0

    def log_probs(self, progress: Tensor) -> Tensor:
        return self.net.forward(progress[:, None]).log_softmax(-1)

    def plan(self, progress: float) -> list[Plan]:
        probabilities = self.log_probs(torch.tensor([progress])).detach().exp()
        self.action = int(torch.multinomial(probabilities, 1, generator=self.generator))
        self.progress = progress
        return [corners(self.config)[self.action]]

    def observe(self, outcome: Outcome) -> dict[str, float]:
        self.window.append((self.progress, self.action, outcome.reward))
        if len(self.window) < WINDOW:
            return {}
        progress, action, reward = torch.tensor(self.window, dtype=torch.float32).T
        self.window = []
        # Centred first, or the window's early rounds would gain from their longer sums alone.
        returns = discounted_sum(reward - reward.mean(), torch.full_like(reward, DISCOUNT))
        weight = (returns - returns.mean()) / (returns.std() + 1e-8)
        log_prob = self.log_probs(progress).gather(1, action.long()[:, None])[:, 0]
        return {"grad_norm": self.optimizer.step(-(log_prob * weight).mean(), LEARNING_RATE).item()}
