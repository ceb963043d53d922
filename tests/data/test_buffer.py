import torch
from hypothesis import given
from hypothesis import strategies as st

from mbrl.data import Buffer
from tests.helpers import assert_identical, make_batch


@given(st.integers(1, 20), st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(1, 9))
def test_it_holds_exactly_the_newest_rows(capacity, sizes, newest):
    buffer, total, generator = Buffer(capacity), 0, torch.Generator().manual_seed(0)
    for size in sizes:
        buffer.add(make_batch(reward=torch.arange(total, total + size)))
        total += size
    kept = list(range(total))[-capacity:]
    assert sorted(buffer.data.reward.tolist()) == kept
    assert set(buffer.sample(500, generator).reward.tolist()) == set(kept)
    recent = buffer.data.reward[buffer.slots((500,), generator, newest)]
    assert set(recent.tolist()) == set(kept[-newest:])

    restored = Buffer(capacity)
    restored.load_state_dict(buffer.state_dict())
    for either in (buffer, restored):
        either.add(make_batch(reward=[-1]))
    assert_identical(restored.data, buffer.data)
