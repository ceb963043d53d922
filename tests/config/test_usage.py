import pytest
import torch

from mbrl.config.files import to_settings
from mbrl.config.methods import METHODS
from mbrl.config.usage import unused
from mbrl.runs.setup import configure
from tests.helpers import train_tiny, weights


@pytest.mark.parametrize(
    ("method", "key", "value"),
    [
        ("sac", "learner.minibatch", 7),
        ("sac", "learner.entropy", 0.5),
        ("sac", "model.members", 2),
        ("trpo", "learner.learning_rate", 0.1),
        ("a2c", "learner.critic_learning_rate", 0.1),
        ("dyna-ppo", "vg.temperature", 0.1),
        ("dyna", "model.args.depth", 3),
    ],
)
def test_an_ignored_setting_is_named(method, key, value, caplog):
    configure({"task": "Hopper-v5", "method": method, key: value, "discount": 0.9})
    assert caplog.messages == [f"With these settings, {method} ignores {key}."]


@pytest.mark.parametrize("method", ["ppo", "sac", "dyna"])
def test_a_method_that_takes_only_scalers_from_data_says_so(method, caplog):
    configure({"task": "Hopper-v5", "method": method, "data": "rows.npz"})
    said = ["With no model and no replay, ppo learns only its scalers from the data."]
    assert caplog.messages == said * (method == "ppo")


def test_a_whole_settings_file_is_not_complained_about(caplog):
    configure(to_settings(configure({"task": "Hopper-v5", "method": "sac"})))
    assert not caplog.messages


def test_a_run_in_which_nothing_learns_is_named(caplog):
    configure({"task": "Hopper-v5", "method": "dyna-vg", "schedule.kind": "no-cyber"})
    assert "will not learn" in caplog.text


@pytest.mark.parametrize("method", [method for method in METHODS if method != "mbpo"])
def test_what_is_called_ignored_changes_no_weight(method):
    run = train_tiny(method=method, steps=50)
    settings = to_settings(run.config)
    changes = {
        key: value + 1 if type(value) is int else value * 0.9
        for key in unused(list(settings), run.config)
        if type(value := settings[key]) in (int, float) and key != "vg.updates"  # refused
    }
    assert changes
    other = train_tiny(method=method, out="other", steps=50, settings=changes)
    torch.testing.assert_close(weights(other), weights(run), rtol=0, atol=0)
