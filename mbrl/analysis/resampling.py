"""Intervals over seeds."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, stats

Array = NDArray[Any]
CONFIDENCE = 0.95
RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def bootstrap(statistic: Callable[..., Any], strata: Sequence[ArrayLike]) -> Estimate:
    """A statistic with its 95% interval. Each stratum holds one value per seed.

    `statistic` takes one array per stratum and reduces their last axis. The interval is the
    bootstrap's standard error times Student's t, since its percentiles are far too narrow for a
    handful of seeds. A stratum of one seed gives no interval.
    """
    samples = [np.asarray(stratum, float) for stratum in strata]
    value, fewest = float(statistic(*samples)), min(map(len, samples))
    if fewest < 2:
        return Estimate(value, math.nan, math.nan)
    random = np.random.default_rng(0)
    resampled = statistic(*(random.choice(sample, (RESAMPLES, len(sample))) for sample in samples))
    error = np.std(resampled) * math.sqrt(fewest / (fewest - 1))
    margin = float(error * t_factor(sum(len(sample) - 1 for sample in samples)))
    return Estimate(value, value - margin, value + margin)


def chance_interval(chance: float, own: Array, other: Array) -> tuple[float, float]:
    """The score interval (Newcombe, 2006) of P(own > other), averaged over tasks of so many seeds.

    Its variance is that of each candidate value and not of the sample, so that it has a width even
    where the seeds are wholly separated. A single seed gives no interval.
    """
    if min(*own, *other) < 2:
        return math.nan, math.nan

    grain = (1 / (own * other)).mean() / len(own)  # between neighbouring values of the estimate

    def excess(value: float) -> float:
        pairs = 1 + ((own + other) / 2 - 1) * ((1 - value) / (2 - value) + value / (1 + value))
        variance = (value * (1 - value) * pairs / (own * other)).sum() / len(own) ** 2
        return float(
            abs(value - chance) - grain / 2 - stats.norm.ppf((1 + CONFIDENCE) / 2) * variance**0.5
        )

    low, high = (optimize.brentq(excess, end, chance) if excess(end) > 0 else end for end in (0, 1))
    return float(low), float(high)


def t_factor(degrees_of_freedom: ArrayLike) -> Any:
    return stats.t.ppf((1 + CONFIDENCE) / 2, degrees_of_freedom)


def mean(values: Array) -> Any:
    return values.mean(-1)
