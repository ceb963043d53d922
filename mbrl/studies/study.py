"""A study file: tasks × methods × seeds × any settings. Imports no torch."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Generator, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, ValidationError

from mbrl.config import Config
from mbrl.config.files import flatten, read_toml
from mbrl.config.presets import Settings
from mbrl.config.resolve import changed, normalize
from mbrl.config.settings import Section
from mbrl.config.values import Count, Positive, Size, Weight
from mbrl.errors import InputError, unknown
from mbrl.runs.setup import configure, default_folder, settle
from mbrl.store.folder import Run

MAX_RUNS = 10_000
MAX_LABEL = 100  # characters of a folder's name
Launch = Generator[dict[Path, str], None, None]  # at each look: the runs that have ended, and why
_AXES = {"tasks": "task.id", "methods": "method", "seeds": "seed"}
_IN_THE_PATH = (*_AXES.values(), "label")


class SlurmSettings(Section):
    partition: str = ""
    account: str = ""
    minutes: Size = 60
    cpus: Size = 1
    gpus: Count = 0
    memory_gb: Positive = 2
    memory_per_cpu_gb: Weight = 0  # in place of memory_gb
    qos: str = ""
    constraint: str = ""
    gres: str = ""
    setup: tuple[str, ...] = ()  # shell lines that run before each job
    options: dict[str, str | int | bool] = Field({})  # of sbatch; true is a bare flag
    requeues: Count = 20
    array_size: Size = 1000  # Slurm's default limit

    @property
    def memory_bytes(self) -> float:
        """Infinite where `options` asks for the memory in its own way."""
        if any(name.startswith("mem") and "bind" not in name for name in self.options):
            return math.inf
        return 2**30 * (self.memory_per_cpu_gb * self.cpus or self.memory_gb)

    def sbatch_options(self) -> dict[str, Any]:
        named = self.model_dump(include={"partition", "account", "qos", "constraint", "gres"})
        options = named | {"gpus_per_node": self.gpus, "requeue": "no-requeue" not in self.options}
        if self.memory_bytes < math.inf:
            size = self.memory_per_cpu_gb or self.memory_gb
            options["mem_per_cpu" if self.memory_per_cpu_gb else "mem"] = f"{round(size * 1024)}M"
        given = {name.lstrip("-").replace("-", "_"): value for name, value in self.options.items()}
        chosen = {name: value for name, value in options.items() if value} | given
        return {name: value for name, value in chosen.items() if value is not False}


class Job(NamedTuple):
    label: str
    config: Config
    run: Run


class Study(NamedTuple):
    jobs: list[Job]
    slurm: SlurmSettings
    folder: Path


class _Case(NamedTuple):
    name: str
    fixed: Settings
    axes: dict[str, list[Any]]


def read_study(path: Path, out: Path | None = None) -> Study:
    """Validates every run's settings, and its folder."""
    tree, folder = read_toml(path), out or Path("runs") / path.stem
    try:
        slurm, tables = _slurm(tree.pop("slurm", {})), tree.pop("cases", [{}])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InputError("Write each case under its own [[cases]].")
        shared = _case(tree)
        cases = [_merged(shared, _case(table)) for table in tables]
        count = sum(math.prod(map(len, case.axes.values())) for case in cases)
        if not 0 < count <= MAX_RUNS:
            raise InputError(f"The study has {count:,} runs, and must have 1 to {MAX_RUNS:,}.")
        warned: set[str] = set()
        jobs = [job for case in cases for job in _jobs(case, folder, warned)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    [(commonest, times)] = Counter(str(job.run.path).lower() for job in jobs).most_common(1)
    if times > 1:
        raise InputError(
            f"{path}: {times} runs would share the folder {commonest}. Remove the repeated value, "
            "or give each case a name."
        )
    return Study(jobs, slurm, folder)


def _slurm(table: Any) -> SlurmSettings:
    try:
        slurm = SlurmSettings.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise unknown("Slurm setting", key, SlurmSettings.model_fields) from None
        raise InputError(f"Bad value for slurm.{key}: {problem['msg']}.") from None
    for name, value in slurm.sbatch_options().items():
        if "\n" in f"{name}{value}":  # it would end the #SBATCH line, and be run
            raise InputError(f"Bad value for slurm.{name}: it must be one line. See slurm.setup.")
    return slurm


def _case(table: dict[str, Any]) -> _Case:
    table = {key.lower(): value for key, value in table.items()}
    name, grid = str(table.pop("name", "")), table.pop("grid", {})
    if not isinstance(grid, dict):
        raise InputError("grid must be a table of lists.")
    axes = {key: table.pop(axis) for axis, key in _AXES.items() if axis in table}
    if type(seeds := axes.get("seed")) is int:  # a count
        axes["seed"] = range(seeds)
    for key, values in flatten(grid).items():
        axes[next(iter(normalize({key: ""})))] = values
    for key, values in axes.items():
        if not isinstance(values, list | range) or not values:
            raise InputError(f"The values of {key} must be a list with at least one entry.")
    fixed = normalize(table)
    if both := fixed.keys() & axes.keys():
        raise InputError(f"{min(both)} has both one value and a list of them.")
    return _Case(name, fixed, axes)


def _merged(shared: _Case, case: _Case) -> _Case:
    axes = {key: values for key, values in shared.axes.items() if key not in case.fixed}
    return _Case(case.name, shared.fixed | case.fixed, axes | case.axes)


def _jobs(case: _Case, folder: Path, warned: set[str]) -> Iterator[Job]:
    for values in product(*case.axes.values()):
        point = dict(zip(case.axes, values, strict=True))
        chosen = case.fixed | normalize(point)
        config = configure(chosen, warned)
        varied = [f"{key}={value}" for key, value in point.items() if key not in _IN_THE_PATH]
        label = ",".join(filter(None, [config.name, case.name, *varied])).replace(" ", "")
        name = label
        if len(label) > MAX_LABEL:
            name = f"{label[: MAX_LABEL - 9]}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"
        if name != config.name and config.wandb.mode != "disabled":
            config = _with_own_group(config, f"{config.task.id}/{name}"[-128:])
        run = Run(default_folder(config, folder, name))
        if case.name:  # one name cannot stand for several methods
            is_shared = config.label or len(case.axes.get("method", ())) > 1
            config = changed(
                config, {"label": f"{config.name} {case.name}" if is_shared else case.name}
            )
            chosen.pop("label", None)  # a run that exists keeps its label
        yield Job(f"{config.task.id} {label} seed {config.seed}", settle(run, config, chosen), run)


def _with_own_group(config: Config, group: str) -> Config:
    """Variants of one method are told apart in W&B, unless the user has named them."""
    group_there, name_there = (os.environ.get(f"WANDB_{name}") for name in ("RUN_GROUP", "NAME"))
    names = {
        "wandb.group": config.wandb.group or group_there or group,
        "wandb.name": config.wandb.name or name_there or f"{group}/seed-{config.seed}",
    }
    return changed(config, names)
