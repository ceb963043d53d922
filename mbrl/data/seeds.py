"""Random generators, all derived from a run's seed."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Generator


def derive_seed(seed: int, name: str) -> int:
    """A seed for one named part, independent of other parts and of neighbouring seeds."""
    return int(np.random.SeedSequence([seed, zlib.crc32(name.encode())]).generate_state(1)[0])


def make_generator(seed: int, name: str, device: torch.device | str = "cpu") -> Generator:
    return Generator(device).manual_seed(derive_seed(seed, name))


@contextmanager
def seeded_globals(seed: int, name: str) -> Iterator[None]:
    """Seeds the global generators that users' tasks and networks draw from, and puts them back."""
    python, numpy, derived = random.getstate(), np.random.get_state(), derive_seed(seed, name)
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=gpus):
        random.seed(derived)
        np.random.seed(derived)
        torch.default_generator.manual_seed(derived)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(derived)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
