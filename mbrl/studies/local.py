"""Running a study's runs on this machine."""

import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import psutil

from mbrl.config.files import to_toml
from mbrl.studies.study import Job, Launch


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
