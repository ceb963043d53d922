"""A W&B sweep: its agent opens each run, and mbrl logs into it.

python examples/wandb_sweep.py
"""

from typing import Any

import wandb

import mbrl

SWEEP = {
    "method": "random",
    "metric": {"name": "eval/return", "goal": "maximize"},
    "parameters": {"discount": {"values": [0.95, 0.98, 0.99]}, "vg.updates": {"min": 1, "max": 8}},
}


def trial(**fixed: Any) -> None:
    with wandb.init() as run:
        settings = {"steps": 4000, "wandb.mode": "online"} | fixed | dict(run.config)
        mbrl.train("Pendulum-v1", out=f"runs/sweep/{run.id}", settings=settings)


if __name__ == "__main__":
    wandb.agent(wandb.sweep(SWEEP, project="dyna-mbrl"), trial, count=10)
