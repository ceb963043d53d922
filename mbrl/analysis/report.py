"""`mbrl report`: one page, with its figures and tables as files beside it."""

import base64
import warnings
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from mbrl.analysis import canvas, measures, plots, tables
from mbrl.analysis.loading import load
from mbrl.analysis.plots import Panel
from mbrl.errors import InputError


class Item(NamedTuple):
    name: str
    title: str
    caption: str
    content: pd.DataFrame | Figure | None


_METRIC_FIGURES = {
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
        Panel("gradient norm", "vg/(reward_|value_)?grad_norm", log=True),
        Panel("cosine", "vg/(cosine|member_agreement)"),
        Panel("KL", "vg/kl_.*", log=True),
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


def write_report(
    sources: list[str], out: Path, threshold: float | None = None, baseline: str | None = None
) -> pd.DataFrame:
    """Returns the summary table, as text."""
    curves, metrics = load(sources)
    if baseline is not None:
        measures.check_baseline(curves, baseline)
    finals = tables.final_returns(curves)
    thresholds = _thresholds(finals, threshold, baseline)
    try:
        (out / "figures").mkdir(parents=True, exist_ok=True)
        (out / "tables").mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from error
    tables.to_csv(curves, out / "curves.csv")

    with canvas.style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        items = [
            *_tables(curves, finals, thresholds, baseline),
            *_figures(curves, metrics, thresholds),
        ]
        sections = [section for item in items if (section := _write(item, out))]
    template = files("mbrl.analysis").joinpath("report.html.jinja").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(sections=sections)
    (out / "report.html").write_text(page, encoding="utf-8")
    return tables.readable(finals)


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
        "The mean of the last evaluation over the counted seeds, which are those that reached it. "
        "Intervals resample seeds; one seed gives none.",
        finals,
    )
    if not thresholds:
        return
    yield Item(
        "efficiency",
        "Cost of reaching the threshold",
        "Medians over all seeds. The area is the mean return along the curve, over the steps that "
        "the task's runs share.",
        tables.efficiency(curves, thresholds),
    )
    if baseline is not None:
        yield Item(
            "samples_saved",
            f"Real samples saved against {baseline}",
            "A share of the baseline's mean steps to the threshold. A seed that never reached it "
            "counts with the whole budget, so the figure is then only a bound.",
            measures.samples_saved(curves, baseline, thresholds),
        )
        yield Item(
            "improvement",
            f"Probability of improvement over {baseline}",
            "At the most steps that each task's runs share. A missing seed loses.",
            measures.probability_of_improvement(curves, baseline),
        )
    if len(thresholds) > 1:
        yield Item(
            "iqm",
            "Interquartile mean",
            "At the most steps that each task's runs share, with its lowest return as 0 and its "
            "highest as 1. A missing seed scores 0. Compare only methods that ran the same tasks.",
            measures.interquartile_mean(curves),
        )


def _figures(
    curves: pd.DataFrame, metrics: pd.DataFrame, thresholds: dict[str, float]
) -> Iterator[Item]:
    ordered = curves.assign(published=curves["seed"].isna()).sort_values(["published", "method"])
    styles = canvas.method_styles(ordered["method"].unique())
    bands = "Means over seeds with 95% intervals. A line is faint where some seeds have no data."
    yield Item("return", "Return against real steps", bands, plots.return_figure(curves, styles))
    by_time = plots.return_figure(curves, styles, "cpu_seconds")
    yield Item("return_by_time", "Return against CPU time", "Evaluation time is left out.", by_time)
    if thresholds:
        figure = plots.threshold_figure(measures.time_to_threshold(curves, thresholds), styles)
        yield Item("threshold", "Steps to the threshold", "One mark per seed.", figure)
    for (name, title, caption), panels in _METRIC_FIGURES.items():
        yield Item(name, title, caption, plots.metric_figure(metrics, styles, panels))
    caption = "Each round's plan and what came of it, as means over seeds."
    yield Item(
        "schedule", "Schedule", caption, plots.metric_figure(_scheduled(metrics), styles, _SCHEDULE)
    )
    yield Item("phases", "Time per phase", "Means over seeds.", plots.phase_figure(metrics, styles))


def _scheduled(metrics: pd.DataFrame) -> pd.DataFrame:
    """The rows of tasks where some plan varies, with rewards and transfers as running sums."""
    if "schedule/real_share" not in metrics:
        return metrics.iloc[:0]
    plan = metrics[["schedule/real_share", "schedule/horizon", "schedule/stored_starts"]]
    rows = metrics[plan.groupby(metrics["task"]).transform("nunique").max(axis=1) > 1]
    summed = [name for name in ("schedule/reward", "schedule/transfer") if name in rows]
    return rows.assign(**rows.groupby(measures.RUN)[summed].cumsum())


def _write(item: Item, out: Path) -> dict[str, object] | None:
    """Writes the item's files, and returns its section of the page."""
    content, section = item.content, dict[str, object](item._asdict())
    if isinstance(content, Figure):
        image = out / "figures" / f"{item.name}.png"
        content.savefig(image)
        content.savefig(image.with_suffix(".pdf"))
        width = round(96 * content.get_figwidth())
        return section | {"image": base64.b64encode(image.read_bytes()).decode(), "width": width}
    if content is None or content.empty:
        return None
    file, text = out / "tables" / f"{item.name}.csv", tables.readable(content)
    tables.to_csv(content, file)
    file.with_suffix(".md").write_text(tables.to_markdown(text), encoding="utf-8")
    file.with_suffix(".tex").write_text(tables.to_latex(text), encoding="utf-8")
    return section | {"header": list(text.columns), "rows": text.to_numpy().tolist()}
