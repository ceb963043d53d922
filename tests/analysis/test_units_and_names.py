"""What a log's steps count, and which of its rows belong together."""

import json
from pathlib import Path

import pytest

from mbrl import InputError
from mbrl.analysis import load_curves, load_sources
from tests.analysis.test_other_logs import STEPS, monitor, points, runs, write
from tests.helpers import train_tiny

LIB = "mbpo/default/pets_halfcheetah/2026.01.02/101500"


def test_frames_are_the_tasks_own_steps():
    write({"eval.csv": "episode_reward,frame,step\n5,2000,1000\n"})
    assert points() == [[2000, 5]] and load_sources("logs")["note"].item() == ""


def test_an_unstated_unit_is_named_with_the_way_to_give_another():
    write({"one.csv": STEPS})
    assert "--x 'step*REPEAT+WARMUP'" in load_sources("logs")["note"].item()
    assert points(x="step*4 + 500") == [[500, 1], [540, 2]]
    assert load_sources("logs", x="step*4")["x"].item() == "step*4"


@pytest.mark.parametrize(
    ("config", "steps"),
    [
        ("algorithm: {initial_exploration_steps: 5000}", 5100),
        ("algorithm: {initial_exploration_steps: '${overrides.n}'}\noverrides: {n: 7}", 107),
        ("overrides: {env_cfg: {frame_skip: 4}}", 400),
    ],
)
def test_mbrl_libs_config_says_what_its_steps_leave_out(config, steps):
    write({f"{LIB}/results.csv": "env_step,episode_reward\n100,1\n"})
    write({f"{LIB}/.hydra/config.yaml": config})
    assert (runs(), points()) == (["pets_halfcheetah|mbpo|0"], [[steps, 1]])


@pytest.mark.parametrize("column", ["agent", "Algorithm Name", "model", "variant"])
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_any_usual_column_separates_methods(column, kind):
    rows = [{column: name, "seed": n, "step": 0, "reward": 1} for n, name in enumerate("ab")]
    lines = [",".join(map(str, each)) for each in (rows[0], *map(dict.values, rows))]
    write({f"all.{kind}": "\n".join(lines if kind == "csv" else map(json.dumps, rows))})
    assert runs() == ["unnamed task|a|0", "unnamed task|b|1"]


def test_a_second_column_of_words_separates_methods_and_one_of_numbers_does_not():
    rows = "sac,small,0.3,0,1\nsac,large,0.4,0,2\nppo,small,0.5,0,3\n"
    write({"all.csv": f"algo,variant,policy,step,reward\n{rows}"})
    assert sorted(load_curves("logs")["method"]) == ["ppo", "sac large", "sac small"]


def test_names_that_look_alike_are_one():
    rows = "my\xa0sac,0,0,1\nmy sac\u200b,1,0,1\nmy  sac,2,0,1\n"
    write({"all.csv": f"method,seed,step,reward\n{rows}"})
    assert set(load_curves("logs")["method"]) == {"my sac"}


def test_an_exact_repeat_counts_once():
    write({"a/one.csv": STEPS + "10,2\n", "b/monitor.csv": monitor() + "2,100,2\n"})
    assert (points("logs/a"), points("logs/b")) == ([[0, 1], [10, 2]], [[100, 1], [200, 2]])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [("1,5,0\n2,0,7\n3,9,0\n", [5, 9]), ("1,5,1\n2,0,7\n3,9,0\n", [5, 0, 9])],
)
def test_a_zero_is_a_blank_only_where_two_returns_take_turns(rows, expected):
    write({"one.csv": f"env_step,episode_reward,train_episode_reward\n{rows}"})
    assert load_curves("logs")["return"].tolist() == expected


def test_success_rates_load_and_are_never_compared_with_returns():
    write({"a/mw-push.csv": "step,success_rate\n5,0.5\n"})
    assert points() == points(y="success") == [[5, 0.5]]
    write({"b/mw-push.csv": STEPS})
    with pytest.raises(InputError, match="cannot be compared"):
        load_curves("logs")
    with pytest.raises(InputError, match="no metric named success"):
        load_curves("logs/a", train_tiny(), y="success")


def test_a_purge_holds():
    from torch.utils.tensorboard import SummaryWriter

    for steps, purge in (((1, 2, 3, 5), None), ((4,), 3)):
        with SummaryWriter("logs/run", purge_step=purge) as writer:
            for step in steps:
                writer.add_scalar("eval/return", 7, step)
    assert [step for step, _ in points()] == [1, 2, 4]


def test_programs_spellings_of_a_task_are_one_task():
    names = ["dm_control/ball_in_cup-catch-v0", "dmc_cup_catch", "cup-catch", "Hop-v4", "Hop-v5"]
    rows = "".join(f"{name},m{n},0,1\n" for n, name in enumerate([*names, "gym___Hop-v4"]))
    Path("all.csv").write_text(f"task,method,step,reward\n{rows}")
    found = load_curves("all.csv").groupby("task")["method"].nunique().to_dict()
    assert found == {names[0]: 3, "Hop-v4": 2, "Hop-v5": 1}
