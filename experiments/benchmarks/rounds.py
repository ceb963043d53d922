"""A default round's time: plain and compiled, beside another checkout's, and on a GPU.

BESIDE names that checkout. Each variant has a process, and they take their rounds in turn.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import torch

ROUNDS, TASK = int(os.environ.get("ROUNDS", 30)), os.environ.get("TASK", "HalfCheetah-v5")
WORKER = """
import json, sys
from mbrl.process_state import process_settings
from mbrl.runs.setup import configure
from mbrl.runs.training import Training

with process_settings(1):
    training = Training(configure(json.loads(sys.argv[1])))
    training.advance()
    for _ in sys.stdin:
        print(json.dumps(training.advance()), flush=True)
"""
PHASES = ("wall", "model", "cyber", "vg", "tracking")


def _start(folder: str, **settings: object) -> subprocess.Popen[str]:
    settings |= {"task.id": TASK, "eval.episodes": 1, "eval.every": 10**9}
    command = [sys.executable, "-c", WORKER, json.dumps(settings)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, text=True, bufsize=1, **pipes)


def _seconds(worker: subprocess.Popen[str]) -> list[float]:
    """Each phase's total after one more round."""
    print(file=worker.stdin)
    row = json.loads(worker.stdout.readline())
    return [row[f"time/{phase}_seconds"] for phase in PHASES]


def rounds() -> Iterator[str]:
    workers = {"beside": _start(os.environ["BESIDE"])} if "BESIDE" in os.environ else {}
    workers |= {"plain": _start("."), "compiled": _start(".", compile=True)}
    if torch.cuda.is_available():
        workers["GPU"] = _start(".", device="cuda")
        workers["GPU, compiled"] = _start(".", device="cuda", compile=True)
    totals = [[_seconds(worker) for worker in workers.values()] for _ in range(2 + ROUNDS)]
    each_round = np.diff(totals[1:], axis=0)  # [rounds, variants, phases]
    for index, (name, worker) in enumerate(workers.items()):
        worker.communicate()
        ratios = np.median(each_round[:, index] / each_round[:, 0], 0)
        parts = ", ".join(f"{p} {ratio:.2f}" for p, ratio in zip(PHASES, ratios, strict=True))
        yield (
            f"{name}: {np.median(each_round[:, index, 0]):.2f} s a round, after "
            f"{totals[1][index][0]:.0f} s for the first two. As a share of the first line: {parts}"
        )
