import os

import pytest

from mbrl.cli import main
from tests.helpers import ROOT, python

PACKAGES = ROOT / ".venv/metaworld"
PROGRAM = """
import numpy as np, mbrl
from mbrl.studies.study import read_study
from tests.helpers import ROOT, assert_same_run, train_tiny

for study in ("arms", "arms-ablation"):
    jobs = read_study(ROOT / f"experiments/{study}.toml").jobs
    assert all(job.config.seed >= 100 for job in jobs)

settings = {"real.steps": 60, "real.warmup": 60, "real.episode_steps": 0}
straight = train_tiny("MetaWorld/Push-v3", out="straight", steps=480, settings=settings)
stopped = train_tiny("metaworld/push-v3", out="stopped", steps=240, settings=settings)
assert_same_run(straight, mbrl.resume(stopped, 480, quiet=True))

last, rows = straight.metrics[-1], mbrl.load_transitions(straight)
assert (last["eval/episode_length"], last["eval/success"], last["eval/success_once"]) == (200, 0, 0)
assert np.flatnonzero(rows["truncated"]).tolist() == [99, 199] and not rows["terminated"].any()
goals = rows["observation"][:, -3:]
assert len(np.unique(goals, axis=0)) == 3 and (goals[:100] == goals[0]).all()
assert straight.info["made"]["episode"]  # a seeded episode repeats
"""


@pytest.mark.skipif(not PACKAGES.exists(), reason="`make test` installs Meta-World")
def test_it_follows_the_published_protocol_and_resumes_exactly():
    done = python("-c", PROGRAM, env=os.environ | {"PYTHONPATH": f"{PACKAGES}{os.pathsep}{ROOT}"})
    assert done.returncode == 0, done.stderr


def test_the_missing_extra_is_named(capsys):
    assert main(["train", "metaworld/push-v3"]) == 2
    assert "`metaworld` extra" in capsys.readouterr().err
