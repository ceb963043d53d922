"""Refusing a run that cannot fit in memory, before anything large is made."""

import math
import os
from collections.abc import Sequence
from itertools import pairwise

import psutil

from mbrl.config import Config
from mbrl.errors import InputError
from mbrl.tasks import Spaces

LIBRARY_BYTES = 200_000_000  # the least that torch and MuJoCo take
BUFFER_COPIES = 3  # the buffer, its snapshot, and a checkpoint that is being written
IMAGE_STATE = 100  # about the size of the state that a model makes of images
WEIGHT_COPIES = 12  # with gradients, optimisers' moments and target networks, in the same three


def _weights(inputs: int, hidden: Sequence[int]) -> int:
    return sum(a * b for a, b in pairwise([inputs, *hidden, inputs]))


def estimate_bytes(config: Config, spaces: Spaces, heads: int = 1) -> dict[str, int]:
    """By the settings that would reduce each part."""
    model, agent, cyber = config.model, config.agent, config.cyber
    size = spaces.observation_size + spaces.action_size
    frame = size - 0.75 * spaces.byte_columns.sum() if spaces.images else 0  # in floats; kept once
    size = IMAGE_STATE if spaces.images else size
    row = 2 * size + 4
    decisions = config.steps // config.task.action_repeat
    batch = min(decisions, max(config.real.steps, config.real.warmup))
    batch = max(batch, config.offpolicy.minibatch, cyber.batch * model.enabled)
    floats = {
        "real.capacity": min(config.real.capacity, decisions) * (row * BUFFER_COPIES + frame),
        "agent.hidden": heads * 2 * _weights(size, agent.hidden) * WEIGHT_COPIES,
        "options.count": config.options.count * spaces.action_size * (agent.hidden[-1] + batch),
        "real.steps, cyber.batch or offpolicy.minibatch": batch * 3 * (row + sum(agent.hidden)),
    }
    if model.enabled:
        per_row = 3 * (row + sum(model.hidden) * (1 + model.gated))
        model_weights = model.members * _weights(size, model.hidden) * (1 + model.gated)
        floats |= {
            "cyber.capacity": heads * cyber.capacity * row * BUFFER_COPIES,
            "model.hidden or model.members": model_weights * WEIGHT_COPIES,
            "model.batch or model.members": model.members * model.batch * per_row,
            "plan.candidates, plan.particles or plan.horizon": config.plan.enabled
            * (config.plan.candidates * config.plan.particles + config.plan.horizon)
            * (per_row + 4 * config.plan.horizon * spaces.action_size),
            "vg.rollouts": config.vg.rollouts * int(max(config.vg.horizon[:2])) * per_row,
        }
    return {name: int(4 * count) for name, count in floats.items()}


def available_bytes() -> int:
    """The machine's memory, or a Slurm job's. Slurm counts in MiB, and 0 is no limit."""

    def number(name: str) -> int:
        return int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0

    job = number("MEM_PER_NODE") or number("MEM_PER_CPU") * number("CPUS_ON_NODE")
    return int(min(job * 2**20 or math.inf, psutil.virtual_memory().total))


def check_memory(config: Config, spaces: Spaces, heads: int = 1, limit: float = 0) -> None:
    parts, limit = estimate_bytes(config, spaces, heads), limit or available_bytes()
    if (needed := sum(parts.values()) + LIBRARY_BYTES) > limit:
        raise InputError(
            f"This run needs about {needed / 1e9:,.1f} GB of memory, and has "
            f"{limit / 1e9:,.1f} GB. Reduce {max(parts, key=parts.__getitem__)}."
        )
