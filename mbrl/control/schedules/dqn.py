"""A small Q network that chooses among the eight corners."""

import torch

from mbrl.config import Config, annealed
from mbrl.control.plan import Outcome, Plan
from mbrl.control.schedules.base import Schedule, corners
from mbrl.data.seeds import make_generator
from mbrl.nets import MLP, Adam

MEMORY_PER_ACTION = 4  # 32 in all
BATCHES, BATCH = 4, 8
EPSILON = (1.0, 0.1, 0.5)  # a ramp over the first half of the run
DISCOUNT, LEARNING_RATE = 0.5, 0.01


class DQN(Schedule):
    checkpoint_keys = ("net", "optimizer", "memory", "progress", "action")

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.net = MLP([1, 8, 8, 8], "tanh", make_generator(config.seed, "dqn"), output_gain=0.1)
        self.optimizer = Adam(self.net.parameters())
        # Kept by action, so that a favourite cannot crowd out what is known of the others.
        self.memory: list[list[tuple[float, int, float, float]]] = [[] for _ in range(8)]
        self.progress, self.action = 0.0, 0

    def plan(self, progress: float) -> list[Plan]:
        explores = self.random.random() < annealed(EPSILON, progress)
        self.action = int(self.random.integers(8)) if explores else self.best_action(progress)
        self.progress = progress
        return [corners(self.config)[self.action]]

    def observe(self, outcome: Outcome) -> dict[str, float]:
        self.remember(self.progress, self.action, outcome.reward, outcome.progress)
        return self.learn()

    def best_action(self, progress: float) -> int:
        return int(self.net.forward(torch.tensor([[progress]])).argmax())

    def remember(self, progress: float, action: int, reward: float, next_progress: float) -> None:
        kept = [*self.memory[action], (progress, action, reward, next_progress)]
        self.memory[action] = kept[-MEMORY_PER_ACTION:]

    def learn(self) -> dict[str, float]:
        known = torch.tensor([row for rows in self.memory for row in rows], dtype=torch.float32)
        for rows in self.random.integers(len(known), size=(BATCHES, BATCH)):
            progress, action, reward, following = known[rows].T[..., None]
            next_value = self.net.forward(following).detach().amax(1, keepdim=True)
            target = reward + DISCOUNT * next_value * (following < 1)
            loss = (self.net.forward(progress).gather(1, action.long()) - target).square().mean()
            self.optimizer.step(loss, LEARNING_RATE)
        return {"q_error": loss.item()}
