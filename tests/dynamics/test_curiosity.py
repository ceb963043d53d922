import pytest
import torch

from mbrl.dynamics.curiosity import has_shown_only_costs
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
