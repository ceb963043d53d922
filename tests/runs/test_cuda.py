"""Runs on a GPU. Without one, they are skipped."""

import pytest
import torch
from torch import nn

import mbrl
from mbrl.config.methods import METHODS
from mbrl.control import Controller
from mbrl.dynamics import EnsembleModel
from tests.helpers import assert_same_run, train_tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SEVERAL_TURNS = {"device": "cuda", "schedule.real_share": 0.1, "task.args.max_episode_steps": 25}


class WithDropout(EnsembleModel):
    """Draws from the GPU's global generator."""

    def make_network(self, inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 8), nn.Dropout(0.5), nn.Linear(8, outputs))


def named(case):
    return ",".join(map(str, case.values()))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(method, first, second):
    train_tiny(method=method, device=first)
    assert mbrl.resume("run", 140, device=second, quiet=True).metrics[-1]["real_steps"] == 140


@pytest.mark.parametrize(
    "case",
    [
        {"precision": "bfloat16"},
        {"model.kind": "tests.runs.test_cuda:WithDropout"},
        {"model.kind": "examples.my_model:Linear"},
        {"model.kind": "examples.my_loss:MultiStep"},
        {"agent.policy": "examples.my_policy:Residual"},
    ],
    ids=named,
)
def test_a_run_repeats_and_leaves_the_global_generator_alone(case):
    first = train_tiny(out="first", settings=SEVERAL_TURNS | case)
    torch.cuda.manual_seed(5)
    before = torch.cuda.get_rng_state()
    assert_same_run(first, train_tiny(settings=SEVERAL_TURNS | case))
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize(
    "case",
    [*({"method": method} for method in METHODS), {"method": "dyna", "compile": True}],
    ids=named,
)
def test_a_resumed_run_equals_a_straight_one(case, monkeypatch):
    straight = train_tiny("Pendulum-v1", None, "straight", SEVERAL_TURNS | case)
    whole_round = Controller.round

    def stopping_round(controller, *arguments):
        if controller.world.real_steps >= 70:
            raise KeyboardInterrupt
        return whole_round(controller, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Controller, "round", stopping_round)
        train_tiny("Pendulum-v1", None, "stopped", SEVERAL_TURNS | case)
    assert_same_run(mbrl.resume("stopped", quiet=True), straight)
