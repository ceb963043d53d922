"""Our speed beside that of the first release, from the times that both log."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mbrl import Run

RELEASED = Path(os.environ.get("MBRL_RELEASED", ".venv/released")).resolve()
EQUAL = {"steps": 3000, "model.updates": 25, "vg.updates": 2, "eval.episodes": 1}
EQUAL |= {"real.warmup": 1000, "model.members": 5, "model.batch": 512, "cyber.horizon": 40}
EQUAL |= {"schedule.real_share": 0.00827, "agent.critic_norm": False}
NEWER = {"model.gated": False, "model.averaging": 1, "cyber.by_merit": False}  # all off
NEWER |= {"model.joint_noise": False}
SIZES = {
    "a 3×128 model, a 2×64 agent": {"model.hidden": "128,128,128", "agent.hidden": "64,64"},
    "a 3×200 model, a 2×128 agent": {"model.hidden": "200,200,200", "agent.hidden": "128,128"},
}
PHASES = {"model": "fitting", "vg": "value gradient", "cyber": "cyber rollouts and PPO"}


def _seconds(package: Path, settings: dict[str, object]) -> list[float]:
    """Each phase's CPU time, after the first round."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mbrl", "train", "HalfCheetah-v5", "--quiet"]
        command += [f"--out={folder}", *(f"--{key}={value}" for key, value in settings.items())]
        subprocess.run(command, cwd=package, check=True, stdout=subprocess.DEVNULL)
        _, first, *_, last = Run(folder).metrics
    return [last[f"time/{phase}_seconds"] - first[f"time/{phase}_seconds"] for phase in PHASES]


def released() -> Iterator[str]:
    for name, sizes in SIZES.items():
        ratios = []
        for _ in range(3):
            then = _seconds(RELEASED, EQUAL | sizes)
            now = _seconds(Path.cwd(), EQUAL | sizes | NEWER)
            ratios.append([old / new for old, new in zip(then, now, strict=True)])
        medians = map(statistics.median, zip(*ratios, strict=True))
        parts = (f"{phase} {x:.2f}×" for phase, x in zip(PHASES.values(), medians, strict=True))
        yield f"Beside ea6cc25, with {name}: {', '.join(parts)}"
