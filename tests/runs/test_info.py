"""Success and other entries of a task's `info`."""

import pytest

import mbrl
from tests.helpers import train_tiny
from tests.toy_tasks import Clock


def evaluated(info, **settings):
    """`info` is a function of the step, from 1 to 10."""

    class Reporting(Clock):
        def step(self, action):
            return *super().step(action)[:4], info(self.tick)

    settings = {key.replace("_", ".", 1): value for key, value in settings.items()}
    return train_tiny(Reporting, "ppo", settings=settings, steps=10).metrics[-1]


@pytest.mark.parametrize("repeat", [1, 2, 4])
def test_a_success_within_a_repeat_counts(repeat):
    row = evaluated(lambda step: {"success": step == 3}, task_action_repeat=repeat)
    assert (row["eval/success"], row["eval/success_once"]) == (0, 1)


@pytest.mark.parametrize("key", ["success", "is_success", "solved"])
def test_a_task_that_resets_itself_reports_its_last_step_in_final_info(key):
    row = evaluated(lambda step: {key: False} | ({"final_info": {key: True}} if step == 10 else {}))
    assert row["eval/success"] == 1


def test_named_entries_are_logged():
    row = evaluated(
        lambda step: {"success": False, "won": True, "cost": step},
        task_success="won",
        eval_info="cost",
        task_action_repeat=2,
    )
    assert (row["eval/success"], row["eval/info/cost"]) == (1, 55)


@pytest.mark.parametrize("setting", ["task_success", "eval_info"])
def test_an_entry_that_is_never_reported_is_refused_before_any_work(setting):
    with pytest.raises(mbrl.InputError, match=r"no entry 'Cost'. It has: cost"):
        evaluated(lambda step: {"cost": 1}, **{setting: "Cost"})
    assert not mbrl.Run("run").path.exists()
