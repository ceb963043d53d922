"""Timing two pieces of work in turn."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

from mbrl.runs.setup import configure
from mbrl.runs.training import Training

Measure = Callable[[], float]
SEEDS = (100, 101, 102)


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def in_turn(first: Measure, second: Measure, pairs: int = 5) -> tuple[float, float, float]:
    """The median of each, and of first / second. Alternating makes a machine's drift hit both."""
    found = [(first(), second()) for _ in range(pairs)]
    firsts, seconds = zip(*found, strict=True)
    ratio = statistics.median(a / b for a, b in found)
    return statistics.median(firsts), statistics.median(seconds), ratio


def started(task: str, method: str = "dyna", settings: Mapping[str, Any] | None = None) -> Training:
    """A training that has finished its first round."""
    chosen = {"task.id": task, "method": method, "eval.episodes": 1, "eval.every": 10**9}
    config = configure(chosen | dict(settings or {}))
    training = Training(config)
    training.advance()
    training.advance()
    return training
