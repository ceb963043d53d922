from pathlib import Path

import numpy as np
import pytest

import mbrl
from tests.helpers import TINY, train_tiny

SMALL = {"real.steps": 200, "real.warmup": 200, "model.hidden": [32], "model.members": 2}
SMALL |= {"cyber.horizon": 10, "vg.rollouts": 50, "discount": 0.95}


@pytest.mark.parametrize("method", ["dyna", "dyna-examples.my_learner:PolicyGradient"])
def test_the_example_task_is_learned_by_ours_and_by_the_example_learner(method):
    settings = {"task.args.friction": 0.2, "task.reward": "examples.my_task:reward"}
    settings |= SMALL | {
        "cyber.batch": 1000,
        "schedule.real_share": 0.02,
    }
    run = mbrl.train("examples.my_task:Puck-v0", method, 1400, settings=settings, quiet=True)
    assert run.final_return > run.metrics[0]["eval/return"] / 2


@pytest.mark.parametrize(("max_error", "trains"), [(0, False), (1e9, True)])
def test_the_example_schedule_follows_its_argument(max_error, trains):
    settings = {"schedule.kind": "examples.my_schedule:WhileAccurate", "steps": 50}
    run = train_tiny(settings=settings | {"schedule.args.max_error": max_error})
    assert (run.metrics[-1]["cyber_steps"] > 0) == trains


def test_stable_baselines3_drives_the_training_process(monkeypatch):
    dqn = pytest.importorskip("stable_baselines3").DQN
    from examples.dqn_trainer import main

    def with_choice(corner):
        monkeypatch.setattr(dqn, "predict", lambda *_, **__: (np.array(corner), None))
        return main(TINY, rounds=8)

    # The corners differ in cyber training alone, which the steps after it must show.
    with_cyber, without = with_choice(0), with_choice(1)
    assert len(with_cyber) == 5 and all(np.not_equal(with_cyber, without))


def test_the_walk_through_ends_in_its_figures():
    from examples.compare_models import main

    main(seeds=1, settings=TINY | {"steps": 50, "task.args.max_episode_steps": 25})
    errors = mbrl.analysis.load_metrics("runs").groupby(["task", "method"])["mine/error"].last()
    assert errors.nunique() == 6 and (errors > 0).all()
    assert all(Path(f"{name}.pdf").stat().st_size > 5000 for name in ("return", "error"))


def test_a_pruned_trial_is_a_stopped_run(monkeypatch):
    optuna = pytest.importorskip("optuna")
    from examples.optuna_search import main

    monkeypatch.setattr(optuna.Trial, "should_prune", lambda trial: trial.number == 1)
    trials = main(2, TINY).trials
    assert [trial.state.name for trial in trials] == ["COMPLETE", "PRUNED"]
    last = mbrl.analysis.load_metrics("runs", settings=True).groupby("discount").last()
    found = last.loc[[trial.params["discount"] for trial in trials], ["status", "real_steps"]]
    assert found.to_numpy().tolist() == [["complete", 100], ["stopped", 50]]
