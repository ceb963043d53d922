"""Runs from a Weights & Biases project."""

import logging

from mbrl.analysis.labels import Record
from mbrl.errors import InputError, RunError, describe
from mbrl.runs.folder import with_later_settings
from mbrl.runs.wandb_mirror import check_server, quiet_environment

log = logging.getLogger("mbrl")


def read_project(project: str) -> list[Record]:
    """Every row of every run: `history()` would give a sample, and `keys=` would drop rows."""
    records = []
    with quiet_environment():
        import wandb

        check_server()
        try:
            for run in wandb.Api(timeout=30).runs(project, lazy=False):
                if "settings" not in run.config:
                    log.warning("W&B run %s was not logged by mbrl, and is left out.", run.name)
                    continue
                rows = [
                    {key: value for key, value in row.items() if not key.startswith("_")}
                    for row in run.scan_history(use_cache=False)
                ]
                status = run.summary_metrics.get("status", run.state)
                overrides = run.config.get("overrides", {})
                records.append(
                    Record(
                        with_later_settings(run.config["settings"]), overrides, status, rows, run.id
                    )
                )
        except Exception as error:
            raise RunError(
                f"Could not read the W&B project {project}: {describe(error)}"
            ) from error
    if not records:
        raise InputError(f"The W&B project {project} holds no run of mbrl.")
    return records
