"""The same episodes, in the layouts that programs write."""

import numpy as np
import pytest

from mbrl import InputError
from mbrl.tasks.transitions import from_arrays
from tests.helpers import LINE

LENGTHS, LIMIT = [12, 5, 12, 12, 7], 12  # the short ones terminate
AGE = np.concatenate([np.arange(length) for length in LENGTHS])
STATE = (AGE + np.repeat(np.arange(5), LENGTHS) / 8)[:, None]
ENDED = np.roll(AGE == 0, -1)
FELL, TIMED_OUT = ENDED & (AGE < LIMIT - 1), AGE == LIMIT - 1
BASE = {"obs": STATE, "actions": 0 * STATE, "rewards": 1 + 9.0 * FELL}
TRUE, RESET = {"next_obs": STATE + 1}, {"next_obs": np.roll(STATE, -1, 0)}


def read(arrays):
    return from_arrays(BASE | arrays, LINE, LIMIT, can_terminate=True, is_ours=False)


@pytest.mark.parametrize("following", [TRUE, RESET, {}], ids=["true", "reset", "none"])
@pytest.mark.parametrize(
    "flags",
    [
        {"terminals": FELL, "timeouts": TIMED_OUT},
        {"terminals": FELL},
        {"dones": ENDED},
        {"dones": ENDED, "time_outs": TIMED_OUT},
        {"Terminateds": FELL, "truncateds": TIMED_OUT},
        {"is_terminal": FELL, "is_first": AGE == 0},
    ],
    ids="+".join,
)
def test_no_jump_is_learned_and_no_terminal_reward_is_lost(flags, following):
    rows = read(flags | following)
    assert ((rows.next_observation - rows.observation)[~rows.terminated] == 1).all()
    assert ((rows.next_observation - rows.observation)[rows.terminated] >= 0).all()
    assert rows.reward[rows.terminated].tolist() == [10, 10]
    assert rows.truncated.sum() == 3 and rows.rows == 48 - 3 * (following is not TRUE)


def test_actions_that_the_task_clipped_are_clipped_and_other_units_are_refused():
    actions = np.where(AGE == 3, 1.7, 0.5)[:, None]
    rows = read(TRUE | {"terminals": FELL, "actions": actions})
    assert set(rows.task_action.flatten().tolist()) == {0.5, 1}
    with pytest.raises(InputError, match="most of its actions are out of bounds"):
        read(TRUE | {"terminals": FELL, "actions": 10 * actions})
