"""A run's frames/ folder. Checkpoints name its files, and so never write a frame twice."""

import zlib
from typing import Any

from mbrl.errors import InputError
from mbrl.store.folder import Run, write_atomically


def set_aside(run: Run, checkpoint: dict[str, Any]) -> None:
    """Writes the checkpoint's new frames, and leaves only their names in it."""
    frames = _frames(checkpoint)
    for name, contents in frames.items():
        if not (file := run.frames_folder / name).exists():
            run.frames_folder.mkdir(exist_ok=True)
            write_atomically(file, zlib.compress(contents, level=1))
        frames[name] = None


def with_frames(run: Run, checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Reads them back into it."""
    frames = _frames(checkpoint)
    for name in frames:
        try:
            frames[name] = zlib.decompress((file := run.frames_folder / name).read_bytes())
        except (OSError, zlib.error) as error:
            raise InputError(
                f"{file} is missing or damaged, and the run's data needs it."
            ) from error
    return checkpoint


def _frames(checkpoint: dict[str, Any]) -> dict[str, Any]:
    frames: dict[str, Any] = checkpoint["world"]["real_buffer"]["parts"][0].get("frames", {})
    return frames
