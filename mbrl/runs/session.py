"""Drives a training to its end, and keeps its folder sound whatever stops it."""

import copy
import logging
import time
from contextlib import closing, suppress
from typing import Any

from mbrl.config import Config
from mbrl.config.files import to_toml
from mbrl.config.task_presets import preset_arguments
from mbrl.control import Controller
from mbrl.errors import RunError, describe
from mbrl.nets.precision import has_bfloat16
from mbrl.runs import checkpoint
from mbrl.runs.folder import Run, locked, update_info, write_atomically
from mbrl.runs.process import StopSignals, torch_settings
from mbrl.runs.progress import Progress
from mbrl.runs.provenance import describe_run
from mbrl.runs.setup import check_folder
from mbrl.runs.training import Training
from mbrl.runs.wandb_mirror import WandbMirror
from mbrl.tasks.task import TaskSource

log = logging.getLogger("mbrl")


class Keeper:
    """Holds a copy of a recent round's end, so that a stop in mid-round can save at once."""

    def __init__(self, run: Run, training: Training) -> None:
        self.run, self.training = run, training
        self.unsaved: dict[str, Any] | None = None
        self.saved_steps, self.next_copy = training.real_steps, 0.0

    def after_round(self) -> None:
        training, start = self.training, time.monotonic()
        every = training.config.checkpoint.every
        is_due = training.real_steps // every > self.saved_steps // every
        if is_due or training.finished or training.real_steps == 0:
            self.unsaved = training.state_dict()
            self.save()
        elif start >= self.next_copy:
            self.unsaved = copy.deepcopy(training.state_dict())
            self.next_copy = start + max(1, 100 * (time.monotonic() - start))  # 1% of the time

    def save(self) -> None:
        if (state := self.unsaved) is not None:
            self.unsaved = None
            checkpoint.save(self.run.checkpoint_file, state, self.run.previous_checkpoint_file)
            self.saved_steps = state["real_steps"]


def run_to_end(run: Run, config: Config, source: TaskSource, quiet: bool) -> None:
    # The training is built first, so that bad input leaves no folder behind.
    with torch_settings(config.threads), closing(Training(config, source)) as training, locked(run):
        try:
            _open(run, training)
            with StopSignals() as signals:
                _train(run, training, signals, quiet)
        except OSError as error:
            raise RunError(
                f"Cannot write to {run.path}: {error.strerror or error}. The last checkpoint is "
                "intact: resume the run once the folder can be written."
            ) from error


def _open(run: Run, training: Training) -> None:
    config, controller = training.config, training.controller
    if run.info_file.exists() and run.config_file.exists():
        old = run.config  # another process may have started here since the first check
        check_folder(run, config.model_copy(update={"steps": old.steps}))
        if (old.threads, old.device) != (config.threads, config.device):
            log.warning("With other threads or another device, a resume is not exact to the bit.")
        if found := checkpoint.read_checkpoint(run):
            training.load_state_dict(found[0])
            if found[1] != run.checkpoint_file:  # a damaged file must not become the previous one
                run.checkpoint_file.unlink(missing_ok=True)
        update_info(run, status="running", error=None)
        _keep_precision(run, controller)
    else:
        described = describe_run(config, controller.device, controller.precision)
        update_info(run, status="running", **described)
        if controller.precision == "bfloat16" and not has_bfloat16(controller.device):
            log.warning("This device emulates bfloat16, very slowly. Use --precision auto.")
    write_atomically(run.config_file, to_toml(config).encode())
    write_atomically(run.log_file, "".join(training.lines).encode())
    if changed := preset_arguments(config.task.id, config.task.args):
        arguments = ", ".join(f"{name}={value}" for name, value in changed.items())
        log.warning(
            "The preset reduces the observations of %s (%s). Its reward is unchanged.",
            *(config.task.id, arguments),
        )


def _keep_precision(run: Run, controller: Controller) -> None:
    """A run keeps its precision, unless it has moved to where that would be emulated."""
    info = run.info
    controller.precision = info.get("precision", "float32")
    has_moved = info["hardware"].get("bfloat16") and not has_bfloat16(controller.device)
    if controller.precision == "bfloat16" and has_moved:
        log.warning("This device has no bfloat16, so the run goes on in float32.")
        controller.precision = "float32"
        update_info(run, precision="float32")


def _train(run: Run, training: Training, signals: StopSignals, quiet: bool) -> None:
    config, keeper = training.config, Keeper(run, training)
    with (
        closing(WandbMirror(run, config.wandb)) as mirror,
        closing(Progress(f"{config.method} on {config.task.id}", config.steps, quiet)) as progress,
    ):
        try:
            mirror.open()
            progress.start(training.real_steps)
            while not training.finished:
                row = training.advance()
                with signals.held():
                    with run.log_file.open("a", newline="") as file:
                        file.write(training.lines[-1])
                    keeper.after_round()
                mirror.log(row, len(training.lines) - 1)
                progress.update(training.real_steps, row.get("eval/return"))
                signals.check()
            checkpoint.save(run.policy_file, {"policy": training.state_dict()["policy"]})
            update_info(run, status="complete")
        except BaseException as error:
            signals.holding = True
            failed = isinstance(error, Exception)
            mirror.exit_code = 1
            with suppress(OSError):  # the first error is the one to report
                update_info(
                    run,
                    status="failed" if failed else "interrupted",
                    error=describe(error) if failed else None,
                )
            keeper.save()
            where = f"{run.path} is saved at {keeper.saved_steps:,} real steps; "
            where += "`mbrl resume` goes on from there."
            if isinstance(error, RunError):
                raise RunError(
                    f"{error} (After {training.real_steps:,} real steps.) {where}"
                ) from error
            error.add_note(where)
            raise
