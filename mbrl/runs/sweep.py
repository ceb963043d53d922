"""Running a study's unfinished runs, and watching them."""

import json
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import psutil

from mbrl.config.files import to_toml
from mbrl.errors import InputError
from mbrl.runs.folder import Run
from mbrl.runs.process import StopSignals
from mbrl.runs.progress import Progress
from mbrl.runs.study import Job, Study

Launch = Generator[dict[Path, str], None, None]  # at each look: the runs that have ended, and why


def check_tasks(jobs: list[Job]) -> None:
    """Builds each distinct run, so that a task's own refusals come before the first starts."""
    from mbrl.runs.training import Training
    from mbrl.tasks.task import TaskSource

    for job in {to_toml(job.config.model_copy(update={"seed": 0})): job for job in jobs}.values():
        try:  # on the CPU, since a cluster's login node has no GPU
            Training(
                job.config.model_copy(update={"device": "cpu"}), TaskSource(job.config.task)
            ).close()
        except InputError as error:
            raise InputError(f"{job.label}: {error}") from None


def sweep(study: Study, launcher: str = "local", workers: int | None = None) -> dict[str, str]:
    """Returns why each failed run failed, by its label."""
    waiting = [job for job in study.jobs if not job.run.is_complete]
    if not waiting:
        return {}
    check_tasks(waiting)
    if launcher == "slurm":
        from mbrl.runs.slurm import launch_on_slurm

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


def divide_cores(jobs: list[Job], workers: int | None) -> tuple[int, int]:
    """How many runs go at once, and the most threads that each may have."""
    process = psutil.Process()
    cores = (
        len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    )
    workers = workers or max(1, cores // max(job.config.threads for job in jobs))
    return workers, max(1, cores // workers)


def launch_locally(jobs: list[Job], workers: int | None) -> Launch:
    """Each run has a process of its own, so that not even a crash can touch the others."""
    workers, threads = divide_cores(jobs, workers)
    queue = deque(enumerate(jobs))
    running: dict[subprocess.Popen[bytes], tuple[Job, Path]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        try:
            while queue or running:
                while queue and len(running) < workers:
                    number, job = queue.popleft()
                    file, output = Path(scratch, f"{number}.toml"), Path(scratch, f"{number}.txt")
                    file.write_text(to_toml(job.config), encoding="utf-8")
                    command = [sys.executable, "-m", "mbrl", "train", f"--config={file}", "--quiet"]
                    command += [
                        f"--out={job.run.path}",
                        f"--threads={min(threads, job.config.threads)}",
                    ]
                    with output.open("wb") as sink:
                        process = subprocess.Popen(
                            command, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
                        )
                    running[process] = job, output
                time.sleep(0.5)
                ended = {p: running.pop(p) for p in list(running) if p.poll() is not None}
                yield {job.run.path: _last_words(p, output) for p, (job, output) in ended.items()}
        finally:
            for process in running:
                process.terminate()
            for process in running:
                process.wait()


def _last_words(process: subprocess.Popen[bytes], output: Path) -> str:
    if process.returncode < 0:
        return f"Killed by signal {-process.returncode}."
    lines = output.read_text(errors="replace").strip().splitlines()
    return lines[-1].removeprefix("mbrl: ") if lines else f"Exit status {process.returncode}."
