"""From a finished run to a paper or a robot."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import mbrl
from examples.my_model import Linear
from examples.my_world_model import Recurrent
from mbrl.cli import main
from tests.helpers import POINT, TINY, assert_identical, python, train_tiny, weights
from tests.tasks.test_actions import SPACES, matching

WITHOUT_MBRL = """
import json, sys
sys.modules["mbrl"] = None
import numpy as np, onnxruntime, torch
rows = np.load("rows.npy")
[first] = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": rows})
second = torch.export.load("policy.pt2").module()(torch.from_numpy(rows[:1]))
print(json.dumps([first.tolist(), second.tolist()]))
"""
SWING = {"task.args.max_episode_steps": 20, "task.args.g": 9.0, "eval.every": 20}


def test_every_job_on_one_run(capsys):
    def keep(training, row):
        training.save_policy(f"kept-{row['real_steps']}.pt")

    train_tiny("Pendulum-v1", settings=SWING, steps=70, callbacks=[keep])
    run = mbrl.resume("run", 110, callbacks=[keep], quiet=True)
    returns = {row["real_steps"]: row["eval/return"] for row in run.metrics}
    assert mbrl.evaluate(run) == [run.final_return] == [returns[110]]
    assert mbrl.evaluate(run, best=True) == [max(returns.values())]
    assert_identical(torch.load("kept-110.pt")["policy"]["weights"], weights(run))

    [heavy] = mbrl.evaluate(run, settings={"task.args.g": 14}, seed=3)
    made = mbrl.evaluate(run, seed=3, task=lambda g=14: gym.make("Pendulum-v1", 20, g=g))
    assert [heavy] == made != mbrl.evaluate(run, seed=3) != mbrl.evaluate(run)
    assert main(["eval", "run", "--task.args.g", "14", "--seed", "3", "--video", "a.mp4"]) == 0
    assert f"return {heavy:,.1f}" in capsys.readouterr().out and Path("a.mp4").stat().st_size

    data = mbrl.load_transitions(run)
    np.save("rows.npy", rows := data["observation"][:7])
    exports = [["export", "run", "--best", "--out", f"policy.{kind}"] for kind in ("onnx", "pt2")]
    assert [main(words) for words in exports * 2] == [0, 0, 2, 2]
    first, second = json.loads(python("-c", WITHOUT_MBRL).stdout)
    actions = mbrl.load_policy(run, best=True)(rows)
    np.testing.assert_allclose(first + second, [*actions, actions[0]], atol=1e-5)

    model = mbrl.load_model(run)
    assert model.as_env().reset(options={"observation": rows[3]})[0].tolist() == rows[3].tolist()
    assert list(model.dynamics.parameters())
    errors = mbrl.model_errors("Pendulum-v1", data, horizon=3, fits=1, settings=TINY)
    assert errors["horizon"].tolist() == [1, 2, 3] and errors["observation_error"].gt(0).all()

    curves = mbrl.analysis.load_curves(run, settings="task.args.g")
    assert set(curves["task.args.g"]) == {9}
    [[cell]] = mbrl.analysis.paper_table(curves).data.to_numpy()
    assert float(cell) == pytest.approx(run.final_return, rel=0.01)


def test_the_best_policy_is_that_of_the_best_evaluation_and_survives_a_resume():
    settings = {"eval.every": 20, "learner.learning_rate": 0.3}
    train_tiny(method="ppo", steps=150, settings=settings)
    run = mbrl.resume("run", 290, quiet=True)
    best = max(run.metrics, key=lambda row: row["eval/return"])
    assert best["real_steps"] < 290
    assert mbrl.evaluate(run, best=True) == [best["eval/return"]] != [run.final_return]


def test_a_linear_model_of_a_linear_task_has_no_error_at_any_horizon():
    data = mbrl.load_transitions(train_tiny(steps=200))
    errors = mbrl.model_errors(POINT, data, Linear, horizon=5, fits=1)
    assert errors["observation_error"].max() < 0.02 < errors["reward_error"].min()


@pytest.mark.parametrize(
    ("task", "own"),
    [
        (matching(SPACES[1]), {}),
        (POINT, {"settings": {"task.time_feature": True}}),
        (POINT, {"method": "hppo"}),
        (POINT, {"model": "examples.my_world_model:Recurrent"}),
    ],
    ids=["choices", "time", "options", "state"],
)
def test_an_exported_policy_acts_as_the_loaded_one_through_an_episode(task, own):
    run = train_tiny(task, steps=50, **own)
    assert main(["export", "run", "--out", "policy.pt2"]) == 0
    program = torch.export.load("policy.pt2")
    policy = mbrl.load_policy(run, model=Recurrent if "model" in own else None)
    state = [torch.zeros(2, x.shape[1]) for x in program.example_inputs[0][1:]]
    for rows in mbrl.load_transitions(run)["observation"][:14].reshape(7, 2, -1):
        found = program.module()(torch.from_numpy(rows), *state)
        action, *state = found if state else [found]
        np.testing.assert_allclose(action, policy(rows), atol=1e-5)


def test_a_planner_is_not_exported(capsys):
    train_tiny(method="pets", steps=30)
    assert main(["export", "run", "--out", "policy.onnx"]) == 2
    assert "planning" in capsys.readouterr().err and not Path("policy.onnx").exists()


class Count:
    rounds = 0

    def __call__(self, training, row):
        row["mine/rounds"] = self.rounds = self.rounds + 1

    def state_dict(self):
        return {"rounds": self.rounds}

    def load_state_dict(self, state):
        self.rounds = state["rounds"]


def test_a_callbacks_state_is_not_lost():
    train_tiny(steps=50, callbacks=[Count()])
    with pytest.raises(mbrl.InputError, match="1 of its callbacks"):
        mbrl.resume("run", 70, quiet=True)
    assert mbrl.resume("run", 70, callbacks=[Count()], quiet=True).metrics[-1]["mine/rounds"] == 3
