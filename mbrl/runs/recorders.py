"""The callbacks that keep a run's log and its checkpoints."""

import copy
import time
from typing import Any

from mbrl.runs.training import Row, Training
from mbrl.store import checkpoint, frames
from mbrl.store.folder import Run


def append_to_log(training: Training, row: Row) -> None:
    assert training.run is not None
    with training.run.log_file.open("a", newline="") as file:
        file.write(training.lines[-1])


class Checkpoints:
    """Holds a copy of a recent round's end, so that a stop in mid-round can save at once."""

    def __init__(self, run: Run, training: Training) -> None:
        self.run, self.saved_steps, self.clock = run, training.real_steps, training.world.clock
        self.next_copy = 0.0
        self.unsaved: dict[str, Any] | None = None

    def __call__(self, training: Training, row: Row) -> None:
        start, every = time.monotonic(), training.config.checkpoint.every
        clock, before = training.world.clock, self.clock
        self.clock = clock
        if clock // every > before // every or training.finished or clock == 0:
            self.unsaved = training.state_dict()
            self.save()
        elif start >= self.next_copy:
            self.unsaved = copy.deepcopy(training.state_dict())
            self.next_copy = start + max(1, 100 * (time.monotonic() - start))  # 1% of the time

    def save(self) -> None:
        if (state := self.unsaved) is not None:
            self.unsaved = None
            frames.set_aside(self.run, state)
            checkpoint.save(self.run.checkpoint_file, state, self.run.previous_checkpoint_file)
            self.saved_steps = state["real_steps"]
