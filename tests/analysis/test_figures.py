import io
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from mbrl import InputError, analysis
from mbrl.cli import main
from tests.analysis.test_measures import curves, finals

TWO = curves(a=finals(1, 2, 6), b=finals(4, 5, 6))


def line(panel, label):
    return next(each for each in panel.lines if each.get_label() == label)


@pytest.mark.parametrize(
    ("band", "top"),
    [("ci", 3 + 4.3027 * (7 / 3) ** 0.5), ("sem", 3 + (7 / 3) ** 0.5), ("range", 6)],
)
def test_bands_worked_by_hand(band, top):
    [panel] = analysis.plot_curves(TWO, band).axes
    assert panel.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(top, 1e-4)
    assert line(panel, "a").get_ydata().tolist() == [0, 3]


def test_seeds_are_drawn_on_the_users_axes():
    figure = Figure()
    panel = figure.subplots(1, 2)[1]
    assert analysis.plot_curves(TWO, "seeds", ax=panel, colors={"a": "red"}) is figure
    assert (len(panel.lines), len(panel.collections)) == (8, 0)
    assert line(panel, "a").get_color() == "red"
    with pytest.raises(InputError, match="one Axes for each of T, U"):
        analysis.plot_curves(pd.concat([TWO, TWO.assign(task="U")]), ax=panel)


def test_a_method_has_one_colour_in_all_figures():
    figures = [analysis.plot_curves(TWO), analysis.plot_curves(TWO.query("method == 'b'"))]
    figures += [analysis.plot_thresholds(TWO, 2), analysis.plot_profiles(TWO)]
    [colour] = {line(figure.axes[0], "b").get_color() for figure in figures}
    assert colour != line(figures[0].axes[0], "a").get_color()


def pixels(figure):
    figure.savefig(drawn := io.BytesIO(), format="raw")
    return drawn.getvalue()


def test_a_published_mean_at_a_single_step_is_visible():
    row = {"task": "T", "method": "paper", "real_steps": 100, "return": 5, "sd": 1, "seeds": 3}
    [panel] = analysis.plot_curves(pd.concat([TWO, pd.DataFrame([row])])).axes
    shown = pixels(panel.figure)
    line(panel, "paper (published)").set_alpha(0)
    assert pixels(panel.figure) != shown


def test_the_last_panel_is_the_mean_over_tasks():
    tasks = [curves(f"dm_control/{n}", a=finals(n, n + 2)) for n in (100, 300)]
    *_, panel = analysis.plot_curves(pd.concat(tasks), with_mean=True).axes
    assert (panel.get_title(), line(panel, "a").get_ydata()[-1]) == ("Mean of 2 tasks", 201)


def test_a_saved_pdf_embeds_truetype_and_a_label_stays_text():
    analysis.plot_curves(TWO.replace({"a": r"$\bad{$"})).savefig("figure.pdf")
    data = Path("figure.pdf").read_bytes()
    assert b"/FontFile2" in data and b"/Type3" not in data


def test_rename_takes_names_that_hold_an_equals_sign(capsys):
    TWO.replace({"a": "a [x=1]"}).to_csv("both.csv", index=False)
    words = ["report", "both.csv", "--band", "range", "--rename"]
    assert main([*words, "a [x=1]=ours (k=2)", "--baseline", "a [x=1]"]) == 0
    assert np.unique(pd.read_csv("report/curves.csv")["method"]).tolist() == ["b", "ours (k=2)"]
    assert [main([*words, text]) for text in ("c=d", "b=a [x=1]")] == [2, 2]
    assert "two runs of seed 0" in capsys.readouterr().err


def test_figures_follow_the_users_style_and_their_axes_get_a_legend():
    style = {"axes.prop_cycle": matplotlib.cycler(color=["#123456"]), "axes.titlesize": 17}
    with matplotlib.rc_context(style):
        [panel] = analysis.plot_curves(TWO).axes
    assert (line(panel, "a").get_color(), panel.title.get_size()) == ("#123456", 17)
    assert panel.spines["top"].get_visible()
    analysis.plot_curves(TWO, ax=(own := Figure().subplots()))
    assert [text.get_text() for text in own.get_legend().texts] == ["a (3 seeds)", "b (3 seeds)"]
