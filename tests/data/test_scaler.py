import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mbrl.data import Scaler

chunks = st.lists(st.lists(st.floats(-1e4, 1e4, width=32), min_size=1, max_size=9), min_size=1)


@given(chunks)
def test_statistics_do_not_depend_on_how_rows_arrive(chunks):
    scaler, everything = Scaler(1), np.concatenate(chunks)
    for chunk in chunks:
        scaler.update(torch.tensor(chunk)[:, None])
    assert np.isclose(scaler.true_mean.item(), everything.mean(), atol=1e-6)
    assert np.isclose(scaler.true_variance.item(), everything.var(), atol=1e-6)
    values = torch.tensor(everything).float()[:, None]
    assert_close(scaler.unscale(scaler.scale(values)), values, atol=1e-2, rtol=1e-4)


def test_a_constant_input_that_later_moves_stays_bounded_and_is_then_rescaled():
    scaler = Scaler(1)
    scaler.update(torch.zeros(100, 1))
    assert scaler.scale_input(torch.tensor([[0.0], [-10]])).flatten().tolist() == [0, -20]
    scaler.update(torch.full((100, 1), -10.0))
    assert_close(scaler.scale_input(torch.tensor([[0.0], [-10]])), torch.tensor([[1.0], [-1]]))


def test_a_slow_scaler_moves_part_of_the_way_and_passes_the_clock_through():
    scaler = Scaler(2, rate=0.1, unscaled=1)
    scaler.update(torch.tensor([[1.0, 5], [3, 7]]))
    scaler.update(torch.tensor([[21.0, 5], [23, 7]]))
    assert_close(scaler.mean, torch.tensor([2 + 0.1 * (12 - 2), 0]))
    assert scaler.std[1] == 1
