"""Process-wide state that a run sets, and puts back afterwards."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from mbrl.errors import Interrupted


class StopSignals:
    """While entered, the first SIGINT or SIGTERM raises `Interrupted` unless they are held."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.holding = False

    def __enter__(self) -> "StopSignals":
        is_main = threading.current_thread() is threading.main_thread()  # others cannot have any
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        self.before = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self.before.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received = number
            if not self.holding:
                raise Interrupted(number)

    def check(self) -> None:
        """Raises for a signal that was held, or that a task's own `except` swallowed."""
        if self.received is not None:
            raise Interrupted(self.received)

    @contextmanager
    def held(self) -> Iterator[None]:
        self.holding = True
        try:
            yield
        finally:
            self.holding = False


@contextmanager
def torch_settings(threads: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # decayed weights turn denormal, which some CPUs take slowly
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
