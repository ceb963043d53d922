import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import mbrl
from mbrl.control import Plan
from mbrl.nets import MLP
from mbrl.nets import precision as module
from mbrl.nets.gated import GatedMLP
from mbrl.nets.optimizer import gradients
from mbrl.nets.precision import padded_rows, precision
from tests.helpers import Rounds, fitted_model, make_batch, timeless, train_tiny


@pytest.fixture
def every_product_is_large(monkeypatch):
    monkeypatch.setattr(module, "MIN_MULTIPLICATIONS", 0)


@pytest.fixture
def processor(monkeypatch):
    def pretend(has_bfloat16):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)

    return pretend


@pytest.mark.parametrize("kind", [MLP, GatedMLP])
@pytest.mark.parametrize("members", [None, 3])
def test_outputs_and_gradients_are_float32s_to_two_digits(
    kind, members, generator, every_product_is_large
):
    net = kind([5, 32, 32, 4], "hardswish", generator, members=members, normalize=True)
    inputs, found = torch.randn(*[3] * bool(members), 37, 5, generator=generator), []
    for name in ("float32", "bfloat16"):
        with precision(name):
            outputs = net(inputs)
        found.append((outputs, gradients(outputs.square().sum(), list(net.parameters()))))
    for exact, rounded in zip(*found, strict=True):
        assert rounded.dtype == torch.float32
        assert 0 < (exact - rounded).norm() / exact.norm() < 0.02


def test_a_frozen_network_sees_its_new_weights(generator, every_product_is_large):
    net, other = (MLP([2, 8, 1], "tanh", generator) for _ in range(2))
    target, inputs = net.frozen_copy(), torch.ones(4, 2)
    with precision("bfloat16"):
        assert torch.equal(target(inputs), net(inputs))
        target.load_state_dict(other.state_dict())
        assert torch.equal(target(inputs), other(inputs))


def test_a_change_of_a_thousandth_is_predicted_near_a_thousand(generator, every_product_is_large):
    state = 1000 + torch.randn(1000, 1, generator=generator)
    action = torch.rand(1000, 1, generator=generator) * 2 - 1
    following = state + 0.001 * action
    data = make_batch(observation=state, task_action=action, next_observation=following)
    with precision("bfloat16"):
        step = fitted_model(data, {"model.first_updates": 150}).step(state, action, generator)
    assert (step.next_state - following).abs().mean() < 1e-4  # float32 resolves 6e-5 here


def test_thousands_of_batch_sizes_need_few_kernels():
    assert all(rows <= padded_rows(rows) <= rows * 1.125 + 1 for rows in range(1, 9000))
    assert len({padded_rows(rows) for rows in range(1, 9000)}) < 100


@pytest.mark.parametrize(("has_it", "chosen"), [(True, "bfloat16"), (False, "float32")])
def test_auto_follows_the_processor(has_it, chosen, processor, every_product_is_large):
    processor(has_it)
    run = train_tiny(steps=50)
    assert run.info["precision"] == chosen
    for name in ("bfloat16", "float32"):
        forced = train_tiny(out=name, steps=50, settings={"precision": name})
        assert (timeless(forced) == timeless(run)) == (name == chosen)


def test_emulation_is_warned_about_and_a_moved_run_avoids_it(processor, caplog):
    processor(True)
    run = train_tiny(steps=50)
    processor(False)
    assert mbrl.resume(run, 70, quiet=True).info["precision"] == "float32"
    assert "goes on in float32" in caplog.text and "emulates" not in caplog.text
    processor(True)
    assert mbrl.resume(run, 90, quiet=True).info["precision"] == "float32"
    processor(False)
    train_tiny(out="forced", steps=50, settings={"precision": "bfloat16"})
    assert "emulates bfloat16" in caplog.text


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.append(function)
        return function(*args, **(kwargs or {}))


def test_rollouts_and_value_gradients_never_read_a_value_back():
    rounds = Rounds()
    rounds.round(Plan())
    head, starts = rounds.head, torch.ones(8, 2)
    with Operations() as operations:
        rounds.world.env.roll_out(head.agent.policy, starts, 3, head.cyber.generator)
        head.value_gradient.update(starts, 0)
    waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert len(operations.seen) > 200
    assert not [each for each in operations.seen if waiting & set(each.tags)]
