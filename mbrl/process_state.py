"""Process-wide state that a run sets, and puts back afterwards."""

import logging
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def working_directory_on_path() -> Iterator[None]:
    folder = str(Path.cwd())
    if is_added := folder not in sys.path:
        sys.path.append(folder)
    try:
        yield
    finally:
        if is_added and folder in sys.path:
            sys.path.remove(folder)


@contextmanager
def float32_by_default() -> Iterator[None]:
    import torch

    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def process_settings(threads: int | None = None) -> Iterator[None]:
    """What training assumes of torch and MuJoCo, whatever a notebook has set."""
    import mujoco
    import torch

    cudnn = torch.backends.cudnn
    before = torch.get_num_threads(), mujoco.get_mju_user_warning()
    choice_of_kernels = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False  # or a convolution would not repeat exactly
    tiny = torch.tensor(1e-30, dtype=torch.float32, device="cpu")
    was_flushing = bool(tiny * 1e-10 == 0)
    torch.set_num_threads(threads or before[0])
    torch.set_flush_denormal(True)  # decayed weights turn denormal, which some CPUs take slowly
    # Without a handler, MuJoCo writes MUJOCO_LOG.TXT into the working directory.
    mujoco.set_mju_user_warning(_log_mujoco_warning)
    try:
        with (
            working_directory_on_path(),
            float32_by_default(),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
        ):
            yield
    finally:
        torch.set_num_threads(before[0])
        torch.set_flush_denormal(was_flushing)
        cudnn.deterministic, cudnn.benchmark = choice_of_kernels
        mujoco.set_mju_user_warning(before[1])


def _log_mujoco_warning(message: str) -> None:
    level = logging.DEBUG if "deprecated" in message else logging.WARNING
    logging.getLogger("mbrl").log(level, "MuJoCo: %s", message)


def cpu_name() -> str:
    """With the family and model, since virtual machines give many generations one name."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = dict(re.findall(r"^(cpu family|model|model name)\s*: (.+)$", text, re.MULTILINE))
    name: str = fields.get("model name", platform.processor())
    if "cpu family" not in fields:
        return name
    return f"{name} (family {fields['cpu family']}, model {fields['model']})"
