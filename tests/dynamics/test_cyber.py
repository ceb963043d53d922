import torch
from torch.testing import assert_close

from mbrl.dynamics import CyberEnv
from mbrl.dynamics.checks import one_step_errors, predicted_and_real_return
from mbrl.dynamics.rollout import Decision, to_batch
from tests.helpers import ExactModel, box, exact_env, fitted_model, make_batch


class Forwards:
    def draw_noise(self, steps, rows, generator):
        return [None] * steps

    def decide(self, state, memory, generator):
        action = torch.ones(len(state), 1)
        return Decision(action, action, torch.zeros(len(state)), state[:, :0])


def forwards(env, starts, horizon, generator):
    return to_batch(env.roll_out(Forwards(), starts, horizon, generator))


def test_no_row_follows_a_termination_and_the_horizon_truncates(generator):
    env = exact_env(lambda state, action, following: following[:, 0] == 2)
    batch, _ = forwards(env, torch.tensor([[0.0], [5.0]]), 3, generator)
    assert batch.observation[:, 0].tolist() == [0, 1, 5, 6, 7]
    assert batch.reward.tolist() == [-1, -2, -26, -37, -50]
    assert batch.terminated.tolist() == [False, True, False, False, False]
    assert batch.truncated.tolist() == [False, False, False, False, True]


def test_non_finite_predictions_are_dropped_and_counted(generator):
    env = exact_env(reward=lambda state, action: 1 / (state[:, 0] - 2))
    batch, metrics = forwards(env, torch.tensor([[0.0], [2.0]]), 4, generator)
    assert batch.observation[:, 0].tolist() == [0, 1]
    assert batch.truncated.tolist() == [False, True]
    assert metrics["dropped"] == 2


def test_a_rollout_ends_where_it_is_doubted(generator):
    rollout = exact_env().roll_out(Forwards(), torch.zeros(1, 1), 9, generator)
    batch, metrics = to_batch(rollout, rollout.state[..., 0] > 2.5)
    assert batch.truncated.tolist() == [False, False, True]
    assert metrics["cut_off"] == 1


def test_rounding_on_a_constant_goal_is_no_disagreement(generator):
    state, action = torch.randn(2, 500, 1, generator=generator)
    goal = 100 * torch.rand(500, 1, generator=generator)
    real = make_batch(
        observation=torch.cat([state, goal], -1),
        task_action=action,
        next_observation=torch.cat([state + action, goal], -1),
        reward=state[:, 0],
    )
    env = CyberEnv(fitted_model(real))
    env.observe(real)
    assert env.disagreement(real.observation, action).mean() < 0.05


def test_the_first_reward_of_a_sparse_task_is_a_bounded_error():
    env = exact_env(reward=lambda state, action: torch.zeros(len(state)))
    env.observe(make_batch(100))
    errors = one_step_errors(env, make_batch(reward=[0] * 99 + [100]))
    assert errors["fresh_reward_error"] == 1


def test_the_clock_carries_on_from_the_stored_state(generator):
    env = CyberEnv(ExactModel(spaces=box(2, timed=True)))
    batch, _ = forwards(env, torch.tensor([[0.0, 0.4]]), 3, generator)
    assert_close(batch.next_observation[:, 1], torch.tensor([0.401, 0.402, 0.403]))


def test_a_users_reward_replaces_the_learned_one(generator):
    env = CyberEnv(ExactModel(), reward=lambda state, action, following: 7 * following[:, 0])
    assert forwards(env, torch.zeros(1, 1), 2, generator)[0].reward.tolist() == [7, 14]


def test_predicted_and_real_return_cover_the_same_ten_steps(generator):
    env = exact_env(reward=lambda state, action: torch.full((len(state),), 3.0))
    found = predicted_and_real_return(env, Forwards(), make_batch(reward=[1] * 25), generator)
    assert {name: float(value) for name, value in found.items()} == {
        "predicted_return": 30,
        "real_return": 10,
        "optimism": 2,
    }
