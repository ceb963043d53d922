from pathlib import Path

import pytest
import tomli_w

import mbrl
from mbrl.cli import main
from mbrl.config.files import nest
from mbrl.studies.study import read_study
from tests.helpers import POINT, ROOT, TINY, needs_control_suite


def test_a_dry_run_lists_runs_by_what_varies(capsys):
    Path("study.toml").write_text(
        'tasks = ["pendulum-v1"]\nmethods = ["ppo", "sac"]\nseeds = 2\ngrid.discount = [0.9, 0.8]'
    )
    assert main(["sweep", "study.toml", "--dry-run"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Pendulum-v1 ppo,discount=0.9 seed 0")
    assert lines[-1] == "8 runs" and not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('tasks = ["Hopper-v5"]\nseeds = 10_001', "must have 1 to 10,000"),
        ('tasks = ["Hopper-v5"]\ngrid.discount = [0.9, 7]', "7 for discount"),
        ('tasks = ["Hopper-v5", "CartPole-v1"]\nmethods = ["sac"]', "needs continuous actions"),
        ('tasks = ["Hopper-v5"]\nseeds = [1, 1]', "would share the folder"),
        ('tasks = "Hopper-v5"', "must be a list"),
        ('tasks = ["Hopper-v5"]\nslurm.minute = 3', "Did you mean minutes"),
    ],
)
def test_every_run_is_validated_before_the_first_starts(text, message, capsys):
    Path("study.toml").write_text(text)
    assert main(["sweep", "study.toml"]) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


def test_one_failure_stops_no_other_run_and_a_second_sweep_resumes_it(capsys):
    study = nest(TINY) | {"tasks": [POINT], "grid": {"task.args.fault": ["raise", ""]}}
    Path("study.toml").write_text(tomli_w.dumps(study))
    Path("armed").write_text("77")
    assert main(["sweep", "study.toml", "--jobs", "2"]) == 1
    printed = capsys.readouterr().out
    assert "fault=raise seed 0. The task's step raised" in printed and "1 of 2 runs" in printed

    failed, finished = (job.run for job in read_study(Path("study.toml")).jobs)
    written, kept = finished.info_file.stat().st_mtime_ns, failed.metrics[:3]
    Path("armed").unlink()
    assert main(["sweep", "study.toml"]) == 0
    assert finished.info_file.stat().st_mtime_ns == written
    assert failed.is_complete and failed.metrics[:3] == kept
    assert mbrl.analysis.load_curves("runs")["task"].nunique() == 2


@needs_control_suite
def test_the_published_studies_are_valid():
    """Those on Meta-World are read where that is installed, in test_meta_world.py."""
    files = {*(ROOT / "experiments").glob("*.toml")} - {*ROOT.glob("experiments/arms*.toml")}
    assert files
    for file in files:
        assert all(job.config.seed >= 100 for job in read_study(file).jobs)


def test_a_cases_name_is_its_label():
    cases = [{"name": "ours", "methods": ["ppo"]}, {"name": "slow", "methods": ["ppo", "sac"]}]
    Path("study.toml").write_text(tomli_w.dumps({"tasks": [POINT], "cases": cases}))
    jobs = read_study(Path("study.toml")).jobs
    assert [job.config.name for job in jobs] == ["ours", "ppo slow", "sac slow"]
    assert jobs[0].run.path.parent.name == "ppo,ours"
