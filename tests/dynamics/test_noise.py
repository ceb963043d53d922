"""The default model's samples are the task's outcomes."""

import pytest
import torch

from mbrl.config import resolve
from mbrl.control.assembly import make_model
from mbrl.dynamics.noise import gaussian_crps
from tests.helpers import box, holding, make_batch

ROWS = 3000


def fitted(change, size, generator):
    """`dyna`'s model after four rounds on s′ = s + change(s, a, noise)."""
    state, noise = torch.randn(2, ROWS, size, generator=generator)
    action = torch.rand(ROWS, 1, generator=generator) * 2 - 1
    following = state + change(state, action, noise)
    data = make_batch(observation=state, task_action=action, next_observation=following)
    model = make_model(box(size, known_termination=True), resolve(), torch.device("cpu"))
    for _ in range(4):
        model.fit(data, holding(data))
    return model


def changes(model, action, generator, margin=0):
    """From the state 0."""
    [noise] = model.draw_noise(1, ROWS, generator, margin=margin)
    state = torch.zeros(ROWS, model.state_size)
    return model.step(state, torch.full((ROWS, 1), action), noise).next_state


def test_the_closed_form_is_the_crps_of_samples(generator):
    first, second = 0.7 + 2 * torch.randn(2, 400_000, generator=generator)
    sampled = first.abs().mean() - (first - second).abs().mean() / 2
    closed = gaussian_crps(torch.tensor(0.7), torch.tensor(2.0))
    assert closed.item() == pytest.approx(sampled.item(), rel=0.01)


def test_two_outcomes_stay_two_and_keep_their_mean(generator):
    model = fitted(lambda state, action, noise: (noise + 0.5).sign(), 1, generator)  # 69% are 1
    jumps = changes(model, 0.0, generator)
    assert (jumps.abs() < 0.5).float().mean() < 0.1  # a Gaussian has 38% there
    assert (jumps > 0).float().mean().item() == pytest.approx(0.69, abs=0.06)
    state, action = torch.randn(ROWS, 1, generator=generator), torch.linspace(-1, 1, ROWS)[:, None]
    mean = (model.mean(state, action).next_state - state).mean().item()
    assert mean == pytest.approx(0.38, abs=0.07)


def test_dimensions_that_move_together_are_sampled_together(generator):
    model = fitted(lambda state, action, noise: noise[:, [0, 0, 2]], 3, generator)
    correlation = changes(model, 0.0, generator).T.corrcoef()[0]
    assert correlation[1] > 0.9 and correlation[2].abs() < 0.25


def test_what_is_at_rest_stays_there_and_the_tasks_noise_gets_no_margin(generator):
    model = fitted(lambda state, action, noise: noise * (action > 0), 1, generator)
    margin = resolve().model.margin[1]
    assert changes(model, -0.6, generator, margin).abs().median() < 0.02
    assert changes(model, 0.6, generator, margin).std().item() == pytest.approx(1, abs=0.1)


def test_the_models_own_error_gets_a_margin(generator):
    model = fitted(lambda state, action, noise: (2 * state * state.roll(1, 1)).sin(), 6, generator)
    state, margin = torch.randn(ROWS, 6, generator=generator), resolve().model.margin[1]

    def spread(margin):
        """Between two samples of one member, at the states that it was fitted to."""
        noises = model.draw_noise(2, ROWS, generator, margin=margin)
        first, second = (model.step(state, state[:, :1] * 0, each, 0).next_state for each in noises)
        return (first - second).std()

    assert spread(margin) > 1.2 * spread(0)
