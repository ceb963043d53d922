"""checkpoint.pt and policy.pt: tensors and plain data, never pickled code."""

import io
import logging
import zipfile
from pathlib import Path
from typing import Any

import torch

from mbrl.config import Config
from mbrl.errors import InputError
from mbrl.store.folder import FORMAT, Run, check_format, write_atomically
from mbrl.store.migration.state import migrated

log = logging.getLogger("mbrl")


def save(path: Path, contents: dict[str, Any], previous: Path | None = None) -> None:
    data = io.BytesIO()
    torch.save({"format": FORMAT} | contents, data)
    write_atomically(path, data.getbuffer(), previous)


def load(path: Path, config: Config | None = None) -> dict[str, Any] | None:
    """None where the file is truncated, corrupt, or holds anything but data.

    A checkpoint needs its run's `config`.
    """
    try:
        data = io.BytesIO(path.read_bytes())  # at once, since a running run replaces the file
        with zipfile.ZipFile(data) as archive:  # torch does not verify the checksums
            if archive.testzip() is not None:
                return None
        data.seek(0)
        with torch.serialization.safe_globals([bytes]):  # which is how b"" is written
            contents: dict[str, Any] = torch.load(data, map_location="cpu", weights_only=True)
        version = int(contents["format"])
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception:  # damage shows as many kinds of error
        return None
    check_format(version, path)
    return (
        migrated(contents, config, lambda: _checkpoint_beside(path))
        if "policy" in contents
        else None
    )


def _checkpoint_beside(path: Path) -> dict[str, Any] | None:
    run = Run(path.parent)
    return load(run.checkpoint_file, run.config) if run.info_file.exists() else None


def read_checkpoint(run: Run) -> tuple[dict[str, Any], Path] | None:
    """The newest sound checkpoint and its file, or None if the run has yet to write one."""
    files = [file for file in (run.checkpoint_file, run.previous_checkpoint_file) if file.exists()]
    for file in files:
        if contents := load(file, run.config):
            if file != files[0]:
                log.warning("%s is damaged; falling back to the previous checkpoint.", files[0])
            return contents, file
    if files or len(run.metrics) > 1:
        raise InputError(
            f"{run.path} has no sound checkpoint (missing, damaged, or holding code), so it cannot "
            "go on. Its log is untouched, and `mbrl report` still reads it."
        )
    return None
