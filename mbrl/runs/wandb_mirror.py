"""Mirrors a run's log to Weights & Biases. Trouble there never stops a training."""

import logging
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mbrl.config.settings import WandbSettings
from mbrl.errors import InputError, RunError, describe
from mbrl.runs.folder import Run, locked

log = logging.getLogger("mbrl")
CONNECT_SECONDS, FINISH_SECONDS = 15, 10


class WandbMirror:
    """Row n of the log is step n of one W&B run, so replaying the log never doubles a row."""

    def __init__(self, run: Run, settings: WandbSettings) -> None:
        self.run, self.settings = run, settings
        self.remote: Any = None
        self.next_row = 0

    def open(self) -> None:
        for mode in {"online": ("online", "offline"), "offline": ("offline",)}.get(
            self.settings.mode, ()
        ):
            try:
                self.connect(mode)
                return
            except Exception as error:
                reason = str(error) if isinstance(error, RunError) else describe(error)
                with suppress(Exception):
                    self.finish()
                going_on = "offline" if mode == "online" else "without W&B"
                log.warning(
                    "%s Training goes on %s; `mbrl push` sends the run later.", reason, going_on
                )

    def connect(self, mode: str) -> None:
        """Starts the W&B run, and sends the rows that it lacks."""
        run, info = self.run, self.run.info
        with quiet_environment(run.path / "wandb"):
            import wandb

            if mode == "online":
                check_server()
            for fragment in run.path.glob("wandb/offline-run-*"):  # the replay replaces them
                shutil.rmtree(fragment)
            self.remote = wandb.init(
                dir=run.path,
                id=info["id"],
                resume="allow" if mode == "online" else None,
                project=self.settings.project,
                entity=self.settings.entity or None,
                group=f"{info['task']}/{run.config.name}"[:128],
                name=f"{info['task']}/{run.config.name}/seed-{info['seed']}",
                config={"settings": run.settings, "overrides": info["overrides"]},
                reinit="create_new",
                settings=wandb.Settings(
                    mode="online" if mode == "online" else "offline",
                    init_timeout=CONNECT_SECONDS,
                    finish_timeout=FINISH_SECONDS,
                    finish_timeout_raises=True,
                    console="off",
                    silent=True,
                    disable_git=True,
                    x_disable_stats=True,
                    x_disable_meta=True,
                    x_disable_machine_info=True,
                    x_save_requirements=False,
                ),
            )
        self.remote.define_metric("real_steps")
        self.remote.define_metric("*", step_metric="real_steps")
        self.next_row = self.remote.summary.get("_step", -1) + 1  # `step` is 0 until a first log
        for number, row in enumerate(run.metrics):
            self._send(row, number)

    def __call__(self, training: Any, row: Mapping[str, float]) -> None:
        if self.remote is not None:
            try:
                self._send(row, len(training.lines) - 1)
            except Exception as error:
                self.remote = None
                log.warning("W&B stopped (%s); `mbrl push` sends the run later.", describe(error))

    def _send(self, row: Mapping[str, float | None], number: int) -> None:
        if number >= self.next_row:
            finite = {k: v for k, v in row.items() if v is not None and math.isfinite(v)}
            self.remote.log(finite, step=number, commit=True)

    def finish(self) -> None:
        remote, self.remote = self.remote, None
        try:
            if remote is not None:
                remote.summary["status"] = self.run.status
                remote.finish(int(self.run.status in ("failed", "interrupted")))
        finally:
            if self.settings.mode != "disabled":
                release_client()

    def close(self) -> None:
        try:
            self.finish()
        except Exception as error:
            log.warning("W&B did not finish (%s); `mbrl push` sends the rest.", describe(error))


def push(run: Run, project: str | None = None, entity: str | None = None) -> str:
    """Sends a whole run as one W&B run, and returns its address."""
    settings = run.config.wandb
    given = {"project": project or settings.project, "entity": entity or settings.entity}
    mirror = WandbMirror(run, settings.model_copy(update=given | {"mode": "online"}))
    with locked(run), closing(mirror):
        try:
            mirror.connect("online")
            url = str(mirror.remote.url)
            mirror.finish()
        except (InputError, RunError):
            raise
        except Exception as error:
            raise RunError(f"W&B did not take {run.path}: {describe(error)}") from error
    return url


def release_client() -> None:
    """Stops W&B's helper process, which holds on to this run's folder and server."""
    import wandb

    if wandb.run is None:  # otherwise the caller has a run of their own going
        wandb.teardown()


def check_server() -> None:
    """Fails in seconds where W&B would prompt for a key, or retry for minutes."""
    import requests
    import wandb

    settings = wandb.setup().settings
    url = os.environ.get("WANDB_BASE_URL") or settings.base_url
    credentials = (os.environ.get("WANDB_API_KEY"), settings.api_key, settings.identity_token_file)
    if not any(credentials) and not requests.utils.get_netrc_auth(url):
        raise RunError("W&B has no API key: run `wandb login`, or set WANDB_API_KEY.")
    try:
        requests.head(url, timeout=5, verify=not settings.insecure_disable_ssl)
    except requests.RequestException:
        raise RunError(f"The W&B server at {urlsplit(url).hostname} cannot be reached.") from None


@contextmanager
def quiet_environment(folder: Path | None = None) -> Iterator[None]:
    """Turns W&B's error reporting off, and keeps its own files in the folder."""
    wanted = {"WANDB_ERROR_REPORTING": "false"}
    if folder is not None:
        wanted |= dict.fromkeys(("WANDB_CACHE_DIR", "WANDB_DATA_DIR"), str(folder.resolve()))
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
