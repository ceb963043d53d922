"""The entropy bonus, whose weight is tuned towards a target entropy."""

import math

import torch
from torch import Tensor

from mbrl.agents import Agent
from mbrl.config import annealed
from mbrl.config.settings import ValueGradientSettings
from mbrl.data import Stateful

TEMPERATURE_RATE = 0.01
# Shared among an action's entries. With less, they saturate in rare states, and stay so.
MIN_TEMPERATURE = 0.02


class EntropyBonus(Stateful):
    checkpoint_keys = ("temperature",)

    def __init__(self, agent: Agent, settings: ValueGradientSettings) -> None:
        self.agent, self.settings, self.device = agent, settings, agent.reward_scaler.unit.device
        self.temperature = torch.tensor(float(settings.temperature), device=self.device)

    def tune(self, entropy: Tensor, progress: float, at_most: float = math.inf) -> None:
        """By the mean entropy of an action's entry.

        Where the task needs less noise than the target, an unbounded weight would drown it.
        """
        if ceiling := self.settings.temperature:
            target = min(annealed(self.settings.target_entropy, progress), at_most)
            shortfall = self._per_entry(target) - entropy
            factor = (TEMPERATURE_RATE * shortfall.nan_to_num(0).clamp(-1, 1)).exp()
            floor = MIN_TEMPERATURE / self.agent.policy.spaces.sizes.action_entries
            self.temperature.mul_(factor).clamp_(floor, ceiling)

    def _per_entry(self, target: float) -> float:
        """Noise of entropy h covers eʰ/2 of a range. A choice aims for that share of its most."""
        policy = self.agent.policy
        of_choices = min(1, math.exp(target) / 2) * sum(map(math.log, policy.choices))
        return (target * policy.continuous + of_choices) / (policy.continuous + len(policy.choices))
