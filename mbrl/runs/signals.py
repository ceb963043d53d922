"""Stopping cleanly on Ctrl-C and SIGTERM."""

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
