"""Which number type the large matrix products use. Everything else stays in float32."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

# A bfloat16 product costs 20 µs or more to set up, which fewer multiplications do not earn back.
MIN_MULTIPLICATIONS = 3_000_000


class _Chosen(threading.local):  # unlike a ContextVar, torch.compile can read it
    name = "float32"


_precision = _Chosen()


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 itself. Emulating it is some 30 times slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported())


def choose_precision(wanted: str, device: torch.device) -> str:
    """From features and never from a timing, so that one seed gives one result.

    On a GPU these small networks wait for launches, not arithmetic, and casts would add to them.
    """
    if wanted != "auto":
        return wanted
    return "bfloat16" if device.type == "cpu" and has_bfloat16(device) else "float32"


@contextmanager
def precision(name: str) -> Iterator[None]:
    """Inside, networks and optimisers take their large products in this type."""
    before, _precision.name = _precision.name, name
    try:
        yield
    finally:
        _precision.name = before


def current_precision() -> str:
    return _precision.name


def is_halved(multiplications: int) -> bool:
    """Whether a product of this size is taken in bfloat16."""
    return _precision.name == "bfloat16" and multiplications >= MIN_MULTIPLICATIONS


def operand(matrix: Tensor, multiplications: int) -> Tensor:
    """The matrix in the type of a product of this size."""
    return matrix.bfloat16() if is_halved(multiplications) else matrix


def padded_rows(rows: int) -> int:
    """At most an eighth more. Each new shape compiles a bfloat16 kernel, which stays in memory."""
    grain = 1 << max(1, rows.bit_length() - 4)
    return -(-rows // grain) * grain
