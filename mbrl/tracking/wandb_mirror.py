"""Mirrors a run's log to Weights & Biases. Trouble there never stops a training."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from mbrl.config.resolve import changed
from mbrl.config.settings import WandbSettings
from mbrl.errors import InputError, RunError, describe
from mbrl.store.folder import Row, Run, locked
from mbrl.tracking.wandb_client import client, forced_mode
from mbrl.tracking.wandb_runs import CallersRun, OwnRun, start

log = logging.getLogger("mbrl")
FINISH_SECONDS, UPLOAD_SECONDS = 10, 3600  # after a training, and where there is much to send


class WandbMirror:
    """A callback. It first sends the rows that W&B lacks, and then each new one."""

    def __init__(self, run: Run, settings: WandbSettings) -> None:
        self.run, self.settings, self.stack = run, settings, ExitStack()
        self.target: OwnRun | CallersRun | None = None

    def open(self) -> None:
        if self.settings.mode == "disabled":
            return
        with self._guarded("W&B did not start"):
            state = self.stack.enter_context(client(self.run.path / "wandb"))
            mode = forced_mode(state) or self.settings.mode
            if mode == "online":
                try:
                    return self._connect(state, "online")
                except Exception as error:
                    log.warning(
                        "W&B did not connect (%s). Training goes on offline; `mbrl push` sends "
                        "the run later.",
                        describe(error),
                    )
            if mode != "disabled":
                self._connect(state, "offline")

    def _connect(self, state: Any, mode: str) -> None:
        run, settings, opened = self.run, self.settings, state.most_recent_active_run
        wait = UPLOAD_SECONDS if settings.video or settings.artifacts else FINISH_SECONDS
        if opened is None and state.settings.sweep_id:
            opened = start(state, run, settings, mode, wait)
        is_allowed = opened is not None and (mode == "online" or opened.settings.mode != "online")
        if is_allowed and CallersRun.is_free(opened, run):
            self.target = CallersRun(opened, run)
        else:
            if opened is not None:
                log.warning("%s gets a W&B run of its own, beside the one that is open.", run.path)
            self.target = OwnRun(state, run, settings, mode, wait)
        self.stack.callback(self.target.close)
        _replay(run, self.target)

    def __call__(self, training: Any, row: Row) -> None:
        if self.target is not None:
            with self._guarded("W&B stopped"):
                self.target.send(row, len(training.lines) - 1)

    def close(self) -> None:
        with self._guarded("W&B did not finish"), self.stack:
            if self.target is not None and self.run.is_finished:
                self.target.settle()
                _send_files(self.run, self.settings, self.target.remote)

    @contextmanager
    def _guarded(self, trouble: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.target = None
            log.warning("%s (%s); `mbrl push` sends the run later.", trouble, describe(error))


def push(run: Run, project: str | None = None, entity: str | None = None) -> str:
    """Sends a whole run as one W&B run, and returns its address."""
    given = {"wandb.project": project, "wandb.entity": entity}
    settings = changed(run.config, {key: value for key, value in given.items() if value}).wandb
    with locked(run), client(run.path / "wandb") as state:
        if mode := forced_mode(state):
            raise InputError(
                f"W&B's own settings make it {mode}: see WANDB_MODE, or `wandb online`."
            )
        try:
            with closing(OwnRun(state, run, settings, "online", UPLOAD_SECONDS)) as target:
                _replay(run, target)
                target.settle()
                if run.is_finished:
                    _send_files(run, settings, target.remote)
                return str(target.remote.url)
        except Exception as error:
            raise RunError(f"W&B did not take {run.path}: {describe(error)}") from error


def _replay(run: Run, target: OwnRun | CallersRun) -> None:
    for number, row in enumerate(run.metrics):
        target.send(row, number)


def _send_files(run: Run, settings: WandbSettings, remote: Any) -> None:
    import wandb

    if settings.artifacts:
        # These four are a run folder, which `load_model` opens.
        of_model = [run.checkpoint_file, run.info_file, run.config_file, run.log_file]
        files = {"policy": [run.policy_file], "model": of_model * run.config.model.enabled}
        for kind in (kind for kind in files if files[kind]):
            artifact = wandb.Artifact(f"{run.info['id']}-{kind}", type=kind)
            for file in files[kind]:
                artifact.add_file(str(file))
            remote.log_artifact(artifact)
    if settings.video:  # in a new process, since MuJoCo chooses how to draw when it is imported
        clip = run.path.resolve() / "evaluation.gif"
        command = [sys.executable, "-m", "mbrl", "eval", "--episodes=1", f"--video={clip}"]
        result = subprocess.run([*command, str(clip.parent)], capture_output=True, text=True)
        if result.returncode:
            log.warning("W&B gets no video. %s", result.stderr.strip().rpartition("\n")[2])
        else:
            remote.summary["eval/video"] = wandb.Video(str(clip), format="gif")
