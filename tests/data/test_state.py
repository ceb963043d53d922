import io
import random
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from enum import Enum

import gymnasium as gym
import numpy as np
import pytest
import torch

from mbrl import InputError
from mbrl.control import Plan
from mbrl.data import Stateful


class Phase(Enum):
    EARLY, LATE = 0, 1


@dataclass
class Tally:
    count: int


class Holder(Stateful):
    def __init__(self, value=None):
        self.value = value


def carried(value, into=None):
    file, restored = io.BytesIO(), Holder(into)
    torch.save(Holder(value).state_dict(), file)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    return restored.value


@pytest.mark.parametrize(
    "value",
    [
        deque([1, 2], maxlen=2),
        {(1, "a"), 3},
        defaultdict(list, a=[1]),
        Counter("aab"),
        OrderedDict(b=1, a=2),
        [Plan(real_share=0.5), Tally(3), Phase.LATE, b"x"],
    ],
    ids=lambda value: type(value).__name__,
)
def test_plain_data_comes_back_as_it_was(value):
    assert repr(carried(value)) == repr(value) or carried(value) == value == set(value)


def test_generators_and_ordinary_objects_go_on_where_they_were():
    python, space = random.Random(1), gym.spaces.Box(0, 1, (2,), seed=1)
    space.sample()
    restored = carried([python, space], [None, gym.spaces.Box(0, 1, (2,))])
    assert restored[0].random() == python.random()
    assert np.array_equal(restored[1].sample(), space.sample())


def test_what_cannot_be_saved_is_named_unless_it_is_listed():
    with pytest.raises(InputError, match=r"Holder\.value\.1 is a generator"):
        Holder([0, (step for step in range(3))]).state_dict()
    listed = type("Listed", (Holder,), {"unsaved": ("value",)})
    assert listed(io.StringIO()).state_dict() == {}
