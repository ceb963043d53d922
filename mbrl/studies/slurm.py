"""Running a study as a Slurm job array, through submitit."""

import logging
import shutil
import subprocess
import sys
import time
from typing import Any

from mbrl.config.files import to_settings
from mbrl.errors import InputError, Interrupted, RunError
from mbrl.runs.api import train
from mbrl.studies.study import Job, Launch, Study

log = logging.getLogger("mbrl")
MAX_ARRAY = 1000  # Slurm's default limit
POLL_SECONDS = 5


class ResumingJob:
    """Near its time limit, or when pre-empted, the run saves as it stops and is requeued."""

    def __call__(self, settings: dict[str, Any], out: str) -> None:
        try:
            train(None, settings=settings, out=out)
        except Interrupted as stop:  # not a failure: submitit must not record a result
            sys.exit(128 + stop.signal)

    def checkpoint(self, *args: Any) -> Any:
        """submitit calls this on Slurm's warning signal."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *args)


def launch_on_slurm(jobs: list[Job], study: Study, workers: int | None) -> Launch:
    submitted = _submit(jobs, study, workers)
    log.warning("Submitted %d runs to Slurm. They go on if you stop this command.", len(jobs))
    while submitted:
        time.sleep(POLL_SECONDS)
        # squeue works where sacct, which submitit would ask, has no accounting to read.
        command = ["squeue", "--me", "--noheader", "--array", "--format=%i"]
        listing = subprocess.run(command, capture_output=True, text=True)
        if listing.returncode == 0:
            ended = {id_: submitted.pop(id_) for id_ in submitted.keys() - listing.stdout.split()}
            yield {job.run.path: _reason(job, id_, study) for id_, job in ended.items()}


def _submit(jobs: list[Job], study: Study, workers: int | None) -> dict[str, Job]:
    try:
        import submitit
    except ImportError:
        raise InputError("The Slurm launcher needs submitit: install the `slurm` extra.") from None
    if not shutil.which("sbatch"):
        raise InputError("Slurm's sbatch is not on the PATH. Use --launcher local here.")
    slurm = study.slurm
    executor = submitit.SlurmExecutor(study.folder / "slurm", max_num_timeout=slurm.requeues)
    optional = {"partition": slurm.partition, "account": slurm.account, "gpus_per_node": slurm.gpus}
    executor.update_parameters(
        job_name=study.folder.name,
        time=slurm.minutes,
        cpus_per_task=slurm.cpus,
        mem=f"{round(slurm.memory_gb * 1024)}M",
        signal_delay_s=min(90, slurm.minutes * 15),
        array_parallelism=workers or MAX_ARRAY,
        **{name: value for name, value in optional.items() if value},
    )
    submitted: dict[str, Job] = {}
    for first in range(0, len(jobs), MAX_ARRAY):
        array = jobs[first : first + MAX_ARRAY]
        settings = [
            to_settings(j.config) | {"threads": min(j.config.threads, slurm.cpus)} for j in array
        ]
        try:
            handles = executor.map_array(
                ResumingJob(), settings, [str(j.run.path.resolve()) for j in array]
            )
        except submitit.core.utils.FailedJobError as error:
            raise RunError(f"Slurm refused the jobs: {str(error).strip()}") from error
        submitted |= {handle.job_id: job for handle, job in zip(handles, array, strict=True)}
    return submitted


def _reason(job: Job, job_id: str, study: Study) -> str:
    error = job.run.info.get("error") if job.run.info_file.exists() else None
    return str(
        error or f"Slurm job {job_id} ended early; its logs are in {study.folder / 'slurm'}."
    )
