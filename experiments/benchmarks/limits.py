"""Our speed beside what the machine can do at all."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from experiments.benchmarks.measuring import cpu_seconds, in_turn, started
from mbrl.agents.actors import make_actor
from mbrl.nets import MLP, Adam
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


def adam() -> Iterator[str]:
    """Our step calls the fused kernel by its private name. This is what that saves."""
    net = MLP([17, 128, 128, 12], "hardswish", torch.Generator().manual_seed(0))
    weights, rows = list(net.parameters()), torch.randn(250, 17)
    ours, public = Adam(weights, 1.0), torch.optim.Adam(weights, 1e-4, fused=True)

    def public_step() -> None:
        public.zero_grad()
        net(rows).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        public.step()

    theirs, own, ratio = in_turn(
        lambda: cpu_seconds(public_step, 300),
        lambda: cpu_seconds(lambda: ours.step(net(rows).square().mean(), 1e-4), 300),
        pairs=9,
    )
    yield f"A policy's step: {own * 1e6:.0f} µs; by torch.optim {theirs * 1e6:.0f} µs, {ratio:.2f}×"
