"""The multi-head trainer: `dqn`, `random` and `no-cyber` each own an agent, on one budget."""

from dataclasses import replace

import numpy as np

from mbrl.config import Config
from mbrl.control.plan import Outcome, Plan
from mbrl.control.schedules.base import Schedule, corners
from mbrl.control.schedules.dqn import DQN
from mbrl.control.schedules.simple import NO_CYBER
from mbrl.data.seeds import derive_seed

NAMES = ("dqn", "random", "no_cyber")
NO_CYBER_CORNER = 1  # the nearest one: a0 low, a1 low, a2 high
RANK_EVERY = 3
RANK_WEIGHTS = (0.7, 0.85, 1.0)
TRANSFER_SKEWNESS = 0.7
TRANSFER_T = 4.3  # Student's t for three rankings, which chance passes once in 40


def skewness(scores: list[float]) -> float:
    """From 0.5, where the best two tie, to 1, where the best stands alone."""
    worst, middle, best = sorted(scores)
    return 0.5 if best == worst else (best - worst) / (best - worst + middle - worst)


class MultiHead(Schedule):
    heads = 3
    checkpoint_keys = (
        *("dqn", "leader", "rounds", "skewness", "transfer"),
        *("ranks", "scores", "unranked", "referring"),
    )

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.dqn = DQN(config)
        self.random = np.random.default_rng(derive_seed(config.seed, "heads"))  # not the DQN's
        self.rounds, self.skewness, self.transfer = 0, 0.5, False
        self.ranks: list[list[float]] = []
        self.scores: list[list[float]] = []  # of the same rankings
        self.unranked: list[tuple[float, list[int]]] = []  # progress, and each head's corner
        self.referring = 0

    @property
    def is_ranked(self) -> bool:
        return self.rounds % RANK_EVERY == RANK_EVERY - 1

    def plan(self, progress: float) -> list[Plan]:
        drawn = int(self.random.integers(8))
        plans = [*self.dqn.plan(progress), corners(self.config)[drawn], NO_CYBER]
        self.unranked.append((progress, [self.dqn.action, drawn, NO_CYBER_CORNER]))

        # Ranks must compare the heads' own policies, so a ranked round has no reference sampling.
        probability = 0.0 if self.is_ranked else min(1, (self.skewness - 0.5) / 0.2)
        for head in range(self.heads):
            if head != self.leader and self.random.random() < probability:
                plans[head] = replace(plans[head], act_as=self.leader)
        self.referring = sum(plan.act_as is not None for plan in plans)
        if self.transfer:
            plans[0] = replace(plans[0], copy_from=self.leader)
        return plans

    def observe(self, outcome: Outcome) -> dict[str, float]:
        metrics = {"transfer": float(self.transfer), "reference_heads": self.referring}
        self.transfer = False
        if self.is_ranked and np.isfinite(outcome.mean_rewards).all():
            metrics |= self._rank(outcome)
        self.rounds += 1
        return metrics | {"skewness": self.skewness, "leader": self.leader}

    def _has_clear_lead(self) -> bool:
        """Over the DQN's head, in the last three rankings. Ranks alone are too often luck."""
        if len(self.scores) < len(RANK_WEIGHTS):
            return False
        lead = np.array([scores[self.leader] - scores[0] for scores in self.scores])
        return bool(lead.mean() > TRANSFER_T * lead.std(ddof=1) / np.sqrt(len(lead)))

    def _rank(self, outcome: Outcome) -> dict[str, float]:
        by_head = enumerate(outcome.mean_rewards)
        rewards = np.array([outcome.metrics.get(f"real/score_{k}", mean) for k, mean in by_head])
        ranks = 1 + np.sign(rewards[:, None] - rewards).sum(1) / 2  # 0, 1, 2; ties share
        self.ranks = [*self.ranks, ranks.tolist()][-len(RANK_WEIGHTS) :]
        self.scores = [*self.scores, rewards.tolist()][-len(RANK_WEIGHTS) :]
        scores = np.dot(RANK_WEIGHTS[-len(self.ranks) :], self.ranks)
        self.leader, self.skewness = int(scores.argmax()), skewness(scores.tolist())
        self.transfer = self.skewness >= TRANSFER_SKEWNESS and self._has_clear_lead()
        if self.transfer:  # they were those of the agent that is now replaced
            self.scores = []

        for progress, actions in self.unranked:  # all the plans that led to this ranking
            for action, rank in zip(actions, self.ranks[-1], strict=True):
                self.dqn.remember(progress, action, rank, outcome.progress)
        self.unranked = []
        named = zip(NAMES, self.ranks[-1], strict=True)
        return self.dqn.learn() | {f"rank_{name}": rank for name, rank in named}
