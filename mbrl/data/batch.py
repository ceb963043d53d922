"""Transitions, real or cyber."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

Metrics = dict[str, Tensor | float]


class Batch(NamedTuple):
    """Transitions, [rows, ...]. A fresh batch lists each trajectory's rows in order."""

    observation: Tensor
    action: Tensor  # as sampled, before squashing
    task_action: Tensor  # in the task's units; both end with their choices, one-hot
    log_prob: Tensor  # of `action`, under the policy that sampled it
    reward: Tensor
    next_observation: Tensor  # the true one, also where an episode ends
    terminated: Tensor
    truncated: Tensor  # cut short by a time limit, a horizon or the end of the batch
    on_policy: Tensor  # false where `action` is no independent sample of a policy
    memory: Tensor  # what the policy carries between steps, such as its option

    @property
    def rows(self) -> int:
        return self.reward.shape[0]

    @property
    def ended(self) -> Tensor:
        return self.terminated | self.truncated

    def select(self, rows: Tensor | slice) -> "Batch":
        return Batch(*(column[rows] for column in self))

    def spread(self, most: int = 256) -> "Batch":
        """At most so many rows, evenly spaced."""
        return self.select(slice(None, None, -(-self.rows // most)))

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(column.to(device) for column in self))

    @staticmethod
    def join(batches: Iterable["Batch"]) -> "Batch":
        return Batch(*(torch.cat(columns) for columns in zip(*batches, strict=True)))


def averaged(many: Iterable[Mapping[str, Tensor | float]]) -> Metrics:
    """Each metric's mean over the dictionaries that have it."""
    values = defaultdict(list)
    for metrics in many:
        for name, value in metrics.items():
            values[name].append(value)
    return {name: sum(found) / len(found) for name, found in values.items()}


def prefixed(prefix: str, metrics: Mapping[str, Tensor | float]) -> Metrics:
    return {f"{prefix}/{name}": value for name, value in metrics.items()}
