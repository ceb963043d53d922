"""What each command does and prints. A docstring here is the command's help."""

import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mbrl.config.methods import METHODS
from mbrl.config.resolve import chosen_settings, normalize
from mbrl.errors import InputError, RunError
from mbrl.store.folder import Run, find_runs

SHOWN_SOURCES = 40


def train(
    task: str | None, out: Path | None, config: Path | None, settings: dict[str, Any], **flags: Any
) -> None:
    """Train an agent. Repeating the command resumes it."""
    chosen_settings(settings)  # a mistyped flag is answered before Gymnasium is imported
    from mbrl.runs import api

    _print_result(api.train(task, out=out, config=config, settings=settings, **flags))


def resume(folder: Path, steps: int | None, **flags: Any) -> None:
    """Continue a run, or extend a finished one."""
    from mbrl.runs import api

    _print_result(api.resume(folder, steps, **flags))


def _print_result(run: Run) -> None:
    info, last = run.info, run.metrics[-1]
    print(
        f"{run.config.name} on {info['task']}: return {run.final_return:,.1f} after "
        f"{last['real_steps']:,} real and {last['cyber_steps']:,} cyber steps, "
        f"in {last['time/cpu_seconds']:,.0f} CPU seconds. Saved in {run.path}"
    )


def evaluate(
    folder: Path,
    episodes: int | None,
    video: Path | None,
    plan: bool,
    best: bool,
    trust: bool,
    settings: dict[str, Any],
) -> None:
    """Evaluate a run's policy, and optionally record it."""
    run = Run(folder)
    task = normalize(settings).get("task.id", run.config.task.id)
    if video is not None:
        from mbrl.tools.video import prepare_rendering, record

        prepare_rendering(video)
        record(run, video, plan, best, settings, trust)
        print(f"Wrote {video}")
    from mbrl.runs import results

    returns = results.evaluate(run, episodes, plan=plan, best=best, settings=settings, trust=trust)
    print(
        f"{task}: return {statistics.fmean(returns):,.1f} "
        f"± {statistics.pstdev(returns):,.1f} over {len(returns)} episodes"
    )


def diagnose(folder: Path, trust: bool) -> None:
    """Plot how well a run's model predicts a new real episode."""
    run = Run(folder)
    run.info  # noqa: B018  # a wrong folder is answered before torch is imported
    from mbrl.tools.diagnose import diagnose_run

    print(diagnose_run(run, trust))


def export(folder: Path, out: str, best: bool, trust: bool) -> None:
    """Write a run's real transitions, or its policy for use without this package."""
    from mbrl.tools import export as exporting

    print(exporting.export(Run(folder), out, best, trust))


def sweep(
    file: Path, out: Path | None, jobs: int | None, launcher: str, dry_run: bool, accept_edits: bool
) -> int:
    """Run a study file's runs, skipping finished ones and resuming the rest."""
    from mbrl.studies import sweep as sweeps
    from mbrl.studies.study import read_study

    study = read_study(file, out)
    if dry_run:
        sweeps.check_tasks(study.jobs, study.slurm.memory_bytes * (launcher == "slurm"))
        for job in study.jobs:
            status = job.run.status if job.run.info_file.exists() else "new"
            print(f"{job.label}: {job.config.steps:,} steps, {status}, {job.run.path}")
        print(f"{len(study.jobs):,} runs")
        return 0
    failures = sweeps.sweep(study, launcher, jobs, accept_edits)
    for label, reason in failures.items():
        print(f"Failed: {label}. {reason}")
    total = len(study.jobs)
    print(f"{total - len(failures):,} of {total:,} runs are complete, in {study.folder}")
    return 1 if failures else 0


def report(
    paths: list[str],
    out: Path,
    threshold: float | None,
    baseline: str | None,
    rename: list[str],
    **view: Any,
) -> None:
    """Summarise runs and other programs' logs as a page, figures and tables."""
    from mbrl.analysis.report import View, write_report

    read, summary = write_report(paths, out, threshold, baseline, rename, View(**view))
    _print_table(list(read.columns), read[:SHOWN_SOURCES].itertuples(index=False))
    print(
        f"... and {len(read) - SHOWN_SOURCES:,} more, in the report.\n"
        * (len(read) > SHOWN_SOURCES)
    )
    _print_table(list(summary.columns), summary.itertuples(index=False))
    print(f"Wrote {out / 'report.html'}")


def push(folders: list[Path], project: str | None, entity: str | None) -> int:
    """Send finished or interrupted runs to Weights & Biases."""
    from mbrl.tracking import wandb_mirror

    found = {folder: find_runs(folder) for folder in folders}
    if empty := [folder for folder, runs in found.items() if not runs]:
        raise InputError(f"{empty[0]} holds no run.")
    failures = 0
    for run in (run for runs in found.values() for run in runs):
        try:
            print(f"{run.path}: {wandb_mirror.push(run, project, entity)}")
        except (InputError, RunError) as error:  # the other runs are still sent
            print(f"mbrl: {error}", file=sys.stderr)
            failures = max(failures, 2 if isinstance(error, InputError) else 1)
    return failures


def methods() -> None:
    """List the methods."""
    _print_table(["method", "what it is"], ((name, m.summary) for name, m in METHODS.items()))


def _print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in header), box=None)
    for row in rows:
        table.add_row(*map(str, row))
    width = None if Console().is_terminal else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)
