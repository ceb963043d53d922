"""What a policy needs of its caller, once it has left the run."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import mbrl
from mbrl.cli import main
from tests.helpers import train_tiny
from tests.toy_tasks import Awkward


def test_an_export_states_its_repeat_and_layout_and_holds_no_path(capsys):
    train_tiny(Awkward, "ppo", settings={"task.action_repeat": 2}, steps=20)
    for file in ("policy.onnx", "policy.pt2"):
        assert main(["export", "run", "--out", file]) == 0
        said = capsys.readouterr().out
        assert "huge (2), tiny.inner (2)" in said and "Hold each action for 2 steps" in said
    of_onnx = {entry.key: entry.value for entry in onnx.load("policy.onnx").metadata_props}
    torch.export.load("policy.pt2", extra_files=(of_pt2 := {"action_repeat": ""}))
    for facts in (of_onnx, of_pt2):
        assert json.loads(facts["action_repeat"]) == 2
        assert json.loads(facts["observation_layout"]) == [["huge", 2], ["tiny.inner", 2]]
    with zipfile.ZipFile("policy.pt2") as archive:
        contents = Path("policy.onnx").read_bytes() + b"".join(
            map(archive.read, archive.namelist())
        )
    for folder in (Path(mbrl.__file__).parent, Path(torch.__file__).parent, Path.cwd()):
        assert str(folder).encode() not in contents


@pytest.mark.parametrize(
    "settings", [{"task.history": 3, "task.time_feature": True}, {"method": "dyna-latent"}]
)
def test_one_row_of_a_batch_starts_anew(settings):
    policy = mbrl.load_policy(train_tiny(method=None, settings=settings, steps=30))
    before, after = np.random.default_rng(0).uniform(-1, 1, (2, 2, 2)).astype(np.float32)
    fresh = policy(after[0])
    policy.reset()
    policy(before[1])
    going_on = policy(after[1])
    policy(before)
    for wrong in ([0, 1], [True]):
        with pytest.raises(mbrl.InputError, match="one boolean for each of the 2 rows"):
            policy.reset(wrong)
    policy.reset([True, False])
    np.testing.assert_array_equal(policy(after), [fresh, going_on])
