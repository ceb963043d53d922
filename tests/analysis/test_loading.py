from pathlib import Path

import gymnasium as gym
import pytest

from mbrl import InputError
from mbrl.analysis import load_curves, load_metrics
from tests.helpers import POINT, ROOT, train_tiny


def test_run_folders_give_tidy_frames():
    run = train_tiny(seed=4)
    last = load_curves(".").iloc[-1]
    assert last[["task", "method", "seed", "real_steps"]].tolist() == [POINT, "dyna", 4, 100]
    assert last[["return", "cpu_seconds"]].tolist() == [
        run.final_return,
        run.metrics[-1]["time/cpu_seconds"],
    ]
    assert load_metrics(run)["vg/cosine"].iloc[-1] == run.metrics[-1]["vg/cosine"]


def test_only_seeds_of_one_experiment_are_pooled():
    changes = [{}, {"seed": 1, "eval.every": 20}, {"discount": 0.5}, {"task.args.reward_scale": 2}]
    for number, settings in enumerate(changes):
        train_tiny(method="ppo", out=f"runs/{number}", settings=settings)
    assert load_curves("runs").groupby(["task", "method"])["seed"].nunique().to_dict() == {
        (f"{POINT} [reward_scale=2]", "ppo [discount=0.99]"): 1,
        (f"{POINT} [reward_scale=default]", "ppo [discount=0.5]"): 1,
        (f"{POINT} [reward_scale=default]", "ppo [discount=0.99]"): 2,
    }


@pytest.mark.parametrize(
    "saved",
    [
        b"steps,return\n1000,1.5\n2000,1234.25\n",
        b"Steps;Return\r\n1000;1,5\r\n2000;1234,25\r\n",
        b"\xef\xbb\xbfMy results,\n\n REAL_STEPS , Return \n1000,1.5\n,\n2000,1234.25",
        b'steps,return\n"1,000",1.5\n"2,000","1,234.25"\n',
        b"steps;return\n1.000;1,5\n2.000;1.234,25\n",
        b"return,steps,note\n1234.25,2e3,caf\xe9\n1.5,1e3,\n",
        "steps\treturn\n1000\t1.5\n2000\t1234.25\n".encode("utf-16"),
    ],
)
def test_a_csv_as_people_save_it_reads_as_a_clean_one(saved):
    Path("theirs.csv").write_bytes(saved)
    found = load_curves("theirs.csv")[["method", "real_steps", "return"]]
    assert found.to_numpy().tolist() == [["theirs", 1000, 1.5], ["theirs", 2000, 1234.25]]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("a,b\n1,2", "no header that names steps and returns"),
        ("steps,return\n1000,1,5", "line 2: 3 fields"),
        ("steps,return\n1,2\n2,oops", "line 3: 'oops' is not a number"),
        ("steps,return\n1,2\n1,3", "appears twice"),
        ("steps;return\n10;1,234", "could have decimals or thousands"),
        ("steps,return\n", "no rows"),
    ],
)
def test_an_unreadable_csv_names_the_cause(saved, message):
    Path("theirs.csv").write_text(saved)
    with pytest.raises(InputError, match=message):
        load_curves("theirs.csv")


def test_stable_baselines3s_monitor():
    monitor = pytest.importorskip("stable_baselines3.common.monitor")
    with monitor.Monitor(gym.make("CartPole-v1", max_episode_steps=4), "logs/monitor.csv") as env:
        for seed in range(2):
            env.reset(seed=seed)
            for action in (0, 1, 0, 1):
                env.step(action)
    found = load_curves("logs")[["task", "real_steps", "return"]]
    assert found.to_numpy().tolist() == [["CartPole-v1", 4, 4], ["CartPole-v1", 8, 4]]


def test_published_means_are_not_mistaken_for_seeds():
    published = load_curves(ROOT / "experiments/published/published_curves.csv")
    assert published["seed"].isna().all()
    record = published.query("method == 'DHMBPO' and task == 'Hopper' and real_steps == 50_000")
    assert record["return"].item() == pytest.approx(3470, abs=1)
