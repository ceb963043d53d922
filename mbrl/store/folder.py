"""A run's folder on disk. Imports no torch."""

import json
import logging
import math
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mbrl.config import Config
from mbrl.config.files import differences, flatten, read_toml, to_settings, to_toml
from mbrl.config.presets import Settings
from mbrl.config.resolve import normalize, validate
from mbrl.errors import InputError
from mbrl.store.migration import settings as migration

log = logging.getLogger("mbrl")
FORMAT = 4
FREE_TO_EDIT = ("device", "threads", "checkpoint.", "wandb.", "tensorboard")  # change no result
OWN_FILES = (  # run.json is last, so that a folder that is half cleared can be cleared again
    *("policy.pt", "policy.best.pt", "checkpoint.pt", "checkpoint.previous.pt", "metrics.jsonl"),
    *(
        "diagnosis.png",
        "diagnosis.pdf",
        "imagined.png",
        "evaluation.gif",
        "frames/" + "[0-9a-f]" * 24,
    ),
    *("tensorboard/events.out.tfevents.*.mbrl", "config.toml", "run.json"),
)
PATIENCE_SECONDS = 10  # for a reader to close a file
Row = Mapping[str, float | None]


class Run:
    """Reads a run folder as it is at this moment."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.info_file = self.path / "run.json"
        self.config_file = self.path / "config.toml"
        self.log_file = self.path / "metrics.jsonl"
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.previous_checkpoint_file = self.path / "checkpoint.previous.pt"
        self.policy_file = self.path / "policy.pt"
        self.best_policy_file = self.path / "policy.best.pt"
        self.frames_folder = self.path / "frames"

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def info(self) -> dict[str, Any]:
        """The contents of run.json."""
        try:
            info: dict[str, Any] = json.loads(self.info_file.read_bytes())
            check_format(info["format"], self.path)
            info["overrides"] = migration.renamed(info.get("overrides", {}))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} is not a run folder: it has no run.json.") from None
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.info_file} cannot be read: {error!r}") from error
        return info

    @property
    def status(self) -> str:
        """running (or killed), interrupted, failed, complete, or stopped by a callback."""
        return str(self.info["status"])

    @property
    def settings(self) -> dict[str, Any]:
        """config.toml by dotted key. Refuses one that has been edited."""
        info, found = self.info, flatten(read_toml(self.config_file))
        settings, recorded = migration.completed(found), migration.recorded(info, found)
        edits = [
            f"{key} is {now!r}, but the run has {then!r}"
            for key, (then, now) in differences(recorded, settings).items()
            if not key.startswith(FREE_TO_EDIT)
            and (key, now) != ("steps", info.get("earlier_steps"))
        ]
        if edits or not found:
            what = "; ".join(edits[:4]) if found else "it is empty"
            raise InputError(
                f"{self.config_file} has been edited: {what}. Put it back as run.json records it; "
                "to train with other settings, give the edited file to `mbrl train --config`."
            )
        return settings

    @property
    def config(self) -> Config:
        return validate(normalize(self.settings))

    @property
    def metrics(self) -> list[dict[str, float | None]]:
        """The log's rows. A last line that was torn in the middle of a write is left out."""
        try:
            lines = self.log_file.read_bytes().splitlines()
        except FileNotFoundError:
            return []
        rows = []
        for number, line in enumerate(lines, 1):
            try:
                rows.append(json.loads(line))
            except ValueError:
                if number < len(lines) and line.strip():
                    log.warning("Line %d of %s is damaged, and is left out.", number, self.log_file)
        return rows

    @property
    def final_return(self) -> float:
        """The last evaluation, never the best one."""
        returns = [row["eval/return"] for row in self.metrics if "eval/return" in row]
        return math.nan if not returns or returns[-1] is None else returns[-1]

    @property
    def has_checkpoint(self) -> bool:
        return self.checkpoint_file.exists() or self.previous_checkpoint_file.exists()

    @property
    def is_finished(self) -> bool:
        return self.info_file.exists() and self.status in ("complete", "stopped")

    @property
    def is_complete(self) -> bool:
        """Whether there is nothing left to train, or to write again. A stopped run counts."""
        if not self.is_finished or not self.policy_file.exists() or not (rows := self.metrics):
            return False
        return self.status == "stopped" or rows[-1]["real_steps"] == self.settings["steps"]


