"""The two kinds of W&B run that a log can be sent to: one of our own, and the caller's."""

import logging
import math
import re
import shutil
import uuid
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from mbrl.config.files import nest
from mbrl.config.settings import WandbSettings
from mbrl.errors import RunError
from mbrl.store.folder import Row, Run, update_info
from mbrl.tracking.wandb_client import CONNECT_SECONDS, outside_the_sweep

log = logging.getLogger("mbrl")
DEFAULT_PROJECT = "dyna-mbrl"
_guests: WeakKeyDictionary[Any, tuple[str, int]] = WeakKeyDictionary()  # whose rows, and how many


def start(state: Any, run: Run, settings: WandbSettings, mode: str, wait: int, **how: Any) -> Any:
    """Our flags come first, then W&B's own variables and settings files, then our defaults."""
    import wandb

    theirs, name = state.settings, f"{run.info['task']}/{run.config.name}"
    place: dict[str, Any] = {"project": settings.project or theirs.project or DEFAULT_PROJECT}
    place["entity"] = settings.entity or theirs.entity
    remote = wandb.init(
        dir=run.path,
        group=settings.group or theirs.run_group or name[:128],
        name=settings.name or theirs.run_name or f"{name}/seed-{run.info['seed']}",
        tags=settings.tags or theirs.run_tags,
        **({} if theirs.sweep_id else place),
        **how,
        settings=wandb.Settings(
            mode="online" if mode == "online" else "offline",
            init_timeout=CONNECT_SECONDS,
            login_timeout=3 * CONNECT_SECONDS,
            finish_timeout=wait,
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
    if remote.settings.mode != mode:
        remote.finish()
        raise RunError("W&B is not logged in: run `wandb login`, or set WANDB_API_KEY.")
    return remote


def _describe(run: Run) -> dict[str, Any]:
    """Nested, the settings are columns that W&B can filter by. The rest is for loading the run."""
    info, settings = run.info, run.settings
    kept = {"settings": settings, "overrides": info["overrides"], "made": info.get("made")}
    return nest(settings) | {"label": run.config.name} | kept


def _finite(row: Mapping[str, float | None]) -> dict[str, float]:
    return {
        name: value for name, value in row.items() if value is not None and math.isfinite(value)
    }


class OwnRun:
    """Row n of the log is its step n, so that replaying the log never doubles a row."""

    def __init__(self, state: Any, run: Run, settings: WandbSettings, mode: str, wait: int) -> None:
        self.state, self.run, self.arguments = state, run, (settings, mode, wait)
        fragments = list(run.path.glob("wandb/offline-run-*"))
        known, home = run.info.get("wandb_id", run.info["id"]), run.info.get("wandb_folder")
        try:
            self._connect(None if self._is_copy_of(home, known) else known)
        except Exception as error:
            # The client holds on to the id of a run that failed to start online.
            if not re.search("previously created and deleted|is in use", str(error)):
                raise
            self._connect(None)
        for fragment in fragments:  # the replay replaces them
            shutil.rmtree(fragment)

    def _is_copy_of(self, home: str | None, known: str) -> bool:
        original = Run(home or self.run.path)
        is_elsewhere = original.info_file.exists() and not original.path.samefile(self.run.path)
        return is_elsewhere and original.info.get("wandb_id") == known

    def _connect(self, known: str | None) -> None:
        name, is_online = known or uuid.uuid4().hex[:12], self.arguments[1] == "online"
        how: dict[str, Any] = {
            "id": name,
            "resume": "allow" if is_online else None,
            "reinit": "create_new",
        }
        with outside_the_sweep(self.state):
            self.remote = start(self.state, self.run, *self.arguments, **how)
        if is_online:
            update_info(self.run, wandb_id=name, wandb_folder=str(self.run.path.resolve()))
        self.last_there = dict(self.remote.summary) if self.remote.resumed else {}
        self.next_row = self.last_there.get("_step", -1) + 1
        self.is_confirmed = False

    def send(self, row: Row, number: int) -> None:
        if number == self.last_there.get("_step") and not self._agrees(row):
            self._part_ways()
        if number < self.next_row - 1:
            return
        if is_first := not self.is_confirmed:  # only now is it sure to be no other folder's curve
            self.is_confirmed = True
            self.remote.config.update(_describe(self.run), allow_val_change=True)
            self.remote.define_metric("real_steps")
            self.remote.define_metric("*", step_metric="real_steps")
        if number >= self.next_row:
            self.remote.log(_finite(row), step=number, commit=True)
            # W&B knows its true step only after a first log, and its summary can lag behind.
            self.next_row = max(number + 1, self.remote.step if is_first else 0)

    def _agrees(self, row: Row) -> bool:
        own = {name: value for name, value in _finite(row).items() if not name.startswith("time/")}
        return all(math.isclose(self.last_there.get(name, v), v) for name, v in own.items())

    def _part_ways(self) -> None:
        log.warning("The W&B run holds another curve, so %s gets one of its own.", self.run.path)
        self.remote.finish()
        self._connect(None)
        for number, row in enumerate(self.run.metrics):
            self.send(row, number)

    def settle(self) -> None:
        """At the end of a whole log: a W&B run with more rows than that is another's."""
        if not self.is_confirmed:
            self._part_ways()

    def close(self) -> None:
        if self.is_confirmed:
            self.remote.summary["status"] = self.run.status
        self.remote.finish(int(self.run.status in ("failed", "interrupted")))


class CallersRun:
    """One that the caller or a sweep's agent opened. It takes one curve, and is left open."""

    def __init__(self, remote: Any, run: Run) -> None:
        self.remote, self.run, self.defined = remote, run, {"real_steps"}
        _guests.setdefault(remote, (self._guest(run), 0))
        is_again, described = _guests[remote][1] > 0, _describe(run)
        own = {key: v for key, v in described.items() if key not in remote.config}
        own |= {"settings": described["settings"]} if is_again else {}
        remote.config.update(own, allow_val_change=True)

    @staticmethod
    def _guest(run: Run) -> str:
        return str(run.path.resolve())

    @classmethod
    def is_free(cls, remote: Any, run: Run) -> bool:
        return _guests.get(remote, (cls._guest(run),))[0] == cls._guest(run)

    def send(self, row: Row, number: int) -> None:
        guest, sent = _guests[self.remote]
        if number >= sent:
            for name in sorted(row.keys() - self.defined):  # the caller's metrics keep their axes
                self.remote.define_metric(name, step_metric="real_steps")
            self.defined |= row.keys()
            self.remote.log(_finite(row))
            _guests[self.remote] = guest, number + 1

    def settle(self) -> None:
        pass

    def close(self) -> None:
        self.remote.summary["status"] = self.run.status
