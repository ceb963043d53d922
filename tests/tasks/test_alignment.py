"""Episodes with one row for each observation, on a task with x′ = x + a and the reward 1 + a."""

import numpy as np
import pytest

from mbrl import InputError
from mbrl.tasks.transitions import from_arrays
from tests.helpers import LINE

LAYOUTS = {"rlds": (0, 0), "dreamer-v3": (0, 1), "dreamer-v2": (1, 1)}
LENGTHS, TERMINATES = (5, 9, 7, 6), (True, False, True, False)


def episodes(layout, reward=lambda action: 1 + action, filler=0.0):
    random, rows, shifts = np.random.default_rng(0), [], LAYOUTS[layout]
    for length, terminates in zip(LENGTHS, TERMINATES, strict=True):
        taken, age = random.uniform(-1, 1, length), np.arange(length + 1)
        columns = zip((np.r_[taken, filler], np.r_[reward(taken), 0]), shifts, strict=True)
        ends = age == 0, age == length, (age == length) & terminates
        seen = random.normal() + np.r_[0, taken.cumsum()]
        rows.append([seen, *(np.roll(*column) for column in columns), *ends])
    names = ("observation", "action", "reward", "is_first", "is_last", "is_terminal")
    return dict(zip(names, np.concatenate(rows, 1), strict=True))


def read(arrays, layout="auto"):
    return from_arrays(arrays, LINE, None, True, False, layout)


def assert_right(rows, reward=lambda action: 1 + action):
    move = (rows.next_observation - rows.observation)[:, 0].numpy()
    np.testing.assert_allclose(rows.task_action[:, 0], move, atol=1e-5)
    np.testing.assert_allclose(rows.reward, reward(move), atol=1e-5)
    assert rows.terminated.nonzero()[:, 0].tolist() == [4, 20]
    assert rows.truncated.nonzero()[:, 0].tolist() == [13, 26]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised(layout):
    assert_right(read(episodes(layout)))


def rare(action):
    return 1.0 * (np.arange(len(action)) == 2)


@pytest.mark.parametrize("ambiguous", [{"reward": rare}, {"filler": 0.3}])
def test_an_ambiguous_layout_is_refused_until_it_is_stated(ambiguous):
    arrays = episodes("dreamer-v3", **ambiguous)
    with pytest.raises(InputError, match=r"shifted.*--data_layout"):
        read(arrays)
    rows = read(arrays, "dreamer-v3")
    if "filler" in ambiguous:
        assert_right(rows)
    else:
        assert rows.reward.nonzero()[:, 0].tolist() == [2, 7, 16, 23]


def test_shifted_rows_under_other_names_are_not_taken_for_transitions():
    arrays = episodes("dreamer-v2")
    arrays["done"] = arrays.pop("is_last")
    del arrays["is_first"], arrays["is_terminal"]
    with pytest.raises(InputError, match="--data_layout"):
        read(arrays)
