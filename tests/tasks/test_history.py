"""`task.history`: the agent and the model see the past, and everyone else the plain task."""

import numpy as np
import pytest
import torch

import mbrl
from mbrl.cli import main
from mbrl.config.settings import TaskSettings
from mbrl.control import Plan
from mbrl.tasks.source import TaskSource
from tests.helpers import POINT, Rounds, assert_same_run, train_tiny
from tests.toy_tasks import Clock

THREE, HIDDEN = {"task.history": 3}, "experiments.hidden:pendulum"


def test_it_holds_each_earlier_change_and_action_and_starts_anew_with_an_episode():
    task = TaskSource(TaskSettings(id=Clock, history=3, time_feature=True)).make(0)
    task.reset()
    seen = [task.step(np.float32([action]))[0] for action in (0.5, -1, 0.25)]
    expected = [[1, 1, 0.5, 0, 0, 0.001], [2, 1, -1, 1, 0.5, 0.002], [3, 1, 0.25, 1, -1, 0.003]]
    np.testing.assert_allclose(seen, expected)
    assert not task.reset().any()


def test_an_imagined_history_moves_on_exactly_and_the_tasks_rule_still_holds(generator):
    (run := Rounds(THREE | {"task.id": "InvertedPendulum-v5"})).round(Plan())
    starts = run.world.real_buffer.data.observation
    rollout = run.world.env.roll_out(run.head.agent.policy, starts, 5, generator)
    state, following = rollout.state, rollout.next_state
    past = [following[..., :4] - state[..., :4], rollout.task_action, state[..., 4:9]]
    assert torch.equal(following[..., 4:], torch.cat(past, -1))
    assert rollout.terminated.any()
    assert torch.equal(rollout.terminated, following[..., 1].abs() > 0.2)


@pytest.mark.parametrize(
    ("method", "task"),
    [
        *((method, POINT) for method in ("dyna", "sac", "pets", "ppo-kl", "dyna-latent")),
        ("dyna-hppo", "CartPole-v1"),
    ],
)
def test_each_kind_of_method_resumes_exactly_and_loads(method, task):
    straight = train_tiny(task, method, "straight", THREE, steps=70)
    run = mbrl.resume(train_tiny(task, method, settings=THREE, steps=50), 70, quiet=True)
    assert_same_run(run, straight, "eval")
    assert mbrl.evaluate(run) == [run.final_return]


def test_given_functions_predictions_and_data_are_of_the_plain_task():
    widths, buffers = set(), []

    def reward(state, action, following):
        widths.update((state.shape[1], following.shape[1]))
        return -following[:, 0].abs()

    def keep(training, row):
        buffers.append(training.real_buffer.data)

    run = train_tiny(settings=THREE, reward=reward, callbacks=[keep])
    own, model = buffers[-1], mbrl.load_model(run, reward=reward)
    env = model.as_env()
    env.reset(seed=0)
    assert model.predict([0.5, 1], [0])[0].shape == env.step([0.0])[0].shape == (2,)
    assert widths == {2}

    data = mbrl.load_transitions(run)
    assert data["observation"].shape == (100, 2)
    train_tiny(out="given", settings=THREE, data=data, steps=20, callbacks=[keep])
    assert torch.equal(buffers[-1].observation[:100], own.observation)
    assert torch.equal(buffers[-1].next_observation[:100], own.next_observation)
    assert len(mbrl.model_errors(POINT, data, horizon=2, fits=1, settings=THREE)) == 2


def test_the_loaded_and_the_exported_policy_keep_the_history_that_training_saw():
    seen = []
    run = train_tiny(settings=THREE, callbacks=[lambda training, _: seen.append(training.agent)])
    policy, task = mbrl.load_policy(run), TaskSource(run.config.task).make(0)
    assert main(["export", "run", "--out", "policy.pt2"]) == 0
    exported, state = torch.export.load("policy.pt2").module(), torch.zeros(2, 10)
    task.reset()
    for _ in range(4):
        full = torch.from_numpy(task.observation)[None]
        action = policy(task.observation[:2])
        again, state = exported(full[:, :2].repeat(2, 1), state)
        trained = seen[-1].policy.decide(full, None, None).task_action.detach()
        np.testing.assert_allclose([again[0], trained[0]], [action] * 2, atol=1e-6)
        task.step(action)


@pytest.mark.parametrize(
    ("task", "history", "is_hidden"),
    [(HIDDEN, 1, True), (HIDDEN, 3, False), ("Pendulum-v1", 1, False)],
)
def test_training_and_diagnose_say_where_the_past_would_help(
    task, history, is_hidden, caplog, capsys
):
    settings = {"real.warmup": 1000, "real.steps": 1000, "schedule.kind": "no-cyber"}
    settings |= {"model.hidden": [32], "model.first_updates": 100, "model.batch": 64}
    train_tiny(task, settings=settings | {"task.history": history, "eval.every": 9999}, steps=3000)
    assert caplog.text.count("Try --task.history") == is_hidden
    assert main(["diagnose", "run"]) == 0
    assert ("Try --task.history 3" if is_hidden else "would hardly help") in capsys.readouterr().out
