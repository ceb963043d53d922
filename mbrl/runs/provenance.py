"""What run.json records about where a run came from."""

import platform
import subprocess
import uuid
from importlib.metadata import version
from typing import Any

import psutil
import torch

from mbrl.config import Config
from mbrl.config.derived import Sizes
from mbrl.config.task_presets import preset_arguments
from mbrl.nets.precision import has_bfloat16
from mbrl.process_state import cpu_name
from mbrl.runs.setup import overrides
from mbrl.version import __version__


def describe_run(
    config: Config, sizes: Sizes, device: torch.device, precision: str
) -> dict[str, Any]:
    task = config.task
    packages = ("torch", "numpy", "gymnasium", "mujoco")
    return {
        "id": uuid.uuid4().hex[:12],
        "task": task.id,
        "task_args": task.args,
        "task_args_from_preset": preset_arguments(task.id, task.args),
        "method": config.method,
        "label": config.name,
        "seed": config.seed,
        "precision": precision,
        "overrides": overrides(config, sizes),
        "sizes": sizes,
        "versions": {"dyna-mbrl": __version__, "python": platform.python_version()}
        | {name: version(name) for name in packages},
        "git_commit": _git_commit(),
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "cpu": cpu_name(),
            "bfloat16": has_bfloat16(device),
            "cores": psutil.cpu_count(),
            "memory_gb": round(psutil.virtual_memory().total / 1e9),
            "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        },
    }


def _git_commit() -> str | None:
    """Of the working directory's repository, which holds the experiment."""
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return (
            subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip()
            or None
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
