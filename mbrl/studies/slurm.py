"""Running a study as Slurm job arrays, through submitit."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mbrl.config.files import to_settings
from mbrl.errors import InputError, Interrupted, RunError, import_extra
from mbrl.runs.api import train
from mbrl.store.folder import write_atomically
from mbrl.studies.study import Job, Launch, Study

log = logging.getLogger("mbrl")
POLL_SECONDS, MAX_FAILED_POLLS = 5, 12
_WHERE_SLURM_IS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_SITE_DEFAULTS = ("account", "clusters", "constraint", "partition", "qos", "reservation")
_OUT_OF_MEMORY = re.compile(r"(?i)oom.kill|out of memory|exceeded (job |step )?memory limit")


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
    """Attaches to the runs that are still queued, and submits the others."""
    submitit = import_extra("submitit", "slurm")
    if not shutil.which("sbatch"):
        raise InputError("Slurm's sbatch is not on the PATH. Use --launcher local here.")
    record, queued = study.folder / "slurm" / "jobs.json", _queued(study)
    earlier = json.loads(record.read_bytes()) if record.exists() else {}
    ids = {earlier.get(job.label): job for job in jobs}
    watched = {id_: job for id_, job in ids.items() if id_ in queued}
    new = [job for job in jobs if earlier.get(job.label) not in watched]
    if watched:
        log.warning("%d runs are in Slurm's queue already.", len(watched))

    for first in range(0, len(new), study.slurm.array_size):
        array = new[first : first + study.slurm.array_size]
        # A limit holds within one array, so under a limit the arrays take turns.
        before = sorted({id_.partition("_")[0] for id_ in watched}) if workers else []
        try:
            watched |= _submit(submitit, array, study, workers, before)
        except submitit.core.utils.FailedJobError as error:
            going = ", ".join(sorted({id_.partition("_")[0] for id_ in watched}))
            others = f" {len(watched)} runs go on, as jobs {going}; repeat the sweep for the rest."
            raise RunError(
                f"Slurm refused {len(new) - first} runs: {str(error).strip()}{others * bool(going)}"
            ) from error
        earlier |= {job.label: id_ for id_, job in watched.items()}
        write_atomically(record, json.dumps(earlier, indent=2).encode())
    log.warning("Submitted %d runs to Slurm. They go on if you stop this command.", len(new))

    while watched:
        time.sleep(POLL_SECONDS)
        ended = {id_: watched.pop(id_) for id_ in watched.keys() - _queued(study)}
        yield {job.run.path: _reason(job, id_, study) for id_, job in ended.items()}


def _queued(study: Study) -> set[str]:
    """squeue works where sacct, which submitit would ask, has no accounting to read."""
    command = ["squeue", "--me", "--all", "--noheader", "--array", "--format=%i"]
    options = study.slurm.sbatch_options()
    clusters = options.get("clusters") or options.get("cluster") or os.getenv("SBATCH_CLUSTERS")
    if clusters:
        command.append(f"--clusters={clusters}")
    unfiltered = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    for _ in range(MAX_FAILED_POLLS):
        listing = subprocess.run(command, capture_output=True, text=True, env=unfiltered)
        if listing.returncode == 0:
            return set(listing.stdout.split())
        time.sleep(POLL_SECONDS)
    raise RunError(
        f"squeue keeps failing: {listing.stderr.strip()} Any jobs go on; repeat the sweep to "
        "watch them again."
    )


def _submit(
    submitit: Any, jobs: list[Job], study: Study, workers: int | None, after: list[str]
) -> dict[str, Job]:
    slurm = study.slurm
    options = slurm.sbatch_options()
    if after:
        waits = [options.get("dependency"), f"afterany:{':'.join(after)}"]
        options["dependency"] = ",".join(filter(None, waits))
    executor = submitit.SlurmExecutor(study.folder / "slurm", max_num_timeout=slurm.requeues)
    executor.update_parameters(
        job_name=study.folder.name,
        time=slurm.minutes,
        cpus_per_task=slurm.cpus,
        signal_delay_s=min(90, slurm.minutes * 15),
        array_parallelism=workers or slurm.array_size,
        setup=list(slurm.setup),
        additional_parameters=options,
    )
    settings = [
        to_settings(j.config) | {"threads": min(j.config.threads, slurm.cpus)} for j in jobs
    ]
    with _by_the_study_alone(options):
        handles = executor.map_array(
            ResumingJob(), settings, [str(j.run.path.resolve()) for j in jobs]
        )
    return {handle.job_id: job for handle, job in zip(handles, jobs, strict=True)}


@contextmanager
def _by_the_study_alone(options: dict[str, Any]) -> Iterator[None]:
    """The variables of a job that we run in would reach the new jobs' srun.

    sbatch's own would override the study, so only a site's defaults for what it leaves open stay.
    """
    kept = {f"SBATCH_{name.upper()}" for name in _SITE_DEFAULTS if name not in options}
    prefixes = ("SLURM_", "SLURMD_", "SRUN_", "SBATCH_")
    names = [name for name in os.environ if name.startswith(prefixes) and name not in kept]
    hidden = {name: os.environ.pop(name) for name in names if name not in _WHERE_SLURM_IS}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _reason(job: Job, job_id: str, study: Study) -> str:
    folder = study.folder / "slurm"
    logs = (file.read_text(errors="replace") for file in folder.glob(f"{job_id}_0_log.err"))
    if any(map(_OUT_OF_MEMORY.search, logs)):
        return f"Slurm job {job_id} ran out of memory. Raise slurm.memory_gb."
    error = job.run.info.get("error") if job.run.info_file.exists() else None
    return str(error or f"Slurm job {job_id} ended early; its logs are in {folder}.")
