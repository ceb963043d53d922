"""`mbrl report`: what it shows."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from mbrl.analysis import canvas, comparisons, curve_plots, measures, metric_plots, tables
from mbrl.analysis.loading import Loaded, load, renamed
from mbrl.analysis.metric_plots import Panel
from mbrl.analysis.page import Item, write_page
from mbrl.analysis.paper import paper_table
from mbrl.errors import InputError

_METRIC_FIGURES = {
    ("success", "Success", "The share of evaluation episodes, where the task reports it."): [
        Panel("at the last step", "eval/success"),
        Panel("at any step", "eval/success_once"),
    ],
    ("data", "Real against cyber data", "Steps in the model, value-gradient rollouts included."): [
        Panel("cyber steps", "cyber_steps", log=True)
    ],
    (
        "model_error",
        "Model error",
        "Scaled squared error on each new real batch before it is fitted, and on held-out rows. "
        "Predicting the mean scores 1.",
    ): [Panel("error", "model/(fresh|holdout)_error", log=True)],
    (
        "predicted_return",
        "Predicted against real return",
        "Over ten steps from the same states, with the same policy.",
    ): [Panel("ten-step return", "model/(predicted|real)_return")],
    (
        "value_gradient",
        "Value-gradient tracking",
        "Its size, its cosine with the likelihood-ratio gradient and between members, and how far "
        "each kind of update moved the policy in a round.",
    ): [
        Panel("gradient norm", "vg/grad_norm", log=True),
        Panel("cosine with likelihood ratio", "vg/cosine"),
        Panel("cosine between members", "vg/member_agreement"),
        Panel("KL by real updates", "vg/kl_real", log=True),
        Panel("KL by cyber updates", "vg/kl_cyber", log=True),
        Panel("KL by value gradients", "vg/kl_vg", log=True),
    ],
    ("options", "Options", "Their shares of the real steps, and how long one stays in charge."): [
        Panel("share", r"real/option_share_\d+"),
        Panel("steps in charge", "real/option_duration"),
    ],
}
_SCHEDULE = [
    Panel("real share (a2)", "schedule/real_share", log=True),
    Panel("a0 and a1", "schedule/(guided_resets|stored_starts)"),
    Panel("horizon", "schedule/horizon"),
    Panel("sum of rewards", "schedule/reward"),
    Panel("rank", "schedule/rank_.*"),
    Panel("weight transfers so far", "schedule/transfer"),
]


CRASHES = (
    "From its crash on, a seed counts with the lowest return of its task, and reaches no threshold."
)
_BANDS = {
    "ci": "with 95% intervals",
    "sem": "with their standard errors",
    "range": "with the seeds' range",
    "seeds": "with a thin line for each seed",
}


class View(NamedTuple):
    band: str = "ci"
    x: str | None = None
    y: str | None = None


def write_report(
    sources: list[str],
    out: Path,
    threshold: float | None = None,
    baseline: str | None = None,
    renames: Sequence[str] = (),
    view: View = View(),  # noqa: B008
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns how each source was read, and the summary table, as text."""
    loaded = load(sources, x=view.x, y=view.y)
    names = dict(_old_and_new(text, loaded) for text in renames)
    curves, metrics, read = renamed(loaded, names) if names else loaded
    if baseline is not None:
        comparisons.check_baseline(curves, baseline := names.get(baseline, baseline))
    if (own := curves[curves["seed"].notna()]).size:  # published means of other tasks are left out
        beside = (comparisons.published_for(curves, task) for task in own["task"].unique())
        curves = curves[curves.index.isin(pd.concat([own, *beside]).index)]
    finals = tables.final_returns(curves)
    thresholds = _thresholds(finals, threshold, baseline)
    with canvas.style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        returns, *figures = _figures(curves, metrics, thresholds, view)
        items = [
            returns,
            *_tables(curves, finals, thresholds, baseline),
            *figures,
            Item("sources", "Sources", "What each file became, and from which columns.", read),
        ]
        write_page(out, items, curves, read["source"], view)
    return read, tables.readable(finals)


def _old_and_new(text: str, loaded: Loaded) -> tuple[str, str]:
    """OLD=NEW, where either may hold an = itself."""
    known = {*loaded.curves["task"], *loaded.curves["method"]}
    splits = [(text[:at], text[at + 1 :]) for at, mark in enumerate(text) if mark == "="]
    if not splits or not splits[-1][1]:
        raise InputError(f"--rename takes OLD=NEW, not {text!r}.")
    return next((pair for pair in reversed(splits) if pair[0] in known), splits[-1])


def _thresholds(
    finals: pd.DataFrame, given: float | None, baseline: str | None
) -> dict[str, float]:
    """By default the baseline's mean final return, or else the weakest method's."""
    ours = finals[finals["counted"].notna()]
    if given is not None:
        return dict.fromkeys(ours["task"], given)
    lowest = ours.groupby("task")["return"].min()
    return dict(lowest) | dict(ours[ours["method"] == baseline].set_index("task")["return"])


