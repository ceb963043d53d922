import numpy as np
import pandas as pd
import pytest

from mbrl import analysis
from mbrl.analysis.tables import efficiency, final_returns


def curves(task="T", status="complete", **methods):
    """Each method is a list of seeds, each a dictionary from steps to returns."""
    rows = [
        (task, method, seed, steps, value, steps / 10, status)
        for method, seeds in methods.items()
        for seed, curve in enumerate(seeds)
        for steps, value in curve.items()
    ]
    columns = ["task", "method", "seed", "real_steps", "return", "cpu_seconds", "status"]
    return pd.DataFrame(rows, columns=columns)


def finals(*returns):
    return [{0: 0, 100: value} for value in returns]


UNEVEN = curves(a=[{0: 0, 100: 10, 200: 40}, {0: 0, 50: 20, 150: 30}])


def test_curves_on_different_grids_are_aligned_without_extrapolation():
    means = analysis.mean_curves(UNEVEN)
    assert means["real_steps"].tolist() == [0, 50, 100, 150, 200]
    assert means["mean"].tolist() == [0, 12.5, 17.5, 27.5, 40]
    assert means["seeds"].tolist() == [2, 2, 2, 2, 1]
    assert means["low"].isna().tolist() == [False] * 4 + [True]


def test_return_and_area_at_a_budget():
    assert analysis.return_at(UNEVEN)["return"].tolist() == [25, 30]
    assert analysis.return_at(UNEVEN, 200)["return"].fillna(-1).tolist() == [40, -1]
    assert analysis.area_under_curve(UNEVEN, 100)["area"].tolist() == [5, (500 + 1125) / 100]


def test_a_seed_that_never_reaches_the_threshold_is_reported():
    table = analysis.time_to_threshold(UNEVEN, 35)
    assert table[["reached", "real_steps", "cpu_seconds"]].to_numpy().tolist() == [
        [True, 200, 20],
        [False, 150, 15],
    ]
    assert efficiency(UNEVEN, {"T": 35})[["reached", "seeds", "real_steps"]].iloc[0].tolist() == [
        1,
        2,
        np.inf,
    ]


def test_a_crashed_seed_is_named():
    crashed = curves(status="failed", a=[{0: 0}]).assign(seed=7)
    [row] = final_returns(pd.concat([curves(a=finals(1, 3)), crashed])).to_dict("records")
    assert (row["return"], row["counted"], row["seeds"], row["note"]) == (2, 2, 3, "failed: seed 7")


def test_samples_saved():
    table = curves(
        base=[{400: 5}, {400: 0}], ours=[{100: 5, 400: 5}, {100: 0, 200: 5}], quits=[{50: 0}]
    )
    found = analysis.samples_saved(table, "base", 5).set_index("method")
    assert found.loc["ours", ["saved", "reached", "baseline_reached"]].tolist() == [0.625, 2, 1]
    assert found.loc["quits", "saved"] == 0


def test_probability_of_improvement_averages_over_tasks():
    table = pd.concat(
        [curves(a=finals(1, 3), b=finals(1, 2)), curves("U", a=finals(9), b=finals(1))]
    )
    [row] = analysis.probability_of_improvement(table, "b").to_dict("records")
    assert row["probability"] == ((0.5 + 0 + 1 + 1) / 4 + 1) / 2
    assert np.isnan(row["low"])


def test_interquartile_mean_of_normalised_tasks():
    table = pd.concat([curves(a=finals(0, 4)), curves("U", a=finals(600, 9000))])
    found = analysis.interquartile_mean(table, scales={"T": (0, 10), "U": (0, 1000)})
    assert found["iqm"].tolist() == [0.5]


def test_intervals_resample_within_each_task():
    table = pd.concat([curves(a=finals(1, 1, 1)), curves("U", a=finals(9, 9, 9))])
    found = analysis.interquartile_mean(table, scales={"T": (0, 10), "U": (0, 10)})
    assert found[["low", "high"]].iloc[0].tolist() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize(
    ("statistic", "truth"),
    [(lambda a, b: a.mean(-1), 10), (lambda a, b: 1 - a.mean(-1) / b.mean(-1), 0.5)],
)
def test_intervals_cover_the_truth_95_times_in_100(seeds, statistic, truth):
    samples = np.random.default_rng(0).normal([[10], [20]], [[1], [2]], (400, 2, seeds))
    intervals = [analysis.bootstrap(statistic, strata) for strata in samples]
    assert 0.87 <= np.mean([low <= truth <= high for _, low, high in intervals]) <= 0.98
