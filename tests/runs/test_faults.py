import errno
import json
import os
from pathlib import Path

import pytest
import torch

import mbrl
from mbrl.cli import main
from mbrl.learners import PPO
from mbrl.store.folder import locked
from tests.helpers import POINT, TINY, flags, python, timeless, train_tiny

TRAIN = ["train", POINT, *flags(TINY), "--out=run"]


def assert_recovers(settings=None):
    assert not mbrl.analysis.load_curves("run").empty
    assert main(["resume", "run"]) == 0
    assert timeless(mbrl.Run("run")) == timeless(train_tiny(out="straight", settings=settings))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "raised ValueError: the motor fell off"),
        ("reward", "non-finite reward"),
        ("observation", "non-finite observation (NaN or inf at [0])"),
    ],
)
def test_a_faulty_task(fault, message, capsys):
    Path("armed").write_text("77")
    assert main([*TRAIN, f"--task.args.fault={fault}"]) == 1
    assert message in capsys.readouterr().err
    assert mbrl.Run("run").status == "failed"
    Path("armed").unlink()
    assert_recovers({"task.args.fault": fault})


def test_a_non_finite_loss_names_its_phase(monkeypatch, capsys):
    update = PPO.update

    def poisoned(learner, batch, replay, progress):
        is_late_cyber = progress > 0.6 and batch.rows != TINY["real.steps"]
        reward = batch.reward * (torch.nan if is_late_cyber else 1)
        return update(learner, batch._replace(reward=reward), replay, progress)

    with monkeypatch.context() as patch:
        patch.setattr(PPO, "update", poisoned)
        assert main(TRAIN) == 1
    assert "non-finite in the cyber phase" in capsys.readouterr().err
    assert_recovers()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk(code, monkeypatch, capsys):
    def failing_sync(descriptor):
        if len(mbrl.Run("run").metrics) > 4:
            raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing_sync)
        assert main(TRAIN) == 1
    assert os.strerror(code) in capsys.readouterr().err
    assert not list(Path("run").glob("*.tmp"))
    assert_recovers()


def test_a_truncated_checkpoint_and_a_torn_log(caplog):
    run = train_tiny()
    for file in (run.checkpoint_file, run.log_file):
        file.write_bytes(file.read_bytes()[:-40])
    assert_recovers()
    assert "falling back to the previous checkpoint" in caplog.text


def test_without_a_sound_checkpoint_nothing_is_lost(capsys):
    run = train_tiny()
    log = run.log_file.read_bytes()
    for file in run.path.glob("checkpoint*"):
        file.write_bytes(b"")
    assert main(["resume", "run", "--steps", "200"]) == 2
    assert "no sound checkpoint" in capsys.readouterr().err
    assert run.log_file.read_bytes() == log and run.is_complete


def test_a_second_process_is_turned_away():
    with locked(train_tiny()):
        result = python("-m", "mbrl", "resume", "run", "--steps", "200")
    assert (result.returncode, result.stderr) == (2, "mbrl: run is in use by another process.\n")


def test_files_of_the_users_own_are_not_overwritten(capsys):
    Path("run").mkdir()
    Path("run/config.toml").write_text("mine")
    assert main(TRAIN) == 2
    assert Path("run/config.toml").read_text() == "mine"


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("executed"),)


def test_loading_never_unpickles_code():
    run = train_tiny()
    for file in run.path.glob("*.pt"):
        torch.save({"format": 1, "policy": Payload()}, file)
    for load in (mbrl.load_policy, lambda run: mbrl.resume(run, 200)):
        with pytest.raises(mbrl.InputError):
            load(run)
    assert not Path("executed").exists()


@pytest.mark.parametrize("command", ["resume", "eval", "report", "diagnose"])
def test_a_newer_format_is_refused(command, capsys):
    run = train_tiny()
    run.info_file.write_text(json.dumps(run.info | {"format": 5}))
    assert main([command, "run"]) == 2
    assert "has format 5" in capsys.readouterr().err
