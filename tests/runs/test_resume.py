import signal
from pathlib import Path

import pytest
import torch

import mbrl
from mbrl.config.methods import METHODS
from mbrl.config.parts import SCHEDULES
from mbrl.control import Controller
from mbrl.control.team import Team
from mbrl.store.checkpoint import read_checkpoint
from tests.helpers import (
    POINT,
    TINY,
    assert_identical,
    assert_same_run,
    flags,
    python,
    timeless,
    train_tiny,
    weights,
)

PENDULUM = {"task.args.max_episode_steps": 25, "steps": 170}  # saves in mid-episode
CASES = [
    *({"method": method} for method in METHODS),
    *({"method": m, "schedule.kind": kind} for kind in SCHEDULES for m in ("dyna", "dyna-ddpg")),
    {"method": "dyna-examples.my_learner:PolicyGradient"},
    {"method": "dyna", "schedule.kind": "examples.my_schedule:WhileAccurate"},
    {"method": "dyna", "real.explore": 0.3, "agent.critic_dropout": 0.1, "real.capacity": 60},
    {"method": "dyna-ppo", "ppo.on_max_kl": "rollback", "learner.max_kl": 1e-4},
    {"method": "dyna-a2c", "a2c.shared_trunk": True, "task.termination": "learned"},
    *({"method": f"dyna-{m}", "task.id": "CartPole-v1"} for m in ("trpo", "hppo", "option-critic")),
    {"method": "dyna", "task.id": "CartPole-v1", "task.termination": "learned"},
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: ",".join(map(str, case.values())))
def test_a_resumed_run_equals_a_straight_one(case, monkeypatch):
    task, settings = case.get("task.id", "Pendulum-v1"), PENDULUM | case
    straight = train_tiny(task, None, "straight", settings)
    kind = Team if case.get("schedule.kind") == "multi-head" else Controller
    whole_round, stops = kind.round, [70, 130]

    def stopping_round(controller, *arguments):
        outcome = whole_round(controller, *arguments)
        if stops and controller.world.real_steps >= stops[0]:
            raise KeyboardInterrupt(stops.pop(0))
        return outcome

    monkeypatch.setattr(kind, "round", stopping_round)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train_tiny(task, None, "stopped", settings)
    assert read_checkpoint(mbrl.Run("stopped"))[0]["real_steps"] >= 90
    assert_same_run(mbrl.resume("stopped", quiet=True), straight)


KILLED_IN_A_WRITE = """
import os, pathlib, sys
from mbrl.cli import main
replace, calls = pathlib.Path.replace, []
def dying(path, target):
    calls.extend([path] * (path.name == "checkpoint.pt.tmp"))
    if len(calls) == 3:
        path.write_bytes(path.read_bytes()[:999])
        os.kill(os.getpid(), 9)
    return replace(path, target)
pathlib.Path.replace = dying
main(sys.argv[1:])
"""


def test_sigkill_in_the_middle_of_writing_a_checkpoint():
    result = python("-c", KILLED_IN_A_WRITE, "train", "Hopper-v5", *flags(TINY), "--out=killed")
    assert result.returncode == -signal.SIGKILL
    assert not Path("killed/checkpoint.pt").exists()
    assert_same_run(mbrl.resume("killed", quiet=True), train_tiny("Hopper-v5"))


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_in_mid_episode(name, status):
    settings = {"task.args.fault": name}
    Path("armed").write_text("77")
    result = python("-m", "mbrl", "train", POINT, *flags(TINY | settings), "--out=stopped")
    assert result.returncode == status
    if name != "SIGKILL":
        assert "is saved at" in result.stderr and "Traceback" not in result.stderr
        assert mbrl.Run("stopped").status == "interrupted"
    Path("armed").unlink()
    assert_same_run(train_tiny(out="stopped", settings=settings), train_tiny(settings=settings))


def test_evaluations_and_checkpoints_never_change_the_training():
    rare = train_tiny(out="rare", settings={"eval.every": 999, "checkpoint.every": 999})
    often = train_tiny(settings={"eval.every": 1, "eval.episodes": 2, "checkpoint.every": 1})
    assert timeless(rare, "eval") == timeless(often, "eval")
    assert_identical(weights(rare), weights(often))


def test_training_leaves_global_random_state_alone():
    before = torch.get_rng_state()
    train_tiny(settings={"schedule.kind": "multi-head"})
    assert torch.equal(torch.get_rng_state(), before)


def test_a_task_that_cannot_be_snapshotted_says_so(caplog):
    train_tiny("tests.toy_tasks:Unsaveable-v0")
    assert mbrl.resume("run", 140, quiet=True).metrics[-1]["real_steps"] == 140
    assert "resumes at a fresh episode" in caplog.text
