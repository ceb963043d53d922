import pytest
import torch

import mbrl
from mbrl.dynamics.latent_networks import Memory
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


def test_it_remembers_a_cue_for_thirty_steps():
    small = {"model.hidden": [32, 32], "model.first_updates": 150, "agent.hidden": [32]}
    small |= {"model.batch": 128, "effort": 0.5}
    run = mbrl.train("experiments.hidden:Cue-v0", "dyna-latent", 1500, settings=small, quiet=True)
    assert run.final_return > 4  # of 5, where forgetting earns 0


@pytest.mark.parametrize("task", ["CartPole-v1", "Hopper-v5"])
def test_it_resumes_exactly_under_a_rule_or_with_a_learned_termination(task):
    settings = {"task.termination": "learned" * (task == "CartPole-v1"), "cyber.horizon": 20}
    straight = train_tiny(task, "dyna-latent", "straight", settings, steps=70)
    run = mbrl.resume(train_tiny(task, "dyna-latent", settings=settings, steps=50), 70, quiet=True)
    assert_same_run(run, straight, "eval")
    assert mbrl.evaluate(run) == [run.final_return]
    assert (run.metrics[-1]["model/termination_loss"] > 0) == (task == "CartPole-v1")
    assert min(row["cyber/length"] for row in run.metrics[1:]) < 20


def test_it_refuses_to_ignore_a_noise_scale():
    with pytest.raises(mbrl.InputError, match="noise_scale"):
        train_tiny(method="dyna-latent", settings={"model.noise_scale": 2})
