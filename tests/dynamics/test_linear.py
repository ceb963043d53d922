"""The linear fit under the ensemble's networks."""

import torch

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
