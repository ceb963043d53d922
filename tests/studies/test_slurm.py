import errno
import fcntl
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import tomli_w

import mbrl
from mbrl.cli import main
from mbrl.config.files import nest
from mbrl.studies import slurm as launcher
from mbrl.studies.study import read_study
from tests.helpers import POINT, TINY, timeless, train_tiny
from tests.studies.slurm_cluster import cluster, is_available, wait_until


@pytest.fixture
def slurm():
    if not is_available():
        pytest.skip("needs root, a network namespace and Slurm's daemons")
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder)) as start:
        yield start


SWEEP = (sys.executable, "-m", "mbrl", "sweep", "study.toml", "--launcher", "slurm")


def write_study(seeds, fault="", **slurm):
    settings = TINY | {"task.args.fault": fault, "method": "ppo"}
    study = {"tasks": [POINT], "seeds": seeds, "slurm": slurm}
    Path("study.toml").write_text(tomli_w.dumps(nest(settings) | study))
    Path("armed").write_text("77")
    return [job.run for job in read_study(Path("study.toml")).jobs]


def test_an_array_runs_and_a_warned_job_is_requeued_and_resumes_exactly(slurm):
    settings = {"task.args.fault": "wait"}
    study = {"tasks": [POINT], "seeds": 2, "slurm": {"partition": "short", "minutes": 10}}
    Path("study.toml").write_text(tomli_w.dumps(nest(TINY | settings) | study))
    Path("armed").write_text("77")
    runs = [job.run for job in read_study(Path("study.toml")).jobs]
    sweep = slurm(sys.executable, "-m", "mbrl", "sweep", "study.toml", "--launcher", "slurm")
    wait_until(lambda: all(len(run.metrics) == 4 for run in runs))

    def jobs(state):
        return slurm("squeue", "-a", "-h", "-r", "-t", state, "-o", "%i").stdout.read().split()

    warned = min(jobs("RUNNING"))
    slurm("scancel", "--signal=USR2", warned).wait()  # Slurm's warning before the time limit
    wait_until(lambda: jobs("PENDING") == [warned])
    assert runs[0].status == "interrupted"
    Path("armed").unlink()
    # A requeued job waits minutes, and Slurm kills one that starts in the second of its requeue.
    slurm("scontrol", "update", f"JobId={warned}", "StartTime=now+2seconds").wait()

    output, errors = sweep.communicate(timeout=200)
    assert "2 of 2 runs are complete" in output, errors
    assert timeless(runs[0]) == timeless(train_tiny(settings=settings))


def test_options_a_limit_over_arrays_and_a_repeated_sweep_from_inside_an_allocation(
    slurm, monkeypatch
):
    setup = ['echo "${SLURM_MEM_PER_NODE:-none} $SLURM_MEM_PER_CPU" >> seen']
    options = {"constraint": "fast", "memory_per_cpu_gb": 1.5, "options": {"comment": "a b; c"}}
    runs = write_study(3, "wait", array_size=2, setup=setup, **options)
    for name, value in {
        "SLURM_MEM_PER_NODE": "77777",
        "SLURM_NTASKS": "9",
        "SQUEUE_STATES": "F",
    }.items():
        monkeypatch.setenv(name, value)
    first = slurm(*SWEEP, "--jobs", "1")
    wait_until(lambda: len(runs[0].metrics) == 4)
    assert first.poll() is None  # though the partition is hidden, and squeue is filtered
    first.kill()

    second = slurm(*SWEEP, "--jobs", "1")
    wait_until(lambda: "3 runs are in Slurm's queue already" in second.stderr.readline())
    listing = slurm("squeue", "-a", "-h", "-r", "-t", "all", "-o", "%T %f %k").stdout.read()
    assert sorted(listing.splitlines()) == ["PENDING fast a b; c"] * 2 + ["RUNNING fast a b; c"]
    Path("armed").unlink()
    output, errors = second.communicate(timeout=200)
    assert "3 of 3 runs are complete" in output, errors
    assert Path("seen").read_text() == "none 1536\n" * 3


def test_a_refused_array_names_what_was_submitted(slurm):
    write_study(2, "wait", array_size=1, options={"begin": "now+1hour"})
    Path("bin").mkdir()
    once = '[ -e once ] && echo "too many jobs" >&2 && exit 1\ntouch once\n'
    once += f'exec {shutil.which("sbatch")} "$@"'
    Path("bin/sbatch").write_text(f"#!/bin/sh\n{once}")
    Path("bin/sbatch").chmod(0o755)
    _, errors = slurm(
        "env", f"PATH={Path('bin').resolve()}:{os.environ['PATH']}", *SWEEP
    ).communicate(timeout=99)
    assert "Slurm refused 1 runs: too many jobs 1 runs go on, as jobs 1;" in errors


def test_an_out_of_memory_kill_is_named(slurm):
    write_study(1, "hoard", memory_gb=1)
    output, errors = slurm(*SWEEP).communicate(timeout=200)
    assert "ran out of memory. Raise slurm.memory_gb" in output, errors


def test_the_memory_check_uses_the_jobs_memory(monkeypatch, capsys):
    large = {"agent.hidden": [4000, 4000]}
    Path("study.toml").write_text(
        tomli_w.dumps(nest(large) | {"tasks": [POINT], "slurm": {"memory_gb": 1}})
    )
    assert main(["sweep", "study.toml", "--launcher=slurm", "--dry-run"]) == 2
    assert "and has 1.1 GB" in capsys.readouterr().err
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "500")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    with pytest.raises(mbrl.InputError, match=r"and has 1\.0 GB"):
        train_tiny(settings=large)


def test_a_failing_squeue_is_reported(monkeypatch, capsys):
    write_study(1)
    for name in ("sbatch", "squeue"):
        Path(name).write_text("#!/bin/sh\necho no controller >&2; exit 1")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.setattr(launcher, "POLL_SECONDS", 0)
    assert main(["sweep", "study.toml", "--launcher=slurm"]) == 1
    assert "squeue keeps failing: no controller" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:.*flock")
def test_without_flock_a_killed_runs_lock_is_named(monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "no flock")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    run = train_tiny(method="ppo")
    (run.path / ".lock").write_text("4242\nanother-node\n")
    with pytest.raises(mbrl.InputError, match=r"If that was killed, delete .*run/\.lock"):
        mbrl.resume(run, 140)
    (run.path / ".lock").unlink()
    assert mbrl.resume(run, 140, quiet=True).is_complete


def test_the_study_decides_the_cluster_and_no_variable_overrides_it(monkeypatch):
    write_study(1, partition="short", options={"clusters": "far"})
    Path("squeue").write_text('#!/bin/sh\necho "$@" > asked')
    Path("sbatch").write_text("#!/bin/sh\nenv | grep ^SBATCH_ > inherited; exit 1")
    for name in ("sbatch", "squeue", "srun"):
        Path(name).touch()
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    for name in ("PARTITION", "TIMELIMIT", "CLUSTERS", "ACCOUNT"):
        monkeypatch.setenv(f"SBATCH_{name}", "7")
    assert main(["sweep", "study.toml", "--launcher=slurm"]) == 1
    assert "--clusters=far" in Path("asked").read_text()
    assert Path("inherited").read_text() == "SBATCH_ACCOUNT=7\n"
