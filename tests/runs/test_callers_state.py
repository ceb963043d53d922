"""A run neither depends on, nor changes, how its caller has set torch up."""

import sys
from pathlib import Path

import pytest
import torch

from mbrl.config import resolve
from mbrl.store.folder import write_atomically
from mbrl.tasks.identity import identify
from mbrl.tasks.source import TaskSource
from tests.helpers import POINT, assert_same_run, train_tiny


def test_matmul_precision_and_autocast_make_no_difference():
    def look(training, row):
        kernels = (torch.backends.mkldnn.matmul, torch.backends.cuda.matmul)
        seen.update(each.fp32_precision for each in kernels)
        assert not torch.backends.cudnn.allow_tf32

    seen, settings = set(), {"model.hidden": [64, 64], "precision": "float32", "steps": 30}
    plain = train_tiny(out="plain", settings=settings)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            other = train_tiny(settings=settings, callbacks=[look])
            assert torch.is_autocast_enabled("cpu")
        assert torch.get_float32_matmul_precision() == "medium" and torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {"ieee"}
    assert_same_run(plain, other)


def test_a_given_function_is_tried_on_the_runs_device():
    def reward(state, action, following):
        devices.update(each.device.type for each in (state, action, following))
        return torch.zeros(len(state))

    devices = set()
    source = TaskSource(resolve({"task.id": POINT, "task.reward": reward}).task, "meta")
    source.reward_function(task := source.make(0))
    identify(source, task, 5)
    assert devices == {"meta"}


def test_on_windows_a_file_is_replaced_once_its_reader_has_closed_it(monkeypatch):
    def replace(source, target, plain=Path.replace):
        if refusals:
            raise refusals.pop()
        return plain(source, target)

    (file := Path("checkpoint.pt")).write_bytes(b"old")
    refusals = [PermissionError() for _ in range(4)]
    monkeypatch.setattr(Path, "replace", replace)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "linux")
        with pytest.raises(PermissionError):
            write_atomically(file, b"new")
        patch.setattr(sys, "platform", "win32")
        write_atomically(file, b"new", previous=Path("previous.pt"))
    assert (file.read_bytes(), Path("previous.pt").read_bytes()) == (b"new", b"old")
