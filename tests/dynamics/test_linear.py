"""The linear fit under the ensemble's networks."""

import pytest
import torch

from mbrl.dynamics.linear import LinearChance
from tests.helpers import fitted_model, make_batch


def test_a_model_finds_the_velocity_in_two_nearly_equal_frames(generator):
    place, velocity = torch.randn(2, 2000, 1, generator=generator) * torch.tensor([[[1]], [[0.03]]])
    state = 100 + torch.cat([place, place - velocity], -1)
    batch = make_batch(observation=state, next_observation=state + velocity)

    def error(linear):
        settings = {"model.linear": linear, "model.first_updates": 20}
        predicted = fitted_model(batch, settings).mean(state, batch.task_action).next_state
        return (predicted - batch.next_observation).std() / velocity.std()

    assert error(True) < 0.1 < 0.5 < error(False)


def test_a_chance_that_is_linear_in_an_input_is_found_and_stays_above_nought(generator):
    inputs = (2 * torch.rand(200_000, 2, generator=generator) - 1) * 3**0.5
    happened = torch.rand(len(inputs), generator=generator) < 0.02 + 0.01 * inputs[:, 0]
    (fit := LinearChance(2)).fit(inputs, happened)
    asked = torch.tensor([[-1.0, 0], [0, 1], [1, -1], [-100, 0]])
    *found, beyond = fit.logit(asked).sigmoid().tolist()
    assert found == pytest.approx([0.01, 0.02, 0.03], abs=0.0015)
    assert 0 < beyond < 1e-4
