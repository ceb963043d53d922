import torch
from torch.testing import assert_close

from mbrl.dynamics import CyberEnv
from mbrl.dynamics.checks import predicted_and_real_return
from mbrl.dynamics.cyber import Decision
from tests.helpers import ExactModel, exact_env, make_batch


def forwards(state, memory, generator):
    action = torch.ones_like(state)
    return Decision(action, action, torch.zeros(len(state)), state[:, :0])


def test_no_row_follows_a_termination_and_the_horizon_truncates(generator):
    env = exact_env(lambda state, action, following: following[:, 0] == 2)
    batch, _ = env.rollout(forwards, torch.tensor([[0.0], [5.0]]), 3, generator)
    assert batch.observation[:, 0].tolist() == [0, 1, 5, 6, 7]
    assert batch.reward.tolist() == [-1, -2, -26, -37, -50]
    assert batch.terminated.tolist() == [False, True, False, False, False]
    assert batch.truncated.tolist() == [False, False, False, False, True]


def test_non_finite_predictions_are_dropped_and_counted(generator):
    env = exact_env(reward=lambda state, action: 1 / (state[:, 0] - 2))
    batch, metrics = env.rollout(forwards, torch.tensor([[0.0], [2.0]]), 4, generator)
    assert batch.observation[:, 0].tolist() == [0, 1]
    assert batch.truncated.tolist() == [False, True]
    assert metrics["dropped"] == 2


def test_a_rollout_ends_where_the_members_disagree(generator):
    model = ExactModel()
    model.member_means = lambda state, action: torch.stack([state, -state]).expand(2, -1, 2)
    env = CyberEnv(model, max_disagreement=2.5)
    batch, metrics = env.rollout(forwards, torch.zeros(1, 1), 9, generator)
    assert batch.truncated.tolist() == [False, False, True]
    assert metrics["cut_off"] == 1


def test_the_clock_carries_on_from_the_stored_state(generator):
    env = CyberEnv(ExactModel(), timed=True)
    batch, _ = env.rollout(forwards, torch.tensor([[0.0, 0.4]]), 3, generator)
    assert_close(batch.next_observation[:, 1], torch.tensor([0.401, 0.402, 0.403]))


def test_a_users_reward_replaces_the_learned_one(generator):
    env = CyberEnv(ExactModel(), reward=lambda state, action, following: 7 * following[:, 0])
    assert env.rollout(forwards, torch.zeros(1, 1), 2, generator)[0].reward.tolist() == [7, 14]


def test_predicted_and_real_return_cover_the_same_ten_steps(generator):
    env = exact_env(reward=lambda state, action: torch.full((len(state),), 3.0))
    found = predicted_and_real_return(env, forwards, make_batch(reward=[1] * 25), generator)
    assert {name: float(value) for name, value in found.items()} == {
        "predicted_return": 30,
        "real_return": 10,
        "optimism": 2,
    }
