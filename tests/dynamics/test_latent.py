import pytest
import torch

import mbrl
from mbrl.dynamics.latent_networks import SIDE, ImageCoder, Memory
from mbrl.tasks.images import Image
from tests.helpers import assert_same_run, train_tiny


def test_the_memory_over_a_sequence_equals_its_single_steps(generator):
    memory, inputs = Memory(3, 4, generator), torch.randn(11, 2, 3, generator=generator)
    is_first = torch.zeros(11, 2, dtype=torch.bool)
    is_first[0] = is_first[6, 1] = True
    state, steps = None, []
    for own, starts in zip(inputs, is_first, strict=True):
        state = memory.update(None, own).where(starts[:, None], memory.update(state, own))
        steps.append(state)
    torch.testing.assert_close(memory.along(inputs, is_first), torch.stack(steps))


def test_a_thin_line_keeps_its_place_in_the_square_and_moves_smoothly(generator):
    coder = ImageCoder(Image(slice(None), (48, 64), is_bytes=True), generator)
    frames, columns = torch.zeros(5, 48, 64), torch.arange(30, 35)
    frames[range(5), 12:24, columns] = 255
    coder.observe(torch.stack([torch.ones(48 * 64), -torch.ones(48 * 64)]))  # mean 0, unit 1
    squares = coder.scaled(frames.flatten(1)).unflatten(1, (SIDE, SIDE))
    weights, places = squares / squares.sum((1, 2), True), (torch.arange(SIDE) + 0.5) / SIDE
    assert weights.sum(1) @ places * 64 == pytest.approx(columns + 0.5, abs=0.01)
    assert weights.sum(2) @ places * 48 == pytest.approx([18] * 5, abs=0.01)
    # Unblurred, a line that has moved by one pixel differs as much as one that has moved by four.
    distances = (squares[1:] - squares[0]).norm(dim=(1, 2))
    assert distances / distances[0] == pytest.approx([1, 2, 3, 4], rel=0.15)


def test_it_remembers_a_cue_for_thirty_steps():
    small = {"model.hidden": [32, 32], "model.first_updates": 150, "agent.hidden": [32]}
    small |= {"model.batch": 128, "effort": 0.5}
    small["vg.entropy_offset"] = 2  # the return counts the action's size, which entropy holds back
    run = mbrl.train("experiments.hidden:Cue-v0", "dyna-latent", 1500, settings=small, quiet=True)
    assert run.final_return > 4  # of 5, where forgetting earns 0


@pytest.mark.parametrize("task", ["CartPole-v1", "Hopper-v5"])
def test_it_resumes_exactly_under_a_rule_or_with_a_learned_termination(task):
    settings = {"task.termination": "learned" * (task == "CartPole-v1"), "cyber.horizon": 20}
    settings["model.first_updates"] = 60  # enough to imagine a fall, on any seed
    straight = train_tiny(task, "dyna-latent", "straight", settings, steps=70)
    run = mbrl.resume(train_tiny(task, "dyna-latent", settings=settings, steps=50), 70, quiet=True)
    assert_same_run(run, straight, "eval")
    assert mbrl.evaluate(run) == [run.final_return]
    assert (run.metrics[-1]["model/termination_loss"] > 0) == (task == "CartPole-v1")
    assert min(row["cyber/length"] for row in run.metrics[1:]) < 20


def test_it_refuses_to_ignore_a_noise_scale():
    with pytest.raises(mbrl.InputError, match="noise_scale"):
        train_tiny(method="dyna-latent", settings={"model.noise_scale": 2})
