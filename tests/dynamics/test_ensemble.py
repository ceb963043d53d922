import pytest
import torch

from mbrl.data import Buffer
from mbrl.dynamics import Fitter
from tests.helpers import fitted_ensemble, holding, make_batch

SCALES = torch.tensor([1e-3, 1e3])


def transitions(rows=1000, seed=0, noise=0.0):
    generator = torch.Generator().manual_seed(seed)
    state = torch.randn(rows, 2, generator=generator)
    action = torch.rand(rows, 1, generator=generator) * 2 - 1
    change = action + noise * torch.randn(rows, 1, generator=generator)
    return make_batch(
        observation=state * SCALES,
        task_action=action,
        next_observation=(state + change) * SCALES,
        reward=state[:, 0] * 50,
        terminated=state[:, 1] > 0.5,
    )


@pytest.fixture(scope="module")
def ensemble():
    return fitted_ensemble(transitions(), learn_termination=True)


@pytest.mark.parametrize(
    "settings", [{}, {"model.probabilistic": False}, {"model.target": "next", "model.elites": 2}]
)
def test_outputs_of_scale_a_thousandth_and_a_thousand_are_learned_alike(settings, generator):
    ensemble, new = fitted_ensemble(transitions(), settings), transitions(seed=1)
    step = ensemble.step(new.observation, new.task_action, generator)
    errors = ((step.next_state - new.next_observation) / SCALES).abs().median(0).values
    assert errors.max() < 0.03
    assert errors.max() < 2 * errors.min()
    assert (step.reward - new.reward).abs().median() < 1.5


def test_without_the_output_scaler_the_small_output_is_lost(generator):
    ensemble = fitted_ensemble(transitions(), {"model.scale_outputs": False})
    new = transitions(seed=1)
    step = ensemble.step(new.observation, new.task_action, generator)
    assert ((step.next_state - new.next_observation) / SCALES).abs().median(0).values[0] > 0.3


def test_noise_is_learned(generator):
    ensemble = fitted_ensemble(transitions(noise=0.3))
    samples = ensemble.step(torch.zeros(2000, 2), torch.zeros(2000, 1), generator).next_state
    assert (samples / SCALES).std(0).tolist() == pytest.approx([0.3, 0.3], rel=0.2)


def test_termination_is_learned(ensemble, generator):
    new = transitions(seed=1)
    predicted = ensemble.step(new.observation, new.task_action, generator).terminated
    assert (predicted == new.terminated).float().mean() > 0.97


@pytest.mark.parametrize("rows", [1, 7, 101])
def test_every_row_keeps_its_own_prediction_with_five_members(ensemble, rows, generator):
    new = transitions(rows, seed=2)
    step = ensemble.step(new.observation, new.task_action, generator)
    assert step.reward.shape == step.terminated.shape == (rows,)
    assert ((step.next_state - new.next_observation) / SCALES).abs().max() < 0.2


def test_even_a_single_row_meets_every_member(generator):
    ensemble = fitted_ensemble(
        transitions(), {"model.probabilistic": False, "model.first_updates": 1}
    )
    steps = (ensemble.step(torch.zeros(1, 2), torch.zeros(1, 1), generator) for _ in range(60))
    assert len({step.reward.item() for step in steps}) == 5


def test_members_disagree_away_from_the_data(ensemble):
    new = transitions(seed=1)
    near, far = (ensemble.disagreement(new.observation * k, new.task_action * k) for k in (1, 10))
    assert far.mean() > 5 * near.mean()


def test_held_out_rows_are_never_trained_on_as_the_buffer_wraps(ensemble, generator):
    fitter, buffer, trained, held_out = Fitter(ensemble, 30, generator), Buffer(110), set(), set()
    for start in range(0, 500, 70):
        buffer.add(make_batch(reward=torch.arange(start, start + 70)))
        trained |= set(buffer.data.reward[fitter.training_slots(buffer)].flatten().tolist())
        held_out |= set(buffer.data.reward[fitter.validation_slots(buffer)].tolist())
    assert len(held_out) > 10
    assert not trained & held_out


def test_a_bad_member_is_no_elite(generator):
    data = transitions()
    ensemble = fitted_ensemble(data, {"model.elites": 4, "model.first_updates": 1})
    ensemble.net.layers[-1][1].data[0] += 30
    Fitter(ensemble, 100, generator).fit(holding(data))
    assert ensemble.predict(data.observation, data.task_action).mean.abs().max() < 10
