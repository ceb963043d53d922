import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mbrl import InputError
from mbrl.config import annealed, resolve
from mbrl.config.files import to_toml
from mbrl.config.methods import METHODS


@pytest.mark.parametrize("typed", ["50_000", "5e4", "50k", "50K", " 0.05m", 5e4])
def test_numbers_as_people_type_them(typed):
    assert resolve({"steps": typed}).steps == 50_000


def test_layers_are_defaults_then_method_then_task_then_file_then_flags():
    Path("my.toml").write_text("real.warmup = 111\nsteps = 900\n[eval]\nepisodes = 3")
    chosen = {"method": "dyna", "task.id": "Reacher-v5"}
    assert resolve({"method": "ppo"}).real.warmup == 0
    assert (resolve(chosen).real.warmup, resolve(chosen).steps) == (500, 15_000)
    assert (resolve(chosen, "my.toml").real.warmup, resolve(chosen, "my.toml").steps) == (111, 900)
    config = resolve(chosen | {"real.warmup": 7}, "my.toml")
    assert (config.real.warmup, config.eval.episodes) == (7, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_editors_save_them(encoding):
    Path("réglages 1.toml").write_bytes('seed = 4\r\nwandb.project = "été"\r\n'.encode(encoding))
    config = resolve({}, "réglages 1.toml")
    assert (config.seed, config.wandb.project) == (4, "été")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\nsteps = = 2", "my.toml is not valid TOML.*line 2"),
        ("[model]\nmembrs = 2", "my.toml.*Did you mean model.members"),
        ("members = 2", r"Did you mean model.members\?$"),
        ("n_envs = 2", r"Did you mean \S+ or \S+ or \S+\?$"),
        ("#" * 1_000_001, "over 1 MB"),
        ("discount = 1.5", "1.5 for discount"),
        ("learner.entropy = [1, 0, 1.5]", "whole number of decisions"),
        ("steps = true", "for steps"),
        ("steps = 1.5", "for steps"),
        ("learner.learning_rate = nan", "learner.learning_rate"),
        ("model.members = 2\nmodel.elites = 3", "cannot exceed"),
        ("method = 'ppo'\nvg.updates = 3", "needs a model"),
        ("schedule.kind = 'adaptiv'", "Did you mean adaptive"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named(text, message):
    Path("my.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        resolve({}, "my.toml")


rates = st.floats(0, 1)
values = st.one_of(st.booleans(), st.integers(-9, 9), rates, st.text(), st.lists(rates, max_size=2))
choices = st.fixed_dictionaries(
    {
        "method": st.sampled_from(list(METHODS)),
        "seed": st.integers(0, 10**9),
        "learner.learning_rate": st.lists(rates, min_size=1, max_size=2),
        "agent.hidden": st.lists(st.integers(1, 99), min_size=1, max_size=3),
        "wandb.project": st.text(),
        "task.args.Anything": values,
    }
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(choices)
def test_settings_survive_their_file(chosen):
    config = resolve(chosen)
    Path("config.toml").write_text(to_toml(config), encoding="utf-8")
    assert resolve({}, "config.toml") == config


@pytest.mark.parametrize(
    ("chosen", "counts"),
    [({}, (3, 3)), ({"model.elites": 4}, (5, 4)), ({"model.members": 7}, (7, 5))],
)
def test_members_and_elites_follow_each_other(chosen, counts):
    model = resolve(chosen).model
    assert (model.members, model.elites) == counts


def test_ramps():
    assert [annealed((1, 3, 0.5), progress) for progress in (0, 0.25, 0.9)] == [1, 2, 3]


@pytest.mark.parametrize("steps", [1000, 8000])
def test_a_ramp_in_decisions_ignores_the_budget_and_one_in_shares_follows_it(steps):
    moment = resolve({"steps": steps, "task.action_repeat": 2}).moment(500)
    assert annealed((0, 1, 1000), moment) == 0.25
    assert annealed((0, 1), moment) == 500 / steps


@pytest.mark.parametrize(
    "code",
    [
        "main(['--help'])",
        "main(['train', '--help'])",
        "main(['train', 'Hopper-v5', '--stepz', '3'])",
        "main(['train', 'Hoper-v5'])",
        "main(['methods'])",
        "import mbrl.analysis.report",
    ],
)
def test_these_never_import_torch(code):
    script = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))\n"
    script += f"from mbrl.cli import main; {code}"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.endswith("False\n"), result.stderr