def write_settings(run: Run, config: Config) -> None:
    """Into run.json first. Until config.toml follows, its earlier steps are no edit."""
    earlier = None
    if run.config_file.exists():
        earlier = run.settings["steps"]
        if lost := migration.lost(flatten(read_toml(run.config_file))):
            log.warning("The run goes on without %s, which this version lacks.", ", ".join(lost))
    update_info(run, format=FORMAT, settings=to_settings(config), earlier_steps=earlier)
    write_atomically(run.config_file, to_toml(config).encode())


def clear(run: Run) -> None:
    """Removes the files that a run and the commands write, and leaves all others."""
    for pattern in OWN_FILES:
        for file in run.path.glob(pattern):
            if file.parent == run.path or not file.parent.is_symlink():
                file.unlink()


def settings_in(file: Path) -> Settings:
    """Of a user's file, or of a run's own config.toml, which may be of an earlier format."""
    found = flatten(read_toml(file))
    return migration.renamed(found) if is_a_runs_file(file) else found


def is_a_runs_file(file: Path) -> bool:
    return file.with_name("run.json").exists()


def find_runs(folder: Path) -> list[Run]:
    """The run folders at or below this one."""
    found = []
    for parent, children, files in os.walk(folder, followlinks=True):
        if "run.json" in files and "config.toml" in files:
            found.append(Run(parent))
        real = Path(parent).resolve()
        children[:] = sorted(  # a link to an enclosing folder would never end
            name
            for name in children
            if name != "wandb" and not real.is_relative_to((real / name).resolve())
        )
    return found


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this version of dyna-mbrl reads up to format "
            f"{FORMAT}. Upgrade dyna-mbrl to open it."
        )


def to_line(row: Mapping[str, float]) -> str:
    """Strict JSON: a value that is not finite becomes null."""
    strict = {name: value if math.isfinite(value) else None for name, value in row.items()}
    return json.dumps(strict, allow_nan=False) + "\n"


def write_atomically(path: Path, data: bytes | memoryview, previous: Path | None = None) -> None:
    """Readers see the old file or the new one. The old one can be kept as `previous`."""
    temporary = path.with_name(f"{path.name}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if previous is not None and path.exists():
            _replace(path, previous)
        _replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Windows refuses to move or replace a file while another process reads it, so this waits."""
    deadline = time.monotonic() + PATIENCE_SECONDS * (sys.platform == "win32")
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.05)


def update_info(run: Run, **changes: Any) -> None:
    info = (run.info if run.info_file.exists() else {"format": FORMAT}) | changes
    write_atomically(run.info_file, json.dumps(info, indent=2, default=str).encode() + b"\n")


@contextmanager
def locked(run: Run) -> Iterator[None]:
    """Makes the folder, and keeps other processes out. The lock dies with this process.

    Without flock, the lock is a file that only its own machine can tell to be stale.
    """
    lock = FileLock(run.path / ".lock", timeout=0)
    try:
        run.path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        advice = "" if _has_flock(run.path) else f" If that was killed, delete {lock.lock_file}."
        raise InputError(f"{run.path} is in use by another process.{advice}") from None
    except OSError as error:
        raise InputError(f"Cannot write to {run.path}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def _has_flock(folder: Path) -> bool:
    try:
        with FileLock(folder / ".lock", timeout=0, fallback_to_soft=False):
            return True
    except OSError as error:
        return isinstance(error, Timeout)
