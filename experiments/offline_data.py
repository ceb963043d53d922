"""Writes the data of offline.toml: the first 20,000 rows of default runs, into runs/data.

python -m experiments.offline_data HalfCheetah-v5 100 101 102
"""

import sys
from pathlib import Path

import numpy as np

import mbrl

ROWS = 20_000


def write(run: mbrl.Run, file: Path) -> float:
    """Returns the best episode's return."""
    data = {name: array[:ROWS] for name, array in mbrl.load_transitions(run).items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(file, **data)
    return float(np.bincount(data["episode"], data["reward"]).max())


if __name__ == "__main__":
    task, *seeds = sys.argv[1:]
    for seed in map(int, seeds):
        stop = [lambda training, row: row["real_steps"] >= ROWS]
        run = mbrl.train(
            task, seed=seed, out=f"runs/data/{task}-{seed}", callbacks=stop, quiet=True
        )
        print(f"{task}, seed {seed}: {write(run, Path(f'runs/data/{task}-{seed}.npz')):,.0f}")
