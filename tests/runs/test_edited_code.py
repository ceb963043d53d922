"""Classes that change between two calls, as in a notebook, and --overwrite."""

from pathlib import Path

import pytest

import mbrl
from mbrl.cli import main
from tests.helpers import POINT, assert_same_run, python, train_tiny

CELL = '''
from mbrl.learners import PPO

WEIGHT, calls = 1.0, []

def helper(offset=0):
    return WEIGHT + offset

class Base(PPO):
    size = 1

    def value(self):
        return sum(helper() for _ in range(self.size))

class Mine(Base):
    def update(self, *arguments):
        """Says more."""
        calls.append(1)
        return super().update(*arguments) | {"mine": self.value() * 2}
'''


def train(cell, **arguments):
    names = {"__name__": "notebook"}
    exec(cell, names)
    return train_tiny(POINT, names["Mine"], **arguments), names["Mine"]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("* 2", "* 3", "Mine.update"),
        ("size = 1", "size = 2", "Base.size"),
        ("WEIGHT + offset", "WEIGHT - offset", "helper"),
        ("offset=0", "offset=1", "helper"),
        ("= 1.0,", "= 2.0,", "WEIGHT"),
        ("sum(helper()", "sum(-helper()", "Base.value"),
        ("    size = 1\n", "    size = 1\n    def prepare(self, b): ...\n", "Base"),
    ],
)
def test_an_edit_is_refused_by_name(old, new, named):
    run, _ = train(CELL)
    rows = run.metrics
    with pytest.raises(mbrl.InputError, match=f"changed.*{named}.*--overwrite.*--accept-edits"):
        train(CELL.replace(old, new))
    assert run.metrics == rows


def test_comments_layout_and_a_variable_that_training_changes_are_no_edits():
    run, same = train(CELL)
    assert mbrl.resume(run, 120, learner=same, quiet=True).is_complete
    reworded = "\n\n" + CELL.replace("Says more.", "Adds a metric.").replace("* 2", "*  2  # why\n")
    assert train(reworded, steps=120)[0].is_complete


def test_an_accepted_edit_is_recorded():
    run, _ = train(CELL)
    _, edited = train(CELL.replace("* 2", "* 3"), out="other", seed=1)
    assert mbrl.analysis.load_curves(".")["method"].nunique() == 2
    with pytest.raises(mbrl.InputError, match="has changed"):
        mbrl.resume(run, 120, learner=edited, quiet=True)
    mbrl.resume(run, 120, learner=edited, accept_edits=True, quiet=True)
    assert run.info["edits"] == [{"real_steps": 100, "changed": ["Mine.update"]}]
    assert [row["real/mine"] for row in run.metrics[-2:]] == [2, 3]


def test_a_sweep_notices_an_edit_in_another_process():
    Path("idea.py").write_text(CELL)
    study = 'tasks = ["Pendulum-v1"]\nmethods = ["idea:Mine"]\nsteps = 20\neval.episodes = 1'
    Path("study.toml").write_text(study)
    sweep = ("-B", "-m", "mbrl", "sweep", "study.toml")
    assert python(*sweep).returncode == python(*sweep).returncode == 0
    Path("idea.py").write_text(CELL.replace("* 2", "* 30"))
    assert "Mine.update" in python(*sweep).stderr


def test_overwrite_starts_anew_and_removes_only_the_runs_own_files():
    run = train_tiny(seed=1)
    kept = [run.path / "notes.txt", run.path / "frames/mine.png", run.path / "policy.onnx"]
    for file in (*kept, run.path / "diagnosis.png"):
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    assert_same_run(train_tiny(steps=30, overwrite=True), train_tiny(steps=30, out="fresh"))
    assert all(map(Path.exists, kept)) and not (run.path / "diagnosis.png").exists()


@pytest.mark.parametrize("more", ["--data run", "--task.reward no:such", "--steps -1"])
def test_overwrite_with_bad_input_loses_nothing(more):
    rows = train_tiny().metrics
    assert main(f"train {POINT} --out run --overwrite {more}".split()) == 2
    assert mbrl.Run("run").metrics == rows and mbrl.Run("run").is_complete


def test_overwrite_leaves_a_folder_that_is_no_run():
    Path("config.toml").write_text("mine = 1")
    with pytest.raises(mbrl.InputError, match="not a run folder"):
        train_tiny(out=".", overwrite=True)
    assert Path("config.toml").read_text() == "mine = 1"
