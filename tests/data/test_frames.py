import numpy as np
import pytest
import torch

from mbrl.data import RealBuffer
from mbrl.data.frames import FrameBuffer
from tests.helpers import assert_identical, make_batch


def episode(rows, generator):
    frames = torch.randint(256, (rows + 1, 5), generator=generator).float()
    frames[:, 2] = torch.randn(rows + 1, generator=generator)
    return make_batch(observation=frames[:-1], next_observation=frames[1:])


@pytest.mark.parametrize("capacity", [100, 9], ids=["growing", "overwritten"])
def test_it_gives_what_a_plain_buffer_does_from_each_frame_stored_once(capacity, generator):
    plain, framed = RealBuffer(capacity), FrameBuffer(capacity, "cpu", np.arange(5) != 2)
    for _ in range(4):
        batch = type(one := episode(4, generator)).join([one, episode(2, generator)])
        plain.add(batch)
        framed.add(batch)
    copy = FrameBuffer(capacity, "cpu", framed.is_byte)
    copy.load_state_dict(framed.state_dict())
    for read in (
        lambda buffer: buffer.newest(8),
        lambda buffer: buffer.by_episode(),
        lambda buffer: buffer.sample(5, torch.Generator().manual_seed(1)),
        lambda buffer: buffer.sequences(3, 2, torch.Generator().manual_seed(1)),
    ):
        assert_identical(read(copy), read(plain))
    stored = sum(map(len, framed.state_dict()["frames"].values()))
    assert stored == (4 if capacity == 100 else 2) * 8 * (4 + 4)  # adds, frames, bytes
