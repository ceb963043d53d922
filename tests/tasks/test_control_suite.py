import ctypes.util
import importlib.util
import os

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest

import mbrl
from mbrl.analysis import load_curves, plot_curves
from mbrl.cli import main
from mbrl.config.settings import TaskSettings
from mbrl.tasks.source import TaskSource
from tests.helpers import ROOT, TINY, flags, needs_control_suite, python, train_tiny
from tests.tasks.test_snapshot import assert_goes_on_bit_for_bit

pytestmark = needs_control_suite
SHORT = {"task_kwargs": {"time_limit": 0.5}}
CHEETAH = "dm_control/cheetah-run-v0"


@pytest.mark.parametrize(
    "name", ["reacher-hard", "finger-turn_hard", "point_mass-hard", "hopper-stand", "fish-swim"]
)
def test_a_moved_target_or_a_changed_model_is_restored(name):
    settings = TaskSettings(id=f"dm_control/{name}-v0", args=SHORT, action_repeat=2)
    assert_goes_on_bit_for_bit(TaskSource(settings))


def test_a_time_limit_is_a_truncation_and_no_termination_is_learned():
    source = TaskSource(TaskSettings(id=CHEETAH, args=SHORT, action_repeat=2))
    task = source.make(0)
    task.reset()
    ends = [task.step(np.zeros(6))[2:] for _ in range(25)]
    assert ends == [(False, False)] * 24 + [(False, True)]
    assert source.termination_function(task) is not None


def test_the_commands_need_no_prefix_and_no_display():
    bare = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
    words = [*flags(TINY), "--task.args.task_kwargs={time_limit = 0.2}", "--out=run", "--quiet"]
    result = python("-m", "mbrl", "train", "DM_control/Cheetah-run", *words, env=bare)
    assert result.returncode == 0 and "GLFW" not in result.stderr, result.stderr
    assert [row["real_steps"] for row in mbrl.Run("run").metrics] == [0, 60, 100]
    assert main(["diagnose", "run"]) == 0
    if ctypes.util.find_library("OSMesa"):
        result = python("-m", "mbrl", "eval", "run", "--video", "clip.gif", env=bare)
        assert result.returncode == 0, result.stderr
        assert len(imageio.mimread("clip.gif")) == 5  # 0.2 seconds at 25 frames a second


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(gym.registry, CHEETAH, raising=False)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(mbrl.InputError, match="`dmc` extra"):
        mbrl.train(CHEETAH)


def test_published_curves_are_drawn_beside_ours():
    run = train_tiny(CHEETAH, "ppo", settings={"task.args.task_kwargs": {"time_limit": 0.2}})
    curves = load_curves(run, ROOT / "experiments/published")
    figure = plot_curves(curves)
    names = {text.get_text() for text in figure.legends[0].get_texts()}
    assert {"ppo (1 seed)", "BRO (published)", "TD-MPC2 (published)"} < names


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs OSMesa")
def test_the_camera_shows_this_episodes_terrain():
    code = """
from mbrl.config.settings import TaskSettings
from mbrl.tasks.source import TaskSource

source = TaskSource(TaskSettings(id="dm_control/quadruped-escape-v0", pixels=32))
first, second = (source.make(seed).reset(7) for seed in (0, 1))  # made on different terrains
assert (first == second).all()
"""
    done = python("-c", code, env=os.environ | {"MUJOCO_GL": "osmesa"})
    assert done.returncode == 0, done.stderr
