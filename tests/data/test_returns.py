import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mbrl.data import advantages, lambda_returns
from mbrl.data.returns import standardized, td_errors
from tests.helpers import make_batch

T = torch.tensor


def test_a_time_limit_bootstraps_and_a_termination_does_not():
    batch = make_batch(reward=[1, 1], terminated=[False, True], truncated=[True, False])
    assert_close(td_errors(batch, T([10.0, 10]), T([10.0, 10]), 0.9), T([0.0, -9]))


def test_advantages_worked_by_hand():
    # δ = 1 + 0.5·2 − 1, 2 − 2, 3 + 0.5·8 − 3, 4 + 0.5·2 − 4; each passes on γλ = 0.25.
    batch = make_batch(reward=[1, 2, 3, 4], terminated=[0, 1, 0, 0])
    found = advantages(batch, T([1.0, 2, 3, 4]), T([2.0, 99, 8, 2]), 0.5, 0.5)
    assert_close(found, T([1.0, 0, 4.25, 1]))


def test_lambda_returns_worked_by_hand():
    # G₁ = 2 + 0.5·8 and G₀ = 1 + 0.5·(0.5·4 + 0.5·6). The second rollout ends at once.
    reward, next_value = T([[1.0, 1], [2, 2]]), T([[4.0, 4], [8, 8]])
    found = lambda_returns(reward, next_value, T([[False, True], [False, False]]), 0.5, 0.5)
    assert_close(found, T([[3.5, 1], [6, 6]]))


numbers, shares = st.floats(-10, 10, width=32), st.floats(0, 1, width=32)
rows = st.tuples(numbers, numbers, numbers, st.booleans(), st.booleans())


@given(st.lists(rows, min_size=1, max_size=40), shares, shares)
def test_advantages_equal_the_backward_recursion(rows, discount, decay):
    expected = [0.0]
    for reward, value, following, terminated, truncated in reversed(rows):
        error = reward + discount * following * (not terminated) - value
        expected.insert(0, error + discount * decay * expected[0] * (not (terminated or truncated)))
    reward, value, following, terminated, truncated = map(T, zip(*rows, strict=True))
    batch = make_batch(reward=reward, terminated=terminated, truncated=truncated)
    found = advantages(batch, value, following, discount, decay)
    assert_close(found, T(expected[:-1]), atol=1e-3, rtol=1e-4)


def test_standardising_ignores_uncounted_rows_and_keeps_a_lone_sign():
    found = standardized(T([1.0, 2, 3, 500]), T([True, True, True, False]))
    assert_close(found, T([-1.0, 0, 1, 0]))
    assert_close(standardized(T([-4.0]), T([True])), T([-1.0]))
