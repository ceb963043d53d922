"""Loading, statistics, plots and the report, in pandas. Imports no torch."""

from mbrl.analysis.comparisons import (
    against_published,
    interquartile_mean,
    performance_profile,
    probability_of_improvement,
    samples_saved,
)
from mbrl.analysis.curve_plots import plot_curves, plot_profiles, plot_thresholds
from mbrl.analysis.loading import load_curves, load_metrics, load_sources
from mbrl.analysis.measures import area_under_curve, mean_curves, return_at, time_to_threshold
from mbrl.analysis.paper import paper_table
from mbrl.analysis.resampling import bootstrap

__all__ = [
    "against_published",
    "area_under_curve",
    "bootstrap",
    "interquartile_mean",
    "load_curves",
    "load_metrics",
    "load_sources",
    "mean_curves",
    "paper_table",
    "performance_profile",
    "plot_curves",
    "plot_profiles",
    "plot_thresholds",
    "probability_of_improvement",
    "return_at",
    "samples_saved",
    "time_to_threshold",
]
