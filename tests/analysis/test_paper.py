import pandas as pd
import pytest

from mbrl.analysis import paper_table, plot_curves
from mbrl.analysis.tables import final_returns
from tests.analysis.test_measures import curves, finals

OURS = curves(a=finals(100, 200, 600), b=finals(400, 500, 600))


def published(*steps):
    columns = {"real_steps": steps, "return": [4 * step for step in steps], "sd": 40, "seeds": 4}
    return pd.DataFrame({"task": "T", "method": "paper", **columns})


@pytest.mark.parametrize(
    ("error", "cells"),
    [("sem", ["300 ± 153", "500 ± 58"]), ("sd", ["300 ± 265", "500 ± 100"])],
)
def test_cells_worked_by_hand(error, cells):
    assert paper_table(OURS, error=error).data.loc["T"].tolist() == cells


def test_published_means_are_at_our_budget_or_left_out():
    both = pd.concat([OURS, published(50, 300)], ignore_index=True)
    assert paper_table(both).data.loc["T", "paper (published)"] == "400 ± 20"
    assert final_returns(both).iloc[-1][["real_steps", "return"]].tolist() == [100, 400]
    assert paper_table(both, 50).data.loc["T"].tolist() == ["150 ± 76", "250 ± 29", "200 ± 20"]
    late = pd.concat([OURS, published(200, 300)], ignore_index=True)
    assert list(paper_table(late).columns) == list(final_returns(late)["method"]) == ["a", "b"]


def test_the_best_is_bold_and_names_stay_text_in_every_form():
    table = paper_table(OURS.replace({"a": "<i>a_1&", "T": "[5%]"}))
    latex, html = table.to_latex(), table.to_html()
    assert r"{[}5\%] & 300 $\pm$ 153 & \bfseries 500 $\pm$ 58 \\" in latex
    assert r"\textless{}i\textgreater{}a\_1\&" in latex and "at 100 real steps" in latex
    assert "<i>" not in html and "&lt;i&gt;a_1" in html and html.count("bold") == 1
    assert "**500 ± 58**" in table.to_markdown() and "**300" not in table.to_markdown()


def test_the_caption_names_seeds_that_are_left_out_or_crashed():
    short = OURS[(OURS["real_steps"] < 100) | (OURS["seed"] > 0)].replace({"a": "<a>"})
    status = short["method"].map({"<a>": "interrupted", "b": "failed"})
    table = paper_table(short.assign(status=status.where(short["seed"] == 0, "complete")))
    assert "3 seeds of <a> on T, 1 left out." in table.caption
    assert "3 seeds of b on T, 1 crashed." in table.to_markdown() and "<a>" not in table.to_html()


def test_cells_have_the_digits_that_tell_them_apart():
    close = curves(a=finals(-4.6, -4.7), b=finals(-5.3, -5.4), c=finals(-110, -120))
    cells = [cell.split()[0] for cell in paper_table(close).data.loc["T"]]
    assert [*map(float, cells)] == pytest.approx([-4.65, -5.35, -115], abs=0.051)


def test_a_figure_shows_in_a_notebook():
    assert plot_curves(OURS)._repr_png_().startswith(b"\x89PNG")
