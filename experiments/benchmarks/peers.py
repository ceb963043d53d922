"""Our speed beside that of other libraries."""

import math
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from experiments.benchmarks import sb3
from experiments.benchmarks.measuring import SEEDS, cpu_seconds, in_turn, started
from mbrl.control.acting import real_actor
from mbrl.dynamics.rollout import to_batch

MBRL_LIB = Path(os.environ.get("MBRL_LIB", ".venv/mbrl-lib"))
PEERS_MODEL = {"model.members": 7, "model.hidden": [200] * 4, "model.first_updates": 1}


def sac() -> Iterator[str]:
    ours, peer = started("HalfCheetah-v5"), sb3.make_model("HalfCheetah-v5", "sac", 0)
    peer.learn(200)
    steps = ours.config.real.steps
    theirs, own, ratio = in_turn(
        lambda: cpu_seconds(lambda: peer.learn(200, reset_num_timesteps=False)) / 200,
        lambda: cpu_seconds(ours.advance) / steps,
    )
    yield f"Per real step: dyna {own * 1e3:.1f} ms, SAC {theirs * 1e3:.1f} ms: {ratio:.1f}×"


def threshold() -> Iterator[str]:
    for task, wanted in (("HalfCheetah-v5", 900), ("Hopper-v5", 700)):
        times = [_times_to(task, wanted, seed) for seed in SEEDS]
        ratio = statistics.median(theirs / own for own, theirs in times)
        pairs = ", ".join(f"{own:.0f} s against {theirs:.0f} s" for own, theirs in times)
        yield f"CPU time to {wanted} on {task}, dyna against PPO: {pairs}: {ratio:.1f}×"


def _times_to(task: str, wanted: float, seed: int) -> tuple[float, float]:
    """Both are evaluated every few CPU seconds. A peer that never gets there is given its last."""
    ours, own = (
        started(task, settings={"seed": seed, "eval.every": 1, "eval.episodes": 3}),
        math.inf,
    )
    while not ours.finished and own == math.inf:
        own = ours.cpu_seconds if ours.advance()["eval/return"] >= wanted else math.inf
    for _, value, seconds in sb3.curve(task, "ppo", seed, 100_000, 4000, episodes=3):  # noqa: B007
        if value >= wanted:
            break
    return own, seconds


def model_free() -> Iterator[str]:
    yield from map(_model_free, ("ppo", "trpo"))


def _model_free(method: str) -> str:
    ours, peer = started("HalfCheetah-v5", method), sb3.make_model("HalfCheetah-v5", method, 0)
    own, theirs, ratio = in_turn(
        lambda: sb3.ROUND / cpu_seconds(ours.advance),
        lambda: sb3.ROUND / cpu_seconds(lambda: peer.learn(sb3.ROUND, reset_num_timesteps=False)),
    )
    return f"Steps per second of {method}: {own:,.0f} against {theirs:,.0f}: {ratio:.1f}×"


def _mbrl_lib(*arguments: int) -> float:
    command = [sys.executable, "-P", str(Path(__file__).with_name("mbrl_lib.py"))]
    command += map(str, arguments)
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(MBRL_LIB)}))


def planning() -> Iterator[str]:
    search = {"horizon": 15, "candidates": 400, "elites": 40, "iterations": 5, "particles": 5}
    settings = PEERS_MODEL | {f"plan.{name}": value for name, value in search.items()}
    controller = started("HalfCheetah-v5", "pets", settings).controller
    source = controller.real
    planner, state = real_actor(controller.world, None, source, 0), source.task.reset()
    planner(state, None)
    own, theirs, ratio = in_turn(
        lambda: 1 / cpu_seconds(lambda: planner(state, None)),
        lambda: _mbrl_lib(*search.values()),
        pairs=3,
    )
    yield f"Plans per second: {own:.2f} against mbrl-lib's {theirs:.2f}: {ratio:.1f}×"


def cyber() -> Iterator[str]:
    settings = PEERS_MODEL | {"schedule.kind": "no-cyber"}
    settings |= {"model.gated": False, "model.linear": False, "agent.hidden": [64, 64]}
    controller = started("HalfCheetah-v5", settings=settings).controller
    env, generator = controller.world.env, controller.world.generator
    policy = controller.agent.policy
    starts = controller.world.real_buffer.sample(1000, generator).observation

    @torch.no_grad()
    def imagine() -> None:
        to_batch(env.roll_out(policy, starts, 50, generator))

    own, theirs, ratio = in_turn(
        lambda: 50_000 / cpu_seconds(imagine),
        _mbrl_lib,
        pairs=3,
    )
    yield f"Cyber transitions per second: {own:,.0f} against mbrl-lib's {theirs:,.0f}: {ratio:.1f}×"
