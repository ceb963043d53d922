"""Data in and out, offline rounds and warm starts."""

import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import mbrl
from examples.my_model import Linear
from mbrl.cli import main
from mbrl.dynamics.cyber import Distortion
from mbrl.store.saved import SavedRun
from tests.helpers import (
    POINT,
    ROOT,
    assert_identical,
    assert_same_run,
    exact_env,
    make_batch,
    train_tiny,
)
from tests.toy_tasks import Awkward, Clock

OFFLINE = {"offline.rounds": 4, "eval.every": 40}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return train_tiny(out=tmp_path_factory.mktemp("source"), steps=90)


@pytest.fixture
def data(source):
    return mbrl.load_transitions(source)


def given(run):
    rows = run.metrics[0]["given_rows"]
    return {name: array[:rows] for name, array in mbrl.load_transitions(run).items()}


@pytest.mark.parametrize("out", ["é/data.npz", "minari:tests/data-v0", "source"])
@pytest.mark.parametrize(
    ("task", "method"),
    [("Hopper-v5", "dyna"), ("CartPole-v1", "dyna-ppo-kl"), (Awkward, "dyna-hppo")],
)
def test_episode_ends_and_time_limits_survive_the_round_trip(task, method, out, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").resolve()))
    settings = {"task.args.max_episode_steps": 17} if isinstance(task, str) else {}
    first = train_tiny(task, method, "source", settings)
    assert out == "source" or main(["export", "source", "--out", out]) == 0
    second = train_tiny(task, method, settings=settings, data=out, steps=20)
    sent, received = mbrl.load_transitions(first), given(second)
    assert sent["terminated"].any() and (sent["truncated"].any() or task is Awkward)
    sent["truncated"][-1] = not sent["terminated"][-1]  # nothing can follow in another run
    np.testing.assert_equal(received, sent)
    rows = [
        SavedRun(run, imports=False).real_buffer.data.observation[:100] for run in (first, second)
    ]
    torch.testing.assert_close(*rows)  # with the time feature
    assert [row["real_steps"] for row in second.metrics] == [0, 20]


def test_d4rls_names_with_and_without_next_observations(data):
    d4rl = {"observations": data["observation"], "Actions": data["action"].astype(float)}
    d4rl |= {"rewards": data["reward"][:, None], "terminals": data["terminated"] * 1.0}
    d4rl |= {"timeouts": data["truncated"], "infos/qpos": np.array([None])}
    np.savez("whole.npz", next_observations=data["next_observation"], **d4rl)
    np.savez("short.npz", **d4rl)
    np.testing.assert_equal(given(train_tiny(data="whole.npz", steps=20)), data)
    short = given(train_tiny(out="short", data="short.npz", steps=20))
    assert np.array_equal(short["next_observation"], data["next_observation"][~data["truncated"]])
    assert np.flatnonzero(short["truncated"]).tolist() == list(range(13, 84, 14))


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("observation", lambda x: x[:, :1], "observation has size 1, and the task's has 2"),
        ("reward", lambda x: x[1:], r"reward has shape \[89\], for 90"),
        ("action", lambda x: x.repeat(2, 1), r"shape \[90, 1\], not \[90, 2\]"),
        ("reward", lambda x: np.where(np.arange(90) == 7, np.nan, x), "NaN or infinite in row 7"),
        ("action", lambda x: x + 2, "most of its actions are out of bounds"),
        ("action", lambda x: x.astype(object), "action is a pickled array"),
        ("terminated", lambda x: x + 0.5, "only true and false"),
        ("reward", lambda x: None, "no array named reward"),
    ],
)
def test_bad_data_is_refused_by_name_before_any_work(data, name, spoil, message):
    spoilt = data | {name: spoil(data[name])}
    np.savez("bad.npz", **{key: array for key, array in spoilt.items() if array is not None})
    with pytest.raises(mbrl.InputError, match=message):
        train_tiny(data="bad.npz")
    assert not Path("run").exists()


