import json
import socket
from pathlib import Path

import pandas as pd
import pytest

import mbrl
from mbrl.cli import main
from tests import wandb_server as stand_in
from tests.helpers import python, timeless, train_tiny

KEY = "5" * 40


def offline_records(run):
    [file] = run.path.glob("wandb/offline-run-*/*.wandb")
    lines = python("-m", "wandb", "leet", "inspect", "--json", file).stdout.splitlines()
    return [json.loads(line) for line in lines]


def assert_mirrors(history, run):
    sent = [{k: v for k, v in row.items() if not k.startswith("_")} for row in history]
    assert sent == [{k: v for k, v in row.items() if v is not None} for row in run.metrics]


def test_an_offline_run_reads_back_and_does_not_change_the_training():
    run = train_tiny(settings={"wandb.mode": "offline"})
    assert timeless(run) == timeless(train_tiny(out="disabled"))
    mbrl.resume(run, 140, quiet=True)
    records = offline_records(run)
    assert_mirrors([r["history"]["item"] for r in records if r["type"] == "history"], run)
    assert "tests.toy_tasks:Point-v0/dyna" in json.dumps([r for r in records if r["type"] == "run"])
    axes = [r["metric"] for r in records if r["type"] == "metric"]
    assert "real_steps" in [axis.get("step_metric") or axis.get("stepMetric") for axis in axes]


@pytest.mark.parametrize("trouble", ["no API key", "cannot be reached"])
def test_without_a_key_or_a_server_training_goes_on_offline(trouble, monkeypatch, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        if trouble != "no API key":
            monkeypatch.setenv("WANDB_API_KEY", KEY)
        run = train_tiny(settings={"wandb.mode": "online"})
        assert main(["push", "run"]) == 1
    assert run.is_complete and list(run.path.glob("wandb/offline-run-*"))
    assert trouble in caplog.text and "goes on offline" in caplog.text


def test_a_resumed_and_pushed_run_is_one_run_with_every_row_once(wandb_server, capfd):
    run = train_tiny(settings={"wandb.mode": "online"})
    mbrl.resume(run, 140, quiet=True)
    assert main(["push", "run"]) == 0
    [remote] = wandb_server.runs.values()
    assert_mirrors(remote["history"], run)
    assert "WARNING" not in capfd.readouterr().err
    files = [file for file in Path().rglob("*") if file.is_file()]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]


def test_a_project_loads_whole_across_pages(wandb_server):
    for seed in range(stand_in.RUNS_PER_PAGE + 1):
        train_tiny(method="ppo", out=f"runs/{seed}", seed=seed)
    assert main(["push", "runs"]) == 0
    project = f"wandb:{stand_in.ENTITY}/project"
    pd.testing.assert_frame_equal(
        mbrl.analysis.load_curves(project), mbrl.analysis.load_curves("runs")
    )

    history = next(iter(wandb_server.runs.values()))["history"]
    history += [{"_step": step, "real_steps": 100 + step} for step in range(len(history), 2500)]
    wandb_server.history_pages = 0
    assert mbrl.analysis.load_metrics(project).groupby("seed").size().tolist() == [2500, 6, 6]
    assert wandb_server.history_pages > 3
