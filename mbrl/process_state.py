"""Process-wide state that a run sets, and puts back afterwards."""

import logging
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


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
def plain_float32() -> Iterator[None]:
    """Full float32, whatever default type, autocast, TF32 or matmul precision the caller chose."""
    import torch

    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    kernels = (cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn.matmul, mkldnn.conv)
    precisions, dtype = [each.fp32_precision for each in kernels], torch.get_default_dtype()
    casts = {device: torch.is_autocast_enabled(device) for device in ("cpu", "cuda")}

    # Torch has an older set of switches too, and raises an error where the two sets disagree.
    cudnn.allow_tf32 = False
    for each in kernels:
        each.fp32_precision = "ieee"
    matmul = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    torch.set_default_dtype(torch.float32)
    for device in casts:
        torch.set_autocast_enabled(device, False)
    try:
        yield
    finally:
        cudnn.allow_tf32 = precisions[0] == "tf32"
        torch.set_float32_matmul_precision(matmul)
        for each, precision in zip(kernels, precisions, strict=True):
            each.fp32_precision = precision
        torch.set_default_dtype(dtype)
        for device, is_enabled in casts.items():
            torch.set_autocast_enabled(device, is_enabled)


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
            plain_float32(),
            torch.inference_mode(False),
            torch.enable_grad(),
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