def test_data_that_cannot_fit_is_refused_from_its_header(source):
    with zipfile.ZipFile("huge.npz", "w") as archive, archive.open("observation.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 2)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(mbrl.InputError, match="GB of memory"):
        train_tiny(data="huge.npz")
    with pytest.raises(mbrl.InputError, match=r"90 rows pass real\.capacity"):
        train_tiny(data=source, settings={"real.capacity": 50})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"train {POINT} --steps 0", "needs --data and --offline.rounds"),
        (f"train {POINT} --offline.rounds 3", "needs --data"),
        (f"train {POINT} --data nowhere.npz", "No such file"),
        (f"train {POINT} --data minari:none/such-v0", "not found"),
        ("export SOURCE --out data.csv", "must be a FILE.npz"),
        ("export SOURCE --out mine.npz", "would be overwritten"),
    ],
)
def test_a_wrong_command_names_its_cause(words, message, source, capsys, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").resolve()))
    Path("mine.npz").touch()
    assert main(words.replace("SOURCE", str(source.path)).split()) == 2
    assert message in capsys.readouterr().err


def test_offline_rounds_use_the_task_for_evaluation_only():
    made = []

    def factory():
        made.append(gym.wrappers.RecordEpisodeStatistics(Clock()))
        return made[-1]

    earlier = train_tiny(Clock, out="earlier")
    rows = train_tiny(factory, data=earlier, steps=0, settings=OFFLINE).metrics
    assert {(row["real_steps"], row["given_rows"]) for row in rows} == {(0, 100)}
    assert [row["offline_rounds"] for row in rows if "eval/return" in row] == [0, 2, 4]
    assert made[1].episode_lengths == made[1].episode_count == 0 and rows[-1]["vg/updates"] > 0


@pytest.mark.parametrize("method", ["dyna", "dyna-sac", "pets"])
def test_an_offline_run_goes_on_online_and_resumes_exactly_without_its_data(method, data):
    np.savez("data.npz", **data)
    arguments = {"method": method, "data": "data.npz", "steps": 40, "settings": OFFLINE}
    straight = train_tiny(out="straight", **arguments)
    train_tiny(callbacks=[lambda training, row: row["offline_rounds"] == 2], **arguments)
    Path("data.npz").unlink()
    assert_same_run(mbrl.resume("run", quiet=True), straight)
    assert [row["real_steps"] for row in straight.metrics] == [0] * 5 + [20, 40]


def test_the_penalty_worked_by_hand(generator):
    env = exact_env(reward=lambda state, action: torch.ones(len(state)))
    env.model.member_means = lambda state, action: torch.stack([state, -state]).expand(2, -1, 2)
    env.observe(make_batch(next_observation=[[-1], [1]], reward=[-1, 1]))
    step = env.step(torch.tensor([[0.25]]), torch.zeros(1, 1), generator, distortion=Distortion(2))
    assert step.reward.item() == 0.5


def test_the_penalty_acts_offline_only_and_needs_members(source):
    settings = {"offline.rounds": 1, "offline.penalty": 1e4}
    _, offline, online = train_tiny(data=source, steps=20, settings=settings).metrics
    assert offline["cyber/mean_reward"] < -10 < online["cyber/mean_reward"]
    with pytest.raises(mbrl.InputError, match=r"offline\.penalty needs members"):
        train_tiny(out="linear", data=source, settings=settings, model=Linear)


def test_a_report_keeps_given_data_apart_and_draws_offline_runs_against_rounds(source):
    train_tiny(out="runs/a", label="ours")
    train_tiny(out="runs/b", label="ours", seed=1, data=source)
    train_tiny(out="runs/c", data=source, steps=0, settings=OFFLINE)
    curves = mbrl.analysis.load_curves("runs")
    assert curves["method"].nunique() == 3
    assert curves["offline_rounds"].dropna().tolist() == [0, 2, 4]
    assert main(["report", "runs"]) == 0
    assert Path("report/figures/return_by_rounds.png").exists()


def test_a_warm_start_has_the_model_and_agent_but_no_buffer_or_warm_up(source, data):
    def inspect(training, row):
        seen.append((len(training.real_buffer), int(training.model.ensemble.input_scaler.count)))

    seen = []
    run = train_tiny(init_from=source, steps=20, callbacks=[inspect])
    assert run.metrics[0]["eval/return"] == source.final_return
    assert seen == [(20, 110)]


@pytest.mark.parametrize(("first", "second"), [(2, 1), (1, 2)])
def test_a_model_warm_starts_another_method_whatever_is_averaged(first, second):
    source = train_tiny(out="source", settings={"model.averaging": first})
    run = train_tiny(method="pets", init_from=source, settings={"model.averaging": second})
    assert (run.config.model.members, run.config.model.gated) == (3, True) and run.is_complete


@pytest.mark.parametrize(("first", "second"), [("", "learned"), ("learned", "")])
def test_a_warm_start_may_gain_or_lose_a_termination_rule(first, second):
    source = train_tiny("InvertedPendulum-v5", out="source", settings={"task.termination": first})
    settings = {"task.termination": second, "model.learning_rate": 1e-30}
    run = train_tiny("InvertedPendulum-v5", init_from=source, settings=settings)
    old, new = (mbrl.load_model(each) for each in (source, run))
    assert_identical(old.dynamics.ensemble.net.weight0, new.dynamics.ensemble.net.weight0)
    assert (new.cyber_env.termination is None) == (second == "learned")
    assert new.predict([0, 0.5, 0, 0], [0])[2]


@pytest.mark.parametrize("termination", ["", "learned"])
def test_a_released_run_warm_starts_a_changed_task(termination):
    old = mbrl.Run(ROOT / "tests/runs/format-1/dyna")
    settings = {"task.args.g": 12, "task.termination": termination}
    settings |= {"model.learning_rate": 1e-30}
    run = train_tiny("Pendulum-v1", init_from=old, steps=20, settings=settings)
    first, second = (mbrl.load_model(each).dynamics.ensemble.net for each in (old, run))
    assert_identical(first.weight1, second.weight1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "Pendulum-v1"}, "its observation size is 2, not 3"),
        ({"settings": {"model.hidden": [9]}}, r"its model.hidden is \[8\], not \[9\]"),
        (
            {
                "method": "dyna-sac",
                "settings": {"agent.activation": "hardswish", "agent.critic_prior": True}
                | {"agent.policy_norm": True, "agent.critic_gated": True, "agent.overreach": 0.1},
            },
            "an agent of ppo is not one of sac",
        ),
    ],
)
def test_other_sizes_are_refused_with_the_difference_named(arguments, message, source):
    with pytest.raises(mbrl.InputError, match=message):
        train_tiny(init_from=source, **arguments)
    assert not Path("run").exists()


