from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tomli_w

import mbrl
from mbrl.cli import main
from mbrl.config.files import nest
from mbrl.config.settings import TaskSettings
from mbrl.tasks.registry import proper_id
from mbrl.tasks.source import TaskSource
from tests.helpers import POINT, TINY, train_tiny
from tests.toy_tasks import Clock, Point


def test_rewards_add_up_and_an_ended_episode_stops_the_repeat():
    task = TaskSource(TaskSettings(id=Clock, action_repeat=4)).make(0)
    task.reset()
    steps = [np.hstack(task.step(np.zeros(1))).tolist() for _ in range(3)]
    assert steps == [[4, 10, 0, 0], [8, 26, 0, 0], [10, 19, 0, 1]]


@pytest.mark.parametrize("kind", ["fixed", "multi-head"])
def test_budgets_count_the_tasks_own_steps(kind):
    made = []

    def factory():
        made.append(Point())
        return gym.wrappers.TimeLimit(made[-1], 15)

    settings = {"task.action_repeat": 2, "schedule.kind": kind, "eval.every": 90}
    rows = train_tiny(factory, steps=137, settings=settings).metrics
    evaluation, *training = made
    assert sum(env.steps for env in training) == rows[-1]["real_steps"] == 137
    assert evaluation.steps == rows[-1]["eval_steps"] == 3 * 15 + 2 * 20  # with its two traces
    assert 55 < rows[1]["real_steps"] <= 60  # a warm-up of 30 decisions


def test_wrappers_and_a_named_factory_serve_studies_eval_and_resume(capsys):
    wrappers = ["tests.toy_tasks:Doubled", "tests.toy_tasks:Doubled"]
    study = nest(TINY | {"task.wrappers": wrappers}) | {"tasks": ["tests.toy_tasks:Clock"]}
    Path("study.toml").write_text(tomli_w.dumps(study))
    assert main(["sweep", "study.toml"]) == 0
    [folder] = Path("runs").glob("study/*/*/*")
    assert mbrl.resume(folder, 120, quiet=True).final_return == 4 * 55
    assert main(["eval", str(folder)]) == 0
    assert "return 220.0" in capsys.readouterr().out


def test_one_wrapper_by_flag_and_a_wrong_one(capsys):
    run = train_tiny(Clock, "ppo", settings={"task.wrappers": "tests.toy_tasks:Doubled"})
    assert run.final_return == 110 and run.config.task.wrappers == ("tests.toy_tasks:Doubled",)
    assert main(["train", POINT, "--task.wrappers", "tests.toy_tasks:Tripled"]) == 2
    assert "has no 'Tripled'" in capsys.readouterr().err


def test_a_class_is_not_taken_for_another_modules_id_of_its_name(monkeypatch):
    monkeypatch.setitem(
        gym.registry, "Drawn-v0", gym.envs.registration.EnvSpec("Drawn-v0", "other:Drawn")
    )
    assert proper_id("tests.toy_tasks:Drawn") == "tests.toy_tasks:Drawn"
    assert proper_id("tests.toy_tasks:Point") == POINT
