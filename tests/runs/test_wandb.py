import json
import shutil
import socket
from pathlib import Path

import pandas as pd
import pytest
import wandb

import mbrl
from mbrl.cli import main
from mbrl.config.files import flatten, read_toml
from mbrl.studies.study import read_study
from mbrl.tracking import wandb_mirror, wandb_runs
from tests import wandb_server as stand_in
from tests.helpers import POINT, TINY, assert_same_run, python, timeless, train_tiny

KEY = "5" * 40


def offline_records(folder):
    [file] = Path(folder).glob("wandb/offline-run-*/*.wandb")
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


@pytest.mark.parametrize("trouble", ["No API key", "did not connect"])
def test_without_a_key_or_a_server_training_goes_on_offline(trouble, monkeypatch, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        if trouble != "No API key":
            monkeypatch.setenv("WANDB_API_KEY", KEY)
        monkeypatch.setattr(wandb_runs, "CONNECT_SECONDS", 1)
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


QUIET = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True}
QUIET |= {"console": "off", "silent": True, "base_url": "http://127.0.0.1:9"}
ONLINE = {"wandb.mode": "online"}


@pytest.fixture(autouse=True)
def fresh_client():
    yield
    wandb.teardown()


def ppo(out="run", settings=None, **arguments):
    return train_tiny(POINT, "ppo", out, settings, **arguments)


def history(records):
    return [record["history"]["item"] for record in records if record["type"] == "history"]


@pytest.mark.parametrize("reinit", ["default", "create_new"])
def test_the_callers_run_takes_one_curve_and_is_left_open_with_their_settings(reinit):
    wandb.setup(wandb.Settings(mode="offline", project="theirs", **QUIET))
    theirs = wandb.init(reinit=reinit, config={"seed": "mine"})
    theirs.log({"before": 1}, step=500)
    first = ppo("first", ONLINE, steps=50)
    mbrl.resume(first, 100, quiet=True)
    second = ppo("second", ONLINE, seed=1)
    theirs.log({"after": 1})
    assert (theirs.config["seed"], theirs.config["agent"]["hidden"]) == ("mine", [8])
    assert wandb.setup().settings.project == "theirs"
    theirs.finish()
    *rows, after = [row for row in history(offline_records(".")) if row.pop("before", 2)]
    assert_mirrors(rows, first)
    assert after["after"] == 1
    assert_mirrors(history(offline_records(second)), second)
    assert_same_run(second, ppo("without", seed=1))


