"""What all figures share: the style, the palette and a grid of panels."""

import io
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from mbrl.errors import InputError

# Okabe and Ito's colours, then Paul Tol's: both sets are safe for colour-blind readers.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#888888", "#44AA99", "#AA4499", "#663300"),
)
Style = dict[str, Any]
Styles = Mapping[str, Style]
PANEL_INCHES = (3.6, 2.7)
MAX_LEGEND = 40
# A $ in a name is a dollar, and publishers want TrueType fonts.
SAFE: Any = {"text.parse_math": False, "pdf.fonttype": 42}
LOOK: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "grid.alpha": 0.25,
    "figure.dpi": 130,
}


@contextmanager
def style() -> Iterator[None]:
    """Our look is for those who have chosen none."""
    now: Any = matplotlib.rcParams
    default: Any = matplotlib.rcParamsDefault
    is_styled = any(now[key] != default[key] for key in now.find_all(r"^(axes|font|grid|lines)\."))
    chosen = {key for key in LOOK if is_styled or now[key] != default[key]}
    if now["axes.prop_cycle"] == default["axes.prop_cycle"]:
        chosen.discard("axes.prop_cycle")
    with matplotlib.rc_context(SAFE | {key: LOOK[key] for key in LOOK.keys() - chosen}):
        yield


class StyledFigure(Figure):
    def savefig(self, *args: Any, **options: Any) -> None:
        with matplotlib.rc_context(SAFE):
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows this, even if pyplot was never imported."""
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def method_styles(methods: Iterable[str]) -> dict[str, Style]:
    """One colour per method. Markers tell apart those beyond the palette."""
    colours = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", PALETTE)
    looks = cycle(product(("", "o", "s", "^", "x"), colours))
    return {
        method: {"color": colour, "marker": marker, "markersize": 3, "markevery": 0.15}
        for method, (marker, colour) in zip(methods, looks, strict=False)
    }


_seen: dict[str, None] = {}  # the methods drawn so far, in order


def styles_of(methods: Iterable[str], chosen: Mapping[str, Any] | None = None) -> dict[str, Style]:
    """Unless one is chosen, a method keeps the look that it was first drawn with."""
    methods, chosen = list(methods), chosen or {}
    _seen.update(dict.fromkeys(method for method in methods if method not in chosen))
    own = {
        name: look if isinstance(look, dict) else {"color": look} for name, look in chosen.items()
    }
    styles = method_styles(_seen) | own
    return {method: styles[method] for method in methods}


def visible(look: Style, points: int) -> Style:
    """A lone point needs a marker, and spacing markers by distance would leave it out."""
    return Style(look, marker="o", markevery=None) if points == 1 else look


def short_number(value: float, position: int | None = None) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def grid(
    titles: list[str], legend: Mapping[str, Style], columns: int = 3
) -> tuple[Figure, list[Axes]]:
    """Titled panels over one legend. Margins are fixed, since a layout engine takes seconds."""
    columns = min(columns, len(titles))
    rows, width = math.ceil(len(titles) / columns), max(columns, 1.6) * PANEL_INCHES[0]
    labels = [textwrap.shorten(label, 120) or label[:120] for label in list(legend)[:MAX_LEGEND]]
    per_row = max(1, int(width / (0.7 + 0.065 * max(map(len, labels), default=0))))
    below = 0.55 + 0.2 * math.ceil(len(labels) / per_row)
    height = rows * PANEL_INCHES[1] + below - 0.3
    scale = FontProperties(size=matplotlib.rcParams["axes.labelsize"]).get_size_in_points() / 9
    figure = StyledFigure((scale * width, scale * height))
    margins = {"left": 0.75 / width, "right": 1 - 0.2 / width, "top": 1 - 0.45 / height}
    figure.subplots_adjust(**margins, bottom=below / height, wspace=0.3, hspace=0.5)
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(textwrap.fill(title, 48, max_lines=2))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(short_number))
    if labels:
        figure.legend(_handles(legend), labels, loc="lower center", ncols=per_row, frameon=False)
    return figure, panels


def _handles(legend: Styles) -> list[Line2D]:
    return [Line2D([], [], **Style(look, markevery=None)) for look in legend.values()][:MAX_LEGEND]


def panels(titles: list[str], legend: Styles, given: Any) -> tuple[Figure, list[Axes]]:
    """A new grid, or the user's own Axes, of which the first gets the legend."""
    if given is None:
        return grid(titles, legend, 3 if len(titles) <= 9 else 4)
    axes = list(np.ravel(given))
    if len(axes) < len(titles):
        raise InputError(f"ax needs one Axes for each of {', '.join(titles)}.")
    for panel, title in zip(axes, titles, strict=False):
        panel.set_title(title)
    axes[0].legend(_handles(legend), list(legend)[:MAX_LEGEND])
    return axes[0].get_figure(root=True), axes[: len(titles)]


def log_axis(panel: Axes) -> None:
    panel.set_yscale("log")
    panel.yaxis.set_major_formatter(FuncFormatter(short_number))
    low, high = panel.get_ylim()
    if high < 100 * low:
        close = high < 5 * low
        panel.yaxis.set_major_locator(MaxNLocator(4) if close else LogLocator(subs=(1, 2, 5)))
    panel.minorticks_off()
