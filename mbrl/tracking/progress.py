"""A progress bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import rich.progress
from rich.console import Console

PLAIN_LINE_SECONDS = 30


class Progress:
    def __init__(self, title: str, total: int, quiet: bool = False) -> None:
        self.title, self.total, self.quiet = title, total, quiet
        self.bar: rich.progress.Progress | None = None
        self.note = ""

    def start(self, done: int) -> None:
        self.first, self.started = done, time.monotonic()
        self.printed = self.started
        if not self.quiet and sys.stderr.isatty():
            text = rich.progress.TextColumn("{task.description}", markup=False)
            self.bar = rich.progress.Progress(
                rich.progress.BarColumn(20), text, console=Console(stderr=True)
            )
            self.task = self.bar.add_task(self.title, total=self.total, completed=done)
            self.bar.start()

    def update(self, done: int, news: float | str | None = None) -> None:
        """`news` is a return or a remark. It stays on show, and earns a plain line at once."""
        now = time.monotonic()
        if news is not None:
            self.note = f", {news}" if isinstance(news, str) else f", return {news:,.1f}"
        line = f"{self.title}: {done:,}/{self.total:,} steps{self.note}"
        if done > self.first:
            left = (now - self.started) * (self.total - done) / (done - self.first)
            line += f", {timedelta(seconds=round(left))} left"
        if self.bar is not None:
            self.bar.update(self.task, completed=done, description=line)
        elif not self.quiet and (news is not None or now - self.printed > PLAIN_LINE_SECONDS):
            print(line, file=sys.stderr, flush=True)
            self.printed = now

    def __call__(self, training: Any, row: Mapping[str, float]) -> None:
        self.update(training.world.clock, row.get("eval/return"))

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
