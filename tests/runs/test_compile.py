"""--compile, with a real compiler."""

from pathlib import Path

import pytest

import mbrl
from tests.helpers import POINT, TINY, assert_same_run, flags, python, train_tiny

SMALLEST = {"method": "dyna-vg", "vg.horizon": 1, "vg.updates": 1, "compile": True}


def test_a_compiled_run_learns_the_same_and_resumes_exactly():
    straight = train_tiny(method=None, out="straight", settings=SMALLEST, steps=70)
    train_tiny(method=None, settings=SMALLEST, steps=50)
    assert_same_run(mbrl.resume("run", 70, quiet=True), straight, "eval")
    plain = train_tiny(method=None, out="plain", settings=SMALLEST | {"compile": False}, steps=30)
    for name in ("model/loss", "vg/grad_norm"):
        assert straight.metrics[1][name] == pytest.approx(plain.metrics[1][name], rel=0.02)


def test_without_a_compiler_it_is_refused_before_any_work(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    result = python("-m", "mbrl", "train", POINT, *flags(TINY), "--compile", "true")
    assert result.returncode == 2 and "install g++" in result.stderr
    assert not list(Path().iterdir())
