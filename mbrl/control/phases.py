"""What is done around every kind of update."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from mbrl.agents import Agent
from mbrl.agents.distributions import Distribution, frozen, mean_kl
from mbrl.control.stopwatch import Stopwatch
from mbrl.data import Batch, Metrics
from mbrl.data.batch import averaged, prefixed
from mbrl.errors import RunError


class Phases:
    """Times one round's updates, checks their losses, and measures how far they move the policy.

    The movement is measured on `probe`, which a method without a model does not give.
    """

    def __init__(
        self, agent: Agent, probe: Batch | None, min_std: float, stopwatch: Stopwatch
    ) -> None:
        self.agent, self.probe, self.min_std, self.stopwatch = agent, probe, min_std, stopwatch
        self.logs: dict[str, list[Metrics]] = defaultdict(list)
        self.kl: Metrics = {}
        if probe is not None:
            self.kl = dict.fromkeys(("real", "cyber", "vg"), 0.0)
            self.last = self._distribution(probe)

    @contextmanager
    def run(self, phase: str) -> Iterator[list[Metrics]]:
        log: list[Metrics] = []
        with self.stopwatch.phase(phase):
            yield log
            self.agent.policy.keep_std_above(self.min_std)
            for metrics in log:
                require_finite(metrics, phase)
            self.logs[phase] += log
            if log and self.probe is not None:
                before, self.last = self.last, self._distribution(self.probe)
                self.kl[phase] = self.kl[phase] + mean_kl(before, self.last)

    def metrics(self) -> Metrics:
        if not all(weight.isfinite().all() for weight in self.agent.trainable()):
            raise RunError("The agent's weights became non-finite in this round's updates.")
        metrics = {f"vg/kl_{phase}": kl for phase, kl in self.kl.items()}
        for phase, log in self.logs.items():
            metrics |= prefixed(phase, averaged(log))
        if self.kl:  # counts are sums, not means
            for phase, name in (("vg", "skipped"), ("cyber", "dropped")):
                metrics[f"{phase}/{name}"] = sum(m.get(name, 0.0) for m in self.logs[phase])
            metrics["vg/updates"] = len(self.logs["vg"])
        return metrics

    @torch.no_grad()
    def _distribution(self, probe: Batch) -> Distribution:
        return frozen(self.agent.policy.distribution(probe.observation, probe.memory))


def require_finite(metrics: Mapping[str, Tensor | float], phase: str) -> None:
    for name, value in metrics.items():
        if name.endswith("loss") and not math.isfinite(value):
            raise RunError(f"{phase}/{name} became non-finite in the {phase} phase.")
