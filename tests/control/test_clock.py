"""A task that shows its time."""

import gymnasium as gym
import pytest
import torch

from mbrl.control.plan import Plan
from tests.helpers import Rounds

gym.register("Ticking-v0", "tests.toy_tasks:Clock", disable_env_checker=True)
CUTTING = {"real.episode_steps": 3, "real.warmup": 45}


@pytest.mark.parametrize("limit", [None, 7], ids=["its own", "declared"])
def test_its_episodes_are_whole_and_imagined_ones_end_at_the_limit(limit, generator):
    task = {"task.id": "Ticking-v0"} | ({"task.args.max_episode_steps": limit} if limit else {})
    (run := Rounds(CUTTING | task)).round(Plan())
    world, last = run.world, limit or 10
    assert set(world.real_buffer.episode.bincount()[:-1].tolist()) == {last}
    starts = torch.tensor([[last - 2.0]])
    rollout = world.env.roll_out(run.head.agent.policy, starts, 4, generator, world.distortion)
    assert rollout.terminated[:2, 0].tolist() == [False, True] and rollout.chance[1] == 1
    for_ever = world.real_buffer.data.reward.mean() * world.discount / (1 - world.discount)
    assert rollout.mean_reward[0] <= last and 0 < rollout.mean_reward[1] - for_ever <= last + 1e-3


def test_a_constant_observation_is_no_clock():
    (run := Rounds(CUTTING)).round(Plan())
    assert run.world.distortion.clock is None
