"""CPU time by phase."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from mbrl.data import Stateful


class Stopwatch(Stateful):
    """Adds up over a whole run, across resumes."""

    checkpoint_keys = ("seconds",)

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = time.process_time()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0.0) + time.process_time() - start