@pytest.mark.parametrize("out", ["data.npz", "minari:tests/data-v0", "dict"])
def test_data_of_another_task_or_repeat_is_refused_and_other_arguments_are_not(out, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").resolve()))
    short = {"task.args.max_episode_steps": 10}
    first = train_tiny("Walker2d-v5", "ppo", "first", short, steps=30)
    assert out == "dict" or main(["export", "first", "--out", out]) == 0
    arguments = {"data": mbrl.load_transitions(first) if out == "dict" else out, "steps": 1}
    with pytest.raises(mbrl.InputError, match="its task is Walker2d-v5, not HalfCheetah-v5"):
        train_tiny("HalfCheetah-v5", **arguments)
    with pytest.raises(mbrl.InputError, match="its action_repeat is 1, not 2"):
        train_tiny("Walker2d-v5", settings={"task.action_repeat": 2}, **arguments)
    run = train_tiny("Walker2d-v5", settings={"task.args.ctrl_cost_weight": 0}, **arguments)
    assert run.metrics[0]["given_rows"] == 30


def test_data_is_known_by_its_content(data, caplog):
    for seed, (name, rows) in enumerate([("a", 90), ("b", 90), ("a", 60)]):
        np.savez(name, costs=data["reward"], **{key: x[:rows] for key, x in data.items()})
        train_tiny(out=f"runs/{seed}", seed=seed, data=f"{name}.npz", steps=1)
    seeds = mbrl.analysis.load_curves("runs").groupby("method")["seed"].unique()
    assert seeds.map(list).tolist() == [[0, 1], [2]] and "costs" in caplog.text
    with pytest.raises(mbrl.InputError, match="on other data"):
        train_tiny(out="runs/0", data="a.npz", steps=1)
    assert train_tiny(out="runs/0", data="b.npz", steps=1).is_complete
