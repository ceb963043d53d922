"""Running a study's unfinished runs, and watching them."""

import json
from contextlib import closing

from mbrl.config.files import to_toml
from mbrl.config.settings import WandbSettings
from mbrl.errors import InputError
from mbrl.process_state import process_settings
from mbrl.runs.own_code import check_code
from mbrl.runs.signals import StopSignals
from mbrl.store.folder import Run
from mbrl.studies.local import launch_locally
from mbrl.studies.slurm import launch_on_slurm
from mbrl.studies.study import Job, Study
from mbrl.tracking.progress import Progress


def check_tasks(jobs: list[Job], memory: float = 0) -> None:
    """Builds each distinct run, so that a task's own refusals come before the first starts."""
    from mbrl.runs.training import Training

    alike = {"seed": 0, "wandb": WandbSettings()}
    for job in {to_toml(job.config.model_copy(update=alike)): job for job in jobs}.values():
        try:  # on the CPU, since a cluster's login node has no GPU
            with process_settings():
                config = job.config.model_copy(update={"device": "cpu"})
                Training(config, job.run, memory=memory, is_new=not job.run.has_checkpoint).close()
        except InputError as error:
            raise InputError(f"{job.label}: {error}") from None


def sweep(
    study: Study, launcher: str = "local", workers: int | None = None, accept_edits: bool = False
) -> dict[str, str]:
    """Returns why each failed run failed, by its label."""
    for job in (job for job in study.jobs if job.run.info_file.exists()):
        check_code(job.run, job.config, accept_edits)
    waiting = [job for job in study.jobs if not job.run.is_complete]
    if not waiting:
        return {}
    check_tasks(waiting, study.slurm.memory_bytes * (launcher == "slurm"))
    if launcher == "slurm":
        launch = launch_on_slurm(waiting, study, workers)
    else:
        launch = launch_locally(waiting, workers)

    going, failures, done = {job.run.path: job for job in waiting}, {}, 0
    progress = Progress(study.folder.name, sum(job.config.steps for job in waiting))
    with StopSignals(), closing(progress), closing(launch):
        progress.start(sum(_steps_done(job.run) for job in waiting))
        for ended in launch:
            for path, reason in ended.items():
                job = going.pop(path)
                done += job.config.steps
                if not job.run.is_complete:
                    failures[job.label] = reason
            news = (
                f"{len(waiting) - len(going)} of {len(waiting)} runs ended, {len(failures)} failed"
            )
            steps = done + sum(_steps_done(job.run) for job in going.values())
            progress.update(steps, news if ended else None)
    return failures


def _steps_done(run: Run) -> int:
    """From the log's end alone, since this is asked often."""
    try:
        with run.log_file.open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - 8192))
            return int(json.loads(file.read().split(b"\n")[-2])["real_steps"])
    except (OSError, ValueError, IndexError):
        return 0
