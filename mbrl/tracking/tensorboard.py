"""Mirrors a run's log to TensorBoard's event files."""

from typing import Any

from mbrl.config import Config
from mbrl.store.folder import Row, Run


class TensorBoard:
    """A callback. It writes the log anew when a run resumes, so that each row is there once."""

    def __init__(self, run: Run, config: Config) -> None:
        from torch.utils.tensorboard import SummaryWriter

        folder = run.path / "tensorboard"
        for file in folder.glob("events.out.tfevents.*.mbrl"):
            file.unlink()
        self.writer = SummaryWriter(str(folder), filename_suffix=".mbrl")
        self.axis = "real_steps" if config.steps else "offline_rounds"
        for row in run.metrics:
            self(None, row)

    def __call__(self, training: Any, row: Row) -> None:
        for name, value in row.items():
            if value is not None and abs(value) < float("inf"):
                self.writer.add_scalar(name, value, row[self.axis])
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()