def _tables(
    curves: pd.DataFrame, finals: pd.DataFrame, thresholds: dict[str, float], baseline: str | None
) -> Iterator[Item]:
    yield Item(
        "summary",
        "Final return",
        "The mean over seeds, at the most steps that a method's complete seeds all reached. "
        f"{CRASHES} One seed, or seeds that are all equal, give no interval.",
        finals,
    )
    yield Item(
        "published",
        "Beside published results",
        "Above or below where Welch's t-test has p < 0.05, and otherwise level. The tests are not "
        "corrected for their number.",
        comparisons.against_published(curves),
    )
    if not thresholds:
        return
    yield Item("paper", "Tasks by methods", "The highest mean is bold.", paper_table(curves))
    yield Item(
        "efficiency",
        "Cost of reaching the threshold",
        "Medians over all seeds. The area is the mean return along the curve, up to the budget "
        f"that the task's complete runs share. {CRASHES}",
        tables.efficiency(curves, thresholds),
    )
    if baseline is not None:
        yield Item(
            "samples_saved",
            f"Real samples saved against {baseline}",
            "A share of the baseline's mean steps to the threshold. A seed that crashed before it "
            "got there counts with the longer budget of the two methods. So does one of the method "
            "that never got there, and one of the baseline with its own steps; the figure is then "
            "only a bound.",
            comparisons.samples_saved(curves, baseline, thresholds),
        )
        yield Item(
            "improvement",
            f"Probability of improvement over {baseline}",
            "At the budget that the two methods share. A crashed seed loses, and one that is on "
            "its way is left out.",
            comparisons.probability_of_improvement(curves, baseline),
        )
    if len(thresholds) > 1:
        yield Item(
            "iqm",
            "Interquartile mean",
            "At the budget that each task's complete runs share, with its lowest return as 0 and "
            f"its highest as 1. {CRASHES} Compare only methods that ran the same tasks.",
            comparisons.interquartile_mean(curves),
        )


def _figures(
    curves: pd.DataFrame, metrics: pd.DataFrame, thresholds: dict[str, float], view: View
) -> Iterator[Item]:
    ordered = curves.assign(published=curves["seed"].isna()).sort_values(["published", "method"])
    styles = canvas.method_styles(ordered["method"].unique())
    y = view.y or "return"

    def against(x: str) -> Figure | None:
        if x not in curves or curves[[x, "return"]].dropna().empty:
            return None
        figure = curve_plots.plot_curves(curves, view.band, x=x, colors=styles, with_mean=True)
        for panel in figure.axes:
            panel.set_ylabel(panel.get_ylabel().replace("return", y))
            panel.set_xlabel(view.x if view.x and x == "real_steps" else panel.get_xlabel())
        return figure

    title = view.y or "Return"
    bands = f"Means over seeds, {_BANDS[view.band]}. A line is faint where some seeds have no data."
    yield Item("return", f"{title} against {view.x or 'real steps'}", bands, against("real_steps"))
    yield Item(
        "return_by_rounds", f"{title} against offline rounds", bands, against("offline_rounds")
    )
    caption = "Evaluation time is left out."
    yield Item("return_by_time", f"{title} against CPU time", caption, against("cpu_seconds"))
    if thresholds:
        figure = curve_plots.plot_thresholds(curves, thresholds, colors=styles)
        yield Item("threshold", "Steps to the threshold", "One mark per seed.", figure)
    if len(thresholds) > 1:
        figure = curve_plots.plot_profiles(curves, colors=styles)
        yield Item("profile", "Performance profile", "Of the interquartile mean's scores.", figure)
    for (name, title, caption), panels in _METRIC_FIGURES.items():
        yield Item(name, title, caption, metric_plots.metric_figure(metrics, styles, panels))
    caption = "Each round's plan and what came of it, as means over seeds."
    yield Item(
        "schedule",
        "Schedule",
        caption,
        metric_plots.metric_figure(_scheduled(metrics), styles, _SCHEDULE),
    )
    yield Item(
        "phases", "Time per phase", "Means over seeds.", metric_plots.phase_figure(metrics, styles)
    )


def _scheduled(metrics: pd.DataFrame) -> pd.DataFrame:
    """The rows of tasks where some plan varies, with rewards and transfers as running sums."""
    if "schedule/real_share" not in metrics:
        return metrics.iloc[:0]
    plan = metrics[["schedule/real_share", "schedule/horizon", "schedule/stored_starts"]]
    rows = metrics[plan.groupby(metrics["task"]).transform("nunique").max(axis=1) > 1]
    summed = [name for name in ("schedule/reward", "schedule/transfer") if name in rows]
    return rows.assign(**rows.groupby(measures.RUN)[summed].cumsum())
