"""How the time to load other programs' logs grows with their number and their length."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmarks.measuring import cpu_seconds
from mbrl.analysis import load_curves


def _seconds(files: int, rows: int) -> float:
    text = "step,reward\n" + "".join(f"{row},{row / 7:.4f}\n" for row in range(rows))
    with tempfile.TemporaryDirectory() as folder:
        for number in range(files):
            Path(folder, f"sac_seed{number}.csv").write_text(text)
        return cpu_seconds(lambda: load_curves(folder))


def loading() -> Iterator[str]:
    _seconds(1, 1)
    for name, small, large in (
        ("200 and 2,000 files of 20 rows", (200, 20), (2000, 20)),
        ("100,000 and 1,000,000 rows in one file", (1, 10**5), (1, 10**6)),
    ):
        first, second = _seconds(*small), _seconds(*large)
        yield f"Loading {name}: {first:.2f} s and {second:.2f} s: {second / first:.1f}×"
