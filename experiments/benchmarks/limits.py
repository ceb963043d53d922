"""Our speed beside what the machine can do at all."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from experiments.benchmarks.measuring import cpu_seconds, in_turn, started
from mbrl.agents.actors import make_actor
from mbrl.nets.precision import operand


def _share_of_matmul(name: str, work: Callable[[], object], repeats: int) -> str:
    """Only matrix products count as work."""
    with FlopCounterMode(display=False) as counter:
        work()
    matrix = operand(torch.randn(1024, 1024), 1024**3)  # the fastest type on this processor
    own, peak, ratio = in_turn(
        lambda: counter.get_total_flops() / cpu_seconds(work, repeats) / 1e9,
        lambda: 2 * 1024**3 / cpu_seconds(lambda: matrix @ matrix, 10) / 1e9,
    )
    return f"{name}: {own:.0f} GFLOP/s against {peak:.0f} for a large product: {ratio:.0%}"


def arithmetic() -> Iterator[str]:
    controller = started("HalfCheetah-v5").controller
    world, vg = controller.world, controller.value_gradient
    fitter, buffer = world.model.fitter, world.real_buffer
    starts = buffer.sample(vg.settings.rollouts, world.generator).observation
    yield _share_of_matmul("Ensemble fitting", lambda: fitter.fit(buffer), 1)
    yield _share_of_matmul("Value-gradient update", lambda: vg.update(starts, 0), 20)


def collecting() -> Iterator[str]:
    controller = started("HalfCheetah-v5").controller
    source, agent = controller.real, controller.agent
    actor, env = make_actor(agent.policy, source.random), source.task.env
    actions = source.collect(actor, 1000).batch.task_action.numpy()

    def bare() -> None:
        env.reset()
        for action in actions:
            env.step(action)

    times = [
        (cpu_seconds(lambda: source.collect(actor, 1000)), cpu_seconds(bare)) for _ in range(9)
    ]
    own, alone = np.array(times).T * 1e3
    extra = np.median(own - alone)
    yield f"A real step: {extra:.0f} µs more than env.step's {np.median(alone):.0f} µs"
