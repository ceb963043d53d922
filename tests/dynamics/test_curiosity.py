import pytest
import torch

from mbrl.data import Scaler
from mbrl.dynamics.curiosity import Curiosity, DisagreementBonus, has_shown_only_costs
from mbrl.dynamics.rollout import Rollout
from tests.helpers import make_batch

ACTION, PLACE = torch.linspace(-1, 1, 40), torch.arange(40.0).sin()


@pytest.mark.parametrize(
    ("reward", "is_barren"),
    [
        (0 * ACTION + 3, True),
        (-0.1 * ACTION**2, True),
        (-1 - ACTION.abs(), True),
        (-(ACTION + 1) / 2, True),
        (-((ACTION - 0.5) ** 2), False),  # the action is the task
        (ACTION - 1, False),
        (-0.1 * ACTION**2 - 0.001 * PLACE.abs(), False),
        (-0.1 * ACTION**2 + (ACTION == 1), False),
    ],
)
def test_only_a_cost_of_effort_keeps_the_agent_curious(reward, is_barren):
    rows = make_batch(task_action=ACTION[:, None], reward=reward)
    assert has_shown_only_costs(rows, (-1.0,)) == is_barren
    assert not has_shown_only_costs(rows._replace(terminated=rows.truncated), (-1.0,))


def test_it_pays_for_the_distance_to_the_nearest_real_state_with_a_finite_slope():
    (scaler := Scaler(2)).update(real := torch.tensor([[-2.0, -1], [2, 1]]))
    states = torch.tensor([[2.0, 1], [4, 2], [-2, 0]], requires_grad=True)
    bonus = Curiosity(torch.tensor(10.0), scaler.scale(real)).bonus(states, scaler)
    assert bonus.tolist() == pytest.approx([0, 10, 10 / 2**0.5])
    [slope] = torch.autograd.grad(bonus.sum(), states)
    assert slope.sign().tolist() == [[0, 0], [1, 1], [0, 1]]


def test_a_step_is_paid_for_the_disagreement_in_the_middle_of_its_span_if_that_is_reached():
    time, zeros = torch.arange(7.0)[:, None].expand(7, 2), torch.zeros(7, 2)
    chance = torch.tensor([0, 1]) * (time == 5)  # the second rollout ends a step early
    rollout = Rollout(*[zeros] * 10)._replace(state=time[..., None], chance=chance)
    bonus = DisagreementBonus(weight=torch.tensor(3.0), usual=torch.tensor(0.5))
    paid = bonus.added_to(rollout, disagreement=lambda state, action: state[:, 0])
    # The doubts 2 and 6 have the shares 1/2 and 3/4. The three that are reached average 7/12.
    assert paid.reward[:, 0].tolist() == pytest.approx([-0.25] * 5 + [0.5] * 2)
    assert paid.reward[:, 1].tolist() == pytest.approx([-0.25] * 5 + [0] * 2)
    assert torch.equal(paid.reward, paid.mean_reward)
