"""From what the user asked for to checked settings and a folder. Imports no torch."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mbrl.config import Config, resolve
from mbrl.config.files import to_settings
from mbrl.config.methods import method_settings
from mbrl.config.resolve import chosen_settings, validate
from mbrl.errors import InputError
from mbrl.runs.folder import Run
from mbrl.tasks.registry import FROM_PYTHON, proper_id

log = logging.getLogger("mbrl")
WHERE_IT_RUNS = ("device", "threads")  # may change from one sitting to the next


def configure(settings: Mapping[str, Any], file: str | Path | None = None) -> Config:
    chosen = chosen_settings(settings, file)
    task = chosen.get("task.id")
    if not task or not isinstance(task, str):
        raise InputError("Name a task, such as Hopper-v5.")
    config = resolve(
        chosen | {"task.id": task if task.startswith(FROM_PYTHON) else proper_id(task)}
    )
    preset = validate(method_settings(config.method))
    if (preset.learner.kind, preset.model.enabled) != (config.learner.kind, config.model.enabled):
        log.warning(
            "The run is labelled %s, but its settings override that method: learner.kind is %s "
            "and model.enabled is %s.",
            *(config.method, config.learner.kind, config.model.enabled),
        )
    return config


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.=,+-]+", "_", text).strip("._") or "_"


def default_folder(config: Config, root: Path = Path("runs"), label: str | None = None) -> Path:
    task = folder_name(config.task.id.removeprefix(FROM_PYTHON))
    return root / task / folder_name(label or config.method) / f"seed-{config.seed}"


def differences(old: Config, new: Config) -> dict[str, tuple[Any, Any]]:
    before, after = to_settings(old), to_settings(new)
    pairs = {key: (before.get(key), after.get(key)) for key in before | after}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def check_folder(run: Run, config: Config) -> None:
    """Refuses a folder that holds another run, or files that this run would overwrite."""
    if not run.info_file.exists():
        ours = (run.config_file, run.log_file, run.checkpoint_file, run.policy_file)
        if taken := [file.name for file in ours if file.exists()]:
            raise InputError(
                f"{run.path} is not a run folder, and its {taken[0]} would be overwritten. "
                "Choose another --out."
            )
    elif run.config_file.exists() or run.checkpoint_file.exists():
        changed = {
            k: v for k, v in differences(run.config, config).items() if k not in WHERE_IT_RUNS
        }
        changes = [f"{key} is {old!r} there, not {new!r}" for key, (old, new) in changed.items()]
        if changes:
            more = f"; and {len(changes) - 8} more" if len(changes) > 8 else ""
            extend = (
                ", or extend it with `mbrl resume --steps`" if list(changed) == ["steps"] else ""
            )
            raise InputError(
                f"{run.path} holds a run with other settings: {'; '.join(changes[:8])}{more}. "
                f"Choose another --out{extend}."
            )
