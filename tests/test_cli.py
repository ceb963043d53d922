import ctypes.util
import json
import os
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest

import mbrl
from mbrl.cli import main
from tests.helpers import POINT, TINY, flags, python, timeless, train_tiny


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train Hoper-v5", "Did you mean Hopper-v5"),
        ("train Hopper-v5 --method dyna-pppo", "Did you mean dyna-ppo"),
        ("train Hopper-v5 --model.member 3", "Did you mean model.members"),
        ("train Hopper-v5 --steps -4", "for steps"),
        ("train Hopper-v5 --steps", "needs a value"),
        ("train Hopper-v5 --task.args.wings 2", "wings"),
        ("train Hopper-v5 --model.hidden 1e6,1e6", "GB of memory"),
        ("train Hopper-v5 --steps 1e12 --real.capacity 1e12", "Reduce real.capacity"),
        ("train Hopper-v5 --config nowhere.toml", "Cannot read nowhere.toml"),
        ("train CartPole-v1 --method sac", "needs continuous actions"),
        ("train no_module:Thing-v0", "Could not import"),
        ("train", "Name a task"),
        ("trian", "Did you mean train"),
        ("resume nowhere", "not a run folder"),
        ("eval nowhere", "not a run folder"),
        ("report nowhere", "does not exist"),
    ],
)
def test_bad_input_gets_one_message_status_2_and_no_folder(words, message, capsys):
    assert main(words.split()) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert not list(Path().iterdir())


def test_a_run_writes_its_folder_and_nothing_else():
    short = flags(TINY | {"task.args.max_episode_steps": 20})
    result = python("-m", "mbrl", "train", "halfcheetah-v5", *short, "--seed", "2")
    run = mbrl.Run("runs/HalfCheetah-v5/dyna/seed-2")
    assert f"return {run.final_return:,.1f} after 100 real" in result.stdout
    assert "50/100 steps, return" in result.stderr and " left" in result.stderr
    assert [path.name for path in Path().iterdir()] == ["runs"]
    assert {"run.json", "config.toml", "metrics.jsonl", "checkpoint.pt", "policy.pt"} < {
        path.name for path in run.path.iterdir()
    }
    assert (run.info["format"], run.status) == (4, "complete")
    assert [row["real_steps"] for row in run.metrics if "eval/return" in row] == [0, 50, 100]


def test_a_runs_own_config_repeats_it_and_eval_agrees(capsys):
    run = train_tiny(out="é t é/first")
    assert main(["train", "--config", str(run.config_file), "--out", "second"]) == 0
    assert timeless(mbrl.Run("second")) == timeless(run)
    capsys.readouterr()
    assert main(["eval", str(run.path)]) == 0
    assert f"return {run.final_return:,.1f}" in capsys.readouterr().out


def test_repeating_a_command_is_harmless_and_other_settings_are_refused(capsys):
    command = ["train", POINT, *flags(TINY), "--out", "run"]
    assert main(command) == 0
    log = Path("run/metrics.jsonl").read_bytes()
    assert main(command) == 0
    assert "already complete" in capsys.readouterr().out
    assert main([*command, "--discount", "0.5"]) == 2
    assert "not 0.5" in capsys.readouterr().err
    assert Path("run/metrics.jsonl").read_bytes() == log

    assert main(["resume", "run", "--steps", "0.14k"]) == 0
    assert Path("run/metrics.jsonl").read_bytes().startswith(log)
    assert mbrl.Run("run").metrics[-1]["real_steps"] == 140


def test_a_policy_gives_the_same_actions_in_a_new_process_without_the_users_code():
    run = train_tiny(method="dyna-examples.my_learner:PolicyGradient")
    script = "import mbrl; print(mbrl.load_policy('run')([0.5, 1]).tolist())"
    result = python("-c", script, env=os.environ | {"PYTHONPATH": ""})
    assert json.loads(result.stdout) == mbrl.load_policy(run)(np.array([0.5, 1])).tolist() != [0]


def test_diagnose_plots_the_model(capsys):
    train_tiny()
    assert main(["diagnose", "run"]) == 0
    assert "within two predicted deviations" in capsys.readouterr().out
    assert imageio.imread("run/diagnosis.png").std() > 10


def test_a_video_is_recorded_without_a_display_or_says_what_to_install():
    train_tiny("InvertedPendulum-v5", "ppo", settings={"task.args.max_episode_steps": 3})
    bare = {
        name: value for name, value in os.environ.items() if name not in ("DISPLAY", "MUJOCO_GL")
    }
    result = python("-m", "mbrl", "eval", "run", "--video", "clip.mp4", env=bare)
    if ctypes.util.find_library("OSMesa") or result.returncode == 0:
        frames = imageio.mimread("clip.mp4")
        assert len(frames) == 3 and frames[0].std() > 5
    else:
        assert result.returncode == 2 and "libosmesa6" in result.stderr
