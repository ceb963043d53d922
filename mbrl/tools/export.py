"""`mbrl export`: a run's real transitions, or its policy."""

import io
import json
from pathlib import Path

import numpy as np

from mbrl.errors import InputError
from mbrl.process_state import process_settings
from mbrl.store import minari_sets
from mbrl.store.folder import Run, write_atomically
from mbrl.store.minari_sets import MINARI
from mbrl.store.saved import SavedRun, imports_for
from mbrl.tasks.origin import ORIGIN
from mbrl.tools.standalone import standalone_policy


@process_settings()
def export(run: Run, out: str, best: bool = False, trust: bool = False) -> str:
    """Never overwrites. Returns a line that says what was written."""
    path = Path(out).expanduser()
    kind = MINARI if out.startswith(MINARI) else path.suffix.lower()
    if kind not in (MINARI, ".npz", ".onnx", ".pt2"):
        raise InputError(
            f"--out must be a FILE.npz, FILE.onnx, FILE.pt2 or minari:DATASET_ID, not {out}."
        )
    if kind != MINARI and (path.exists() or path.is_symlink()):
        raise InputError(f"{path} exists, and would be overwritten. Choose another --out.")
    if kind in (".onnx", ".pt2"):
        data, described = standalone_policy(SavedRun(run, None, imports_for(trust), best), kind)
        _write(path, data)
        return f"Wrote {out}: {described}"
    if best:
        raise InputError("--best chooses a policy, so --out must be a FILE.onnx or FILE.pt2.")
    saved = SavedRun(run)
    arrays, file = saved.transitions(), io.BytesIO()
    if kind == MINARI:
        minari_sets.write(out.removeprefix(MINARI), arrays, saved.spaces, saved.config)
    else:
        origin = {ORIGIN: np.array(json.dumps(arrays.origin))}
        np.savez_compressed(file, allow_pickle=False, **arrays, **origin)
        _write(path, file.getvalue())
    return (
        f"Wrote {len(arrays['reward']):,} rows of {arrays['episode'][-1] + 1:,} episodes to {out}"
    )


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
