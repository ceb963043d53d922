"""How cost changes with the data and with threads."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import psutil

from experiments.benchmarks.measuring import cpu_seconds, started
from mbrl import Run


def growth() -> Iterator[str]:
    yield from map(_growth, ("HalfCheetah-v5", "Humanoid-v5"))


def _growth(task: str) -> str:
    """The buffer is filled with copies of the warm-up, since only its size matters here."""
    training, stages = started(task, settings={"real.capacity": 300_000}), []
    buffer = training.world.real_buffer
    warmup = buffer.sample(2000, training.world.generator)
    for rows in (30_000, 300_000, 600_000):
        while buffer.added < rows:
            buffer.add(warmup)
        seconds = statistics.median(cpu_seconds(training.advance) for _ in range(3))
        megabytes = psutil.Process().memory_info().rss / 1e6
        stages.append(f"{rows:,} rows {seconds:.2f} s, {megabytes:.0f} MB")
    return f"A round on {task}, with room for 300,000 rows: {'; '.join(stages)}"


def _train(*thread_counts: int, steps: int = 5000) -> float:
    """The wall seconds of whole commands that run side by side."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mbrl", "train", "HalfCheetah-v5", f"--steps={steps}"]
        start = time.perf_counter()
        processes = [
            subprocess.Popen(
                [*command, "--quiet", f"--threads={count}", f"--out={folder}/{number}"],
                stdout=subprocess.DEVNULL,
            )
            for number, count in enumerate(thread_counts)
        ]
        for number, process in enumerate(processes):
            assert process.wait() == 0 and Run(f"{folder}/{number}").is_complete
        return time.perf_counter() - start


def threads() -> Iterator[str]:
    one, two, pair = _train(1), _train(2), _train(1, 1)
    yield f"5,000 steps: one thread {one:.0f} s, two {two:.0f} s, two runs at once {pair:.0f} s"


def memory() -> Iterator[str]:
    _train(1, steps=50_000)
    kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss  # as Linux counts
    yield f"Peak memory of a default run: {kilobytes * 1024 / 1e6:.0f} MB"
