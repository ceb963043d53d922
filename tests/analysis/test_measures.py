import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mbrl import analysis
from mbrl.analysis.resampling import chance_interval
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


def test_a_crashed_seed_is_named_and_counts_with_the_lowest_return():
    crashed = curves(status="failed", a=[{0: 0}]).assign(seed=7)
    [row] = final_returns(pd.concat([curves(a=finals(1, 3)), crashed])).to_dict("records")
    assert (row["return"], row["counted"], row["seeds"], row["note"]) == (
        4 / 3,
        3,
        3,
        "failed: seed 7",
    )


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


def test_seeds_that_end_at_different_steps_all_count():
    table = curves(a=[{0: 0, 100: 900}, {0: 0, 90: 950, 103: 950}, {0: 0, 90: 300, 107: 300}])
    [row] = final_returns(table).to_dict("records")
    assert (row["real_steps"], row["counted"], round(row["return"])) == (100, 3, 717)


def test_a_stopped_run_keeps_its_last_return():
    stopped = curves(status="stopped", a=[{0: 0, 40: 8}]).assign(seed=5)
    assert analysis.return_at(pd.concat([curves(a=finals(2)), stopped]))["return"].tolist() == [
        2,
        8,
    ]


@pytest.mark.parametrize("status", ["running", "complete"])
@pytest.mark.parametrize("begun", [{0: 0}, {0: 0, 10: 9}])
def test_a_method_that_has_just_started_cuts_no_other_comparison_short(status, begun):
    table = pd.concat([curves(a=finals(1, 3, 5), b=finals(0, 2)), curves(status=status, c=[begun])])
    found = analysis.probability_of_improvement(table, "b").set_index("method")
    assert found.loc["a", ["probability", "budget"]].tolist() == [5 / 6, 100]
    if status == "running":
        assert analysis.interquartile_mean(table)["budget"].tolist() == [100, 100]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("crashing", ["a", "b"])
def test_a_crash_never_helps_the_method_that_crashed(crashing, seed):
    random = np.random.default_rng(seed)
    rising = [{0: 0, 50: random.uniform(0, 9), 100: random.uniform(3, 9)} for _ in range(6)]
    sound = curves(a=rising[:3], b=rising[3:])
    victim = (sound["method"] == crashing) & (sound["seed"] == 0)
    crashed = sound.assign(status=np.where(victim, "failed", "complete"))
    crashed = crashed[~victim | (sound["real_steps"] == 0)]

    def standing(table):
        own = [final_returns(table)["return"], efficiency(table, {"T": 5})["area"]]
        own += [analysis.interquartile_mean(table, scales={"T": (0, 9)})["iqm"]]
        against_b = [analysis.samples_saved(table, "b", 5)["saved"]]
        against_b += [analysis.probability_of_improvement(table, "b")["probability"]]
        sign, row = (1, 0) if crashing == "a" else (-1, 1)
        return np.array([each[row] for each in own] + [sign * each[0] for each in against_b])

    assert (standing(crashed) <= standing(sound)).all()


def test_a_crashed_seed_of_the_baseline_counts_with_the_whole_budget():
    crashed = curves(status="failed", b=[{0: 0}]).assign(seed=9)
    table = curves(a=[{0: 0, 100: 5, 200: 5}, {0: 0, 200: 5}], b=[{0: 0, 200: 5}])
    assert analysis.samples_saved(pd.concat([table, crashed]), "b", 5)["saved"].item() == 0.25


def test_separated_seeds_still_give_an_interval():
    table = curves(a=[{0: 0, 50: 9, 100: 9}] * 3, b=finals(5, 6, 7))
    [chance] = analysis.probability_of_improvement(table, "b").to_dict("records")
    assert (chance["probability"], chance["high"]) == (1, 1) and 0.3 < chance["low"] < 0.6
    [saving] = analysis.samples_saved(table, "b", 5).to_dict("records")
    assert saving["low"] < saving["saved"] == 0.5 < saving["high"]


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("shift", [0, 1, 3])
@pytest.mark.parametrize("tasks", [1, 4])
def test_the_interval_of_a_probability_covers_it(seeds, shift, tasks):
    a, b = np.random.default_rng(0).normal(size=(2, 300, tasks, seeds))
    chances, counts = (
        (a[..., None] + shift > b[..., None, :]).mean((1, 2, 3)),
        np.full(tasks, seeds),
    )
    low, high = np.array([chance_interval(chance, counts, counts) for chance in chances]).T
    truth = stats.norm.cdf(shift / 2**0.5)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92 and (low < high).all()


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_intervals_of_the_interquartile_mean_and_the_band_cover_the_truth(seeds):
    def middle(*strata):
        return stats.trim_mean(np.concatenate(strata, -1), 0.25, axis=-1)

    samples = np.random.default_rng(0).normal([[-1], [0], [1]], 1, (300, 3, seeds))
    intervals = [analysis.bootstrap(middle, strata) for strata in samples]
    assert 0.87 <= np.mean([low <= 0 <= high for _, low, high in intervals]) <= 0.99
    table = curves(a=[dict(enumerate(values)) for values in samples[:200, 1].T])
    assert 0.91 <= analysis.mean_curves(table).eval("low <= 0 <= high").mean() <= 0.99


def test_a_performance_profile_weighs_tasks_alike():
    table = pd.concat([curves(a=finals(2, 4, 8, 8)), curves("U", a=finals(60))])
    found = analysis.performance_profile(table, scales={"T": (0, 10), "U": (0, 100)})
    assert found["score"].tolist() == [0, 0.2, 0.4, 0.6, 0.8, 1]
    assert found["share"].tolist() == [1, 0.875, 0.75, 0.25, 0, 0]


@pytest.mark.parametrize(
    ("theirs", "verdict"), [([1, 2, 3], "above"), ([2, 9, 13], "level"), ([30, 32], "below")]
)
def test_a_published_mean_is_passed_only_by_a_significant_difference(theirs, verdict):
    row = {"task": "T", "method": "paper", "real_steps": 100, "return": np.mean(theirs)}
    row |= {"sd": np.std(theirs, ddof=1), "seeds": len(theirs)}
    table = pd.concat([curves("T-v5", a=finals(9, 10, 12)), pd.DataFrame([row])])
    [found] = analysis.against_published(table).to_dict("records")
    assert found["verdict"] == verdict
    assert found["p"] == pytest.approx(stats.ttest_ind([9, 10, 12], theirs, equal_var=False).pvalue)
