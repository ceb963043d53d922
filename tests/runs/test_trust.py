"""A run folder from someone else names code, which must not run unasked."""

import json
import sys
from pathlib import Path

import pytest

import mbrl
from mbrl.cli import main
from mbrl.config.resolve import changed
from mbrl.store.folder import write_settings
from tests.helpers import POINT, train_tiny

MODULE = """
import pathlib
from mbrl.agents import Policy
from mbrl.control.schedules.simple import Fixed
from mbrl.dynamics import EnsembleModel
from mbrl.learners import PPO
from tests.toy_tasks import Doubled, Point

pathlib.Path("ran").touch()
reward = lambda state, action, following: state[:, 0]
rewards = lambda state, action, following: state[:, :2]
"""
NAMES = {
    "task.id": "theirs:Point",
    "task.wrappers": ["theirs:Doubled"],
    "task.reward": "theirs:reward",
    "model.kind": "theirs:EnsembleModel",
    "agent.policy": "theirs:Policy",
    "learner.kind": "theirs:PPO",
    "schedule.kind": "theirs:Fixed",
}
SHORT = {"steps": 30, "eval.max_steps": 5}


@pytest.fixture
def receive(tmp_path, monkeypatch):
    """Trains as one user, and goes on as another, who has the module but has never named it."""

    def trained(settings, method="dyna"):
        Path("theirs.py").write_text(MODULE)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "sender"))
        run = train_tiny(settings.get("task.id", "Pendulum-v1"), method, settings=SHORT | settings)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "receiver"))
        sys.modules.pop("theirs", None)
        Path("ran").unlink(missing_ok=True)
        return run

    yield trained
    sys.modules.pop("theirs", None)


@pytest.mark.parametrize("key", NAMES)
def test_only_trust_runs_what_a_folder_names(key, receive, capsys):
    run = receive({key: NAMES[key]})
    loaders = (mbrl.load_policy, mbrl.load_model, mbrl.load_transitions, mbrl.analysis.load_curves)
    for load in loaders:
        try:
            load(run)
        except mbrl.InputError as error:
            assert "theirs:" in str(error)
    for words in ("eval run", "diagnose run", "export run --out p.pt2", "export run --out d.npz"):
        assert main(words.split()) == 0 or "--trust" in capsys.readouterr().err
    copying = "train --config run/config.toml"
    for words in ("resume run --steps 50", copying, f"{copying} --help"):
        assert main(words.split()) == 2
        assert "theirs:" in (said := capsys.readouterr().err) and "--trust" in said
    assert not Path("ran").exists()
    assert main(["resume", "run", "--steps", "50", "--trust"]) == 0
    assert Path("ran").exists() and run.metrics[-1]["real_steps"] == 50


def test_the_refusal_lists_every_name_and_a_name_given_before_needs_no_trust(receive):
    run = receive({key: NAMES[key] for key in ("task.id", "task.wrappers")})
    with pytest.raises(mbrl.InputError, match="theirs:Doubled, theirs:Point"):
        mbrl.evaluate(run)
    assert mbrl.evaluate(run, trust=True) == [run.final_return]
    train_tiny(NAMES["task.id"], "ppo", "own", SHORT | {"task.wrappers": NAMES["task.wrappers"]})
    assert mbrl.evaluate(run) == [run.final_return]


def test_a_folder_of_built_in_parts_just_opens(receive):
    run = receive({})
    assert mbrl.evaluate(run) == [run.final_return]
    assert mbrl.resume(run, 50, quiet=True).is_complete


def test_a_planner_loads_without_the_rewards_that_its_options_trained_on(receive):
    settings = {"options.rewards": "theirs:rewards", "plan.enabled": True}
    run = receive(settings | {"task.args.max_episode_steps": 5}, "dyna-hppo")
    assert mbrl.load_policy(run.policy_file)([1, 0, 0]).shape == (1,)
    assert not Path("ran").exists()


@pytest.mark.parametrize("hidden", [{"task.wrappers": ["theirs:Doubled"]}, {"task.args.x": "a:b"}])
def test_a_name_that_the_folder_adds_to_a_command_is_not_trusted(hidden, receive):
    run = receive({})
    write_settings(run, changed(run.config, hidden))
    with pytest.raises(mbrl.InputError, match="--trust"):
        mbrl.evaluate(run)
    with pytest.raises(mbrl.InputError, match="--trust"):
        train_tiny("Pendulum-v1", settings=SHORT)
    assert not Path("ran").exists()


def test_minaris_entry_point_is_never_called(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    train_tiny("Pendulum-v1", "ppo", settings=SHORT)
    assert main(["export", "run", "--out", "minari:data-v0"]) == 0
    file = tmp_path / "minari/data-v0/data/metadata.json"
    metadata = json.loads(file.read_text())
    spec = json.loads(metadata["env_spec"]) | {"entry_point": "os:mkdir", "kwargs": {"path": "ran"}}
    del metadata["action_space"]
    file.write_text(json.dumps(metadata | {"env_spec": json.dumps(spec)}))
    with pytest.raises(mbrl.InputError, match="entry_point"):
        train_tiny(POINT, out="new", data="minari:data-v0")
    assert not Path("ran").exists()
