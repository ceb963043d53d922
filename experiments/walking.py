"""Prints how far the policies of Gymnasium's locomotion runs move in their evaluation episodes.

python -m experiments.walking runs/record/Humanoid-v5/dyna/*
"""

import sys
from contextlib import closing
from pathlib import Path
from statistics import fmean

from mbrl.runs.evaluation import episodes
from mbrl.store.saved import SavedRun

for folder in map(Path, sys.argv[1:]):
    saved, ends = SavedRun(folder), []
    with closing(saved.task()) as task:
        body = task.env.unwrapped
        for total, steps, *_ in episodes(saved.trained_policy(), task, saved.config):
            ends.append((total, body.data.qpos[0], steps * body.dt))  # each starts at x = 0
    total, metres, seconds = map(fmean, zip(*ends, strict=True))
    print(f"{folder}: return {total:,.0f}, {metres:.1f} m in {seconds:.1f} s")
