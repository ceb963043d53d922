"""Trains in the model as far as the model has earned it."""

import math
from dataclasses import replace

from mbrl.config import Config, annealed
from mbrl.control.plan import Outcome, Plan
from mbrl.control.schedules.simple import Fixed

# A settled policy's fresh rows are easy for any model, but rollouts start from older states too.
ERRORS = ("model/fresh_error", "model/fresh_reward_error", "model/holdout_error")
GOOD_ERROR, USELESS_ERROR = 0.2, 0.5  # scaled squared errors; predicting the mean scores 1
HORIZON_ERROR = 3.0  # the one-step errors of a rollout may add up to this
MAX_OPTIMISM = 0.5  # predicted minus real reward per step, relative to the rewards' size
MIN_AGREEMENT = 0.05  # cosine between the members' value gradients
DISAGREEMENT_FACTOR = 4.0  # cyber against real disagreement, where cyber training stops


class Adaptive(Fixed):
    """Scales the fixed plan's cyber training by a trust from 0 to 1."""

    checkpoint_keys = ("trust", "error", "max_disagreement", "last_returns")

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.trust = 0.0  # no evidence yet
        self.error: float | None = None
        self.max_disagreement = math.inf
        self.last_returns: tuple[float, float] | None = None

    def plan(self, progress: float) -> list[Plan]:
        [full] = super().plan(progress)
        cyber_per_real = self.trust * (1 - full.real_share) / full.real_share
        longest = annealed(self.config.cyber.horizon, progress)
        horizon = max(1, round(min(longest, HORIZON_ERROR / (self.error or 1e-9))))
        share, limit = 1 / (1 + cyber_per_real), self.max_disagreement
        return [replace(full, real_share=share, horizon=horizon, max_disagreement=limit)]

    def observe(self, outcome: Outcome) -> dict[str, float]:
        metrics = outcome.metrics
        if "model/disagreement" in metrics:  # the first round has no model to test beforehand
            self.max_disagreement = DISAGREEMENT_FACTOR * metrics["model/disagreement"] or math.inf
        error = max((metrics[name] for name in ERRORS if name in metrics), default=1.0)
        error = min(1.0, error)  # so that one wild batch is soon forgotten
        self.error = error if self.error is None else (self.error + error) / 2

        exploited = self._is_exploited(metrics)
        self.trust = min(1, max(0, (USELESS_ERROR - self.error) / (USELESS_ERROR - GOOD_ERROR)))
        if metrics.get("vg/member_agreement", 1) < MIN_AGREEMENT:
            self.trust /= 2
        if exploited:
            self.trust = 0.0
        return {"trust": self.trust, "exploited": float(exploited)}

    def _is_exploited(self, metrics: dict[str, float]) -> bool:
        """The model is far too hopeful, and sees an improvement where the task shows none."""
        if "model/optimism" not in metrics:
            return False
        predicted, real = metrics["model/predicted_return"], metrics["model/real_return"]
        last, self.last_returns = self.last_returns, (predicted, real)
        misled = last is not None and predicted > last[0] and real <= last[1]
        return misled and metrics["model/optimism"] > MAX_OPTIMISM