def test_under_a_sweeps_agent_each_seed_has_its_own_curve(wandb_server, monkeypatch):
    for name, value in {"SWEEP_ID": "s1", "RUN_ID": "trial", "PROJECT": "project"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    runs = [ppo(f"runs/{seed}", ONLINE, seed=seed) for seed in (0, 1)]
    assert wandb.run.id == "trial"
    wandb.finish()
    assert [remote["sweep"] for remote in wandb_server.runs.values()] == ["s1", None]
    for run, remote in zip(runs, wandb_server.runs.values(), strict=True):
        assert_mirrors(remote["history"], run)
        assert json.loads(remote["config"])["seed"]["value"] == run.config.seed


def test_the_example_sweeps_trial_uses_the_agents_settings(monkeypatch):
    from examples.wandb_sweep import trial

    Path("trial.yaml").write_text("discount: {value: 0.95}\nvg.updates: {value: 3}")
    wandb.setup(
        wandb.Settings(mode="offline", sweep_id="s", sweep_param_path="trial.yaml", **QUIET)
    )
    trial(**TINY | {"steps": 30})
    [run] = map(mbrl.Run, Path("runs/sweep").iterdir())
    assert (run.config.discount, run.config.vg.updates) == (0.95, 3)
    assert_mirrors(history(offline_records(".")), run)


def test_flags_come_before_wandbs_variables_and_settings_files(wandb_server, monkeypatch):
    Path("wandb").mkdir()
    Path("wandb/settings").write_text("[default]\nproject = filed\nentity = lab")
    for name, value in {"RUN_GROUP": "group", "NAME": "name", "TAGS": "a,b"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    flags = {"project": "p", "entity": "e", "group": "g", "name": "n", "tags": "my tag, 2"}
    ppo("theirs", ONLINE, steps=30)
    ppo("ours", ONLINE | {f"wandb.{name}": value for name, value in flags.items()}, steps=30)
    keys = ("project", "entity", "groupName", "displayName", "tags")
    assert [[remote[key] for key in keys] for remote in wandb_server.runs.values()] == [
        ["filed", "lab", "group", "name", ["a", "b"]],
        ["p", "e", "g", "n", ["my tag", "2"]],
    ]


@pytest.mark.parametrize("mode", ["disabled", "offline"])
def test_wandb_mode_overrules_our_flags(mode, wandb_server, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", mode)
    run = ppo(settings=ONLINE, steps=30)
    assert bool(list(run.path.glob("wandb/offline-run-*"))) == (mode == "offline")
    assert main(["push", "run"]) == 2 and "WANDB_MODE" in capsys.readouterr().err
    assert not wandb_server.runs


def test_a_video_and_artifacts_are_sent():
    settings = {"wandb.mode": "offline", "wandb.video": True, "wandb.artifacts": True}
    records = offline_records(train_tiny("tests.toy_tasks:Drawn", settings=settings, steps=30))
    artifacts = {
        each["artifact"]["type"]: json.dumps(each) for each in records if "artifact" in each
    }
    assert "policy.pt" in artifacts["policy"] and "checkpoint.pt" in artifacts["model"]
    assert "video-file" in json.dumps([each for each in records if each["type"] == "summary"])
    assert list(Path("run/wandb").glob("offline-run-*/files/media/videos/**/*.gif"))


def test_variants_of_a_study_get_groups_of_their_own():
    text = 'tasks = ["Hopper-v5"]\nseeds = 2\nwandb.mode = "offline"\ngrid.discount = [0.9, 0.8]'
    Path("study.toml").write_text(text)
    groups = {job.config.wandb.group for job in read_study(Path("study.toml")).jobs}
    assert groups == {"Hopper-v5/dyna,discount=0.9", "Hopper-v5/dyna,discount=0.8"}


@pytest.mark.parametrize("sent_before_the_copy", [True, False])
@pytest.mark.parametrize("totals", [(140, 200), (200, 140)])
def test_two_continuations_of_a_copied_folder_are_two_curves(
    wandb_server, totals, sent_before_the_copy
):
    first = ppo("first", {"learner.learning_rate": [0.01, 0]})
    assert not sent_before_the_copy or main(["push", "first"]) == 0
    runs = [first, mbrl.Run(shutil.copytree("first", "second"))]
    for run, total in zip(runs, totals, strict=True):
        mbrl.resume(run, total, quiet=True)
    assert main(["push", "first", "second", "second"]) == 0
    for run, remote in zip(runs, wandb_server.runs.values(), strict=True):
        assert_mirrors(remote["history"], run)
        assert json.loads(remote["config"])["steps"]["value"] == run.config.steps


def test_a_run_that_was_deleted_on_the_server_is_pushed_again(wandb_server, monkeypatch):
    monkeypatch.setattr(wandb_runs, "CONNECT_SECONDS", 3)
    run = ppo(settings=ONLINE)
    wandb_server.deleted.add(wandb_server.runs.popitem()[0])
    assert main(["push", "run"]) == 0
    [remote] = wandb_server.runs.values()
    assert_mirrors(remote["history"], run)


@pytest.mark.parametrize("way", ["netrc", "proxy"])
def test_the_client_connects_in_its_own_ways(way, wandb_server, monkeypatch):
    if way == "netrc":
        Path("netrc").write_text(f"machine {wandb_server.url[7:]}\nlogin user\npassword {KEY}\n")
        monkeypatch.setenv("NETRC", "netrc")
        monkeypatch.delenv("WANDB_API_KEY")
    else:
        monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
        monkeypatch.setenv("WANDB_HTTP_PROXY", wandb_server.url)
    run = ppo(settings=ONLINE, steps=30)
    [remote] = wandb_server.runs.values()
    assert_mirrors(remote["history"], run)


def test_push_waits_for_a_slow_upload_repeats_quietly_and_goes_on_after_an_error(
    wandb_server, monkeypatch, capfd
):
    monkeypatch.setattr(wandb_mirror, "FINISH_SECONDS", 0.1)
    broken, run = ppo("runs/a"), ppo("runs/b", seed=1)
    broken.config_file.write_text("")
    wandb_server.delay = 1
    assert main(["push", "runs"]) == 2
    [remote] = wandb_server.runs.values()
    remote["summary"], wandb_server.delay = "{}", 0  # as after an upload that was cut off
    assert main(["push", "runs/b"]) == 0
    assert_mirrors(remote["history"], run)
    assert capfd.readouterr().err.count("WARNING") == 1  # for the row that finds the true step


def test_an_invalid_project_is_refused_before_training():
    with pytest.raises(mbrl.InputError, match=r"for wandb\.project: W&B allows"):
        ppo(settings=ONLINE | {"wandb.project": "team/project"})
    assert not Path("run").exists()


def test_released_and_other_programs_runs_load(wandb_server):
    def add(name, config, rows):
        config = json.dumps({key: {"value": value} for key, value in config.items()})
        wandb_server.add_run(name, config, ({"_step": n} | row for n, row in enumerate(rows)))

    old = mbrl.Run(stand_in.__file__.replace("wandb_server.py", "runs/format-1/hppo"))
    as_released = flatten(read_toml(old.config_file))
    add("old", {"settings": as_released, "overrides": old.info["overrides"]}, old.metrics)
    rows = [{"global_step": 10 * n, "charts/episodic_return": n, "video": {"a": 1}} for n in (1, 2)]
    add("theirs", {"settings": "fast", "env_id": "Pendulum-v1", "exp_name": "ppo", "seed": 7}, rows)
    add("notes", {"settings": {"a": 1}}, [{"loss": 1}])
    last = mbrl.analysis.load_curves(f"wandb:{stand_in.ENTITY}/project").groupby("method").last()
    assert last[["task", "seed", "real_steps", "return"]].to_numpy().tolist() == [
        ["Pendulum-v1", 0, 100, old.final_return],
        ["Pendulum-v1", 7, 20, 2],
    ]


def test_tensorboard_has_each_row_once_after_a_resume():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def interrupt(training, row):
        if row["real_steps"] == 70:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ppo(settings={"tensorboard": True}, callbacks=[interrupt])
    run = mbrl.resume("run", quiet=True)
    events = EventAccumulator("run/tensorboard").Reload()
    for name in ("eval/return", "real/kl"):
        rows = [(row["real_steps"], pytest.approx(row[name])) for row in run.metrics if name in row]
        assert [(event.step, event.value) for event in events.Scalars(name)] == rows
    assert_same_run(run, ppo("without"))
