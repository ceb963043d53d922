import io

import numpy as np
import pytest
import torch

from mbrl.config.settings import TaskSettings
from mbrl.tasks.source import TaskSource
from mbrl.tasks.termination import _RULES


def play(task, actions):
    seen = []
    for action in actions:
        if task.observation is None:
            task.reset()
        seen.append(np.hstack(task.step(action)))
    return np.array(seen)


@pytest.mark.parametrize("name", _RULES)
def test_a_task_goes_on_bit_for_bit_from_mid_episode(name):
    assert_goes_on_bit_for_bit(TaskSource(TaskSettings(id=name, args={"max_episode_steps": 25})))


def assert_goes_on_bit_for_bit(source):
    task, restored, file = source.make(0), source.make(0), io.BytesIO()
    task.env.action_space.seed(0)
    actions = [task.env.action_space.sample() for _ in range(80)]
    play(task, actions[:33])
    torch.save(task.state_dict(), file)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert np.array_equal(play(restored, actions[33:]), play(task, actions[33:]))
