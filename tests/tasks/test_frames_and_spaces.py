"""Frames and spaces that are not what the task declares."""

import gymnasium as gym
import numpy as np
import pytest

import mbrl
from mbrl.config.settings import TaskSettings
from mbrl.tasks.observations import read_observations
from mbrl.tasks.spaces import read_spaces
from mbrl.tasks.task import Task
from mbrl.tasks.transitions import from_arrays
from tests.helpers import train_tiny
from tests.toy_tasks import Clock

FRAMES = np.random.default_rng(0).integers(0, 256, (4, 16, 20, 3), np.uint8)
GREY = FRAMES[..., 0]
BYTES = gym.spaces.Box(0, 255, (16, 20, 3), np.uint8)
CERTAIN = {  # the space, the frames as given, and as they are meant
    "divided": (BYTES, FRAMES / np.float32(255), FRAMES),
    "as floats": (BYTES, FRAMES.astype(float), FRAMES),
    "channels first": (BYTES, FRAMES.transpose(0, 3, 1, 2) / 255, FRAMES),
    "not divided": (gym.spaces.Box(0, 1, (16, 20, 3)), FRAMES, FRAMES / 255),
    "no channel": (gym.spaces.Box(0, 255, (1, 16, 20), np.uint8), GREY, GREY),
    "a channel": (gym.spaces.Box(0, 1, (16, 20)), GREY[..., None], GREY / 255),
}
UNCERTAIN = {
    "centred": FRAMES / 127.5 - 1,
    "on its side": FRAMES.transpose(0, 2, 1, 3),
    "only 0 and 1": (FRAMES > 99).astype(float),
    "16 bits": FRAMES.astype(np.uint16) * 256,
}


class Showing(Clock):
    def __init__(self, space, frame):
        self.observation_space, self.frame = space, frame

    def reset(self, **options):
        return self.frame, {}


def from_the_task(space, frames):
    return [Task(Showing(space, frame), 0, TaskSettings()).reset() for frame in frames]


def in_a_dict(space, frames):
    space = gym.spaces.Dict(camera=space)
    return from_the_task(space, [{"camera": frame} for frame in frames])


def spaces_of(space):
    return read_spaces(space, Clock.action_space, matrix_is_image=True)


def to_a_policy(space, frames):
    rows = read_observations(spaces_of(space), frames).rows
    assert (read_observations(spaces_of(space), frames[0]).rows == rows[:1]).all()
    return rows


def in_data(space, frames):
    arrays = {"observation": frames, "next_observation": frames, "action": np.ones((4, 1))}
    arrays |= {"reward": np.ones(4), "terminated": np.zeros(4)}
    return from_arrays(arrays, spaces_of(space), None, True, True).observation.numpy()


READERS = [from_the_task, in_a_dict, to_a_policy, in_data]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("case", CERTAIN)
def test_frames_are_converted_where_that_is_certain(read, case):
    space, given, meant = CERTAIN[case]
    np.testing.assert_allclose(read(space, given), meant.reshape(4, -1), rtol=1e-6)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("case", UNCERTAIN)
def test_other_frames_are_refused(read, case):
    with pytest.raises((mbrl.InputError, mbrl.RunError), match=r"frames of .* do not fit"):
        read(BYTES, UNCERTAIN[case])


@pytest.mark.parametrize("read", [to_a_policy, in_data])
def test_flat_frames_are_brought_into_range_too(read):
    assert (read(BYTES, FRAMES.reshape(4, -1) / 255) == FRAMES.reshape(4, -1)).all()


def test_a_matrix_of_floats_is_an_image_unless_the_user_says_otherwise():
    def task():
        space = gym.spaces.Box(0, 1, (16, 20))
        return gym.wrappers.TransformObservation(Clock(), lambda _: GREY[0] / 255, space)

    with pytest.raises(mbrl.InputError, match=r"shows an image.*matrix_as vector"):
        train_tiny(task, "ppo")
    assert train_tiny(task, "ppo", settings={"task.matrix_as": "vector"}).is_complete


class Configured(Clock):
    """Its actions change at that reset."""

    def __init__(self, at):
        self.resets_left = at

    def reset(self, **options):
        self.resets_left -= 1
        self.action_space = gym.spaces.Discrete(9 if self.resets_left <= 0 else 2)
        return super().reset()


def test_the_spaces_are_those_after_a_reset_and_a_later_change_is_refused():
    assert Task(Configured(1), 0, TaskSettings()).spaces.choices == (9,)
    (task := Task(Configured(3), 0, TaskSettings())).reset()
    with pytest.raises(mbrl.RunError, match="reset changed the task's action space"):
        task.reset()
