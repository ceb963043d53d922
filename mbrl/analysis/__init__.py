"""Loading, statistics, plots and the report, in pandas. Imports no torch."""

from mbrl.analysis.loading import load_curves, load_metrics
from mbrl.analysis.measures import (
    area_under_curve,
    interquartile_mean,
    mean_curves,
    probability_of_improvement,
    return_at,
    samples_saved,
    time_to_threshold,
)
from mbrl.analysis.resampling import bootstrap

__all__ = [
    "area_under_curve",
    "bootstrap",
    "interquartile_mean",
    "load_curves",
    "load_metrics",
    "mean_curves",
    "probability_of_improvement",
    "return_at",
    "samples_saved",
    "time_to_threshold",
]
