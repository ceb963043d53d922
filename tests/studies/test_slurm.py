import sys
import tempfile
from pathlib import Path

import pytest
import tomli_w

from mbrl.config.files import nest
from mbrl.studies.study import read_study
from tests.helpers import POINT, TINY, timeless, train_tiny
from tests.studies.slurm_cluster import cluster, is_available, wait_until


@pytest.fixture
def slurm():
    if not is_available():
        pytest.skip("needs root, a network namespace and Slurm's daemons")
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder)) as start:
        yield start


def test_an_array_runs_and_a_warned_job_is_requeued_and_resumes_exactly(slurm):
    settings = {"task.args.fault": "wait"}
    study = {"tasks": [POINT], "seeds": 2, "slurm": {"partition": "short", "minutes": 10}}
    Path("study.toml").write_text(tomli_w.dumps(nest(TINY | settings) | study))
    Path("armed").write_text("77")
    runs = [job.run for job in read_study(Path("study.toml")).jobs]
    sweep = slurm(sys.executable, "-m", "mbrl", "sweep", "study.toml", "--launcher", "slurm")
    wait_until(lambda: all(len(run.metrics) == 4 for run in runs))

    def jobs(state):
        return slurm("squeue", "-h", "-r", "-t", state, "-o", "%i").stdout.read().split()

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
