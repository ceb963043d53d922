import pytest
import torch

from mbrl.data import Batch, Buffer
from mbrl.dynamics import CyberEnv
from mbrl.dynamics.cyber import changes
from mbrl.dynamics.fitting import Fitter
from tests.helpers import fitted_model, holding, make_batch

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
    return fitted_model(transitions(), learn_termination=True)


@pytest.mark.parametrize(
    "settings", [{}, {"model.probabilistic": False}, {"model.target": "next", "model.elites": 2}]
)
def test_outputs_of_scale_a_thousandth_and_a_thousand_are_learned_alike(settings, generator):
    ensemble, new = fitted_model(transitions(), settings), transitions(seed=1)
    step = ensemble.step(new.observation, new.task_action, generator)
    errors = ((step.next_state - new.next_observation) / SCALES).abs().median(0).values
    assert errors.max() < 0.03
    assert errors.max() < 2 * errors.min()
    assert (step.reward - new.reward).abs().median() < 1.5


def test_without_the_output_scaler_the_small_output_is_lost(generator):
    ensemble = fitted_model(transitions(), {"model.scale_outputs": False})
    new = transitions(seed=1)
    step = ensemble.step(new.observation, new.task_action, generator)
    assert ((step.next_state - new.next_observation) / SCALES).abs().median(0).values[0] > 0.3


def test_noise_is_learned_and_can_be_scaled(generator):
    model = fitted_model(transitions(noise=0.3))
    for scale in (1, 2):
        [noise] = model.draw_noise(1, 2000, generator, scale)
        samples = model.step(torch.zeros(2000, 2), torch.zeros(2000, 1), noise).next_state
        assert (samples / SCALES).std(0).tolist() == pytest.approx([0.3 * scale] * 2, rel=0.2)


def test_a_state_may_pass_those_seen_but_no_reward_the_best_one(generator):
    data = transitions()
    ensemble = fitted_model(data, {"model.first_updates": 100})
    far = ensemble.step(data.observation * 10, data.task_action, generator)
    assert far.reward.max() == data.reward[~data.terminated].max()
    assert far.next_state[:, 0].max() > 1.5 * data.next_observation[:, 0].max()


@pytest.mark.parametrize(("copies", "decay"), [(1, 8), (5, 8), (20, 8 * 5017.6 / 20_000)])
def test_weight_decay_falls_past_five_thousand_rows(copies, decay, generator):
    data = transitions()
    ensemble = fitted_model(data, {"model.hidden": [112]}).ensemble
    ensemble.settings = ensemble.settings.model_copy(update={"weight_decay": 8, "first_updates": 1})
    weight = ensemble.net.weight0
    before = weight.detach().clone()
    Fitter(ensemble, generator).fit(
        holding(Batch.join([data] * copies)),
        lambda *_: 0 * sum(w.sum() for w in ensemble.net.parameters()),
    )
    torch.testing.assert_close(weight, before * (1 - 0.01 * decay))


def test_weight_decay_keeps_the_share_of_the_reward_that_is_luck(generator):
    data, settings = transitions(20_000), {"model.weight_decay": 0.1, "model.batch": 256}
    luck = 50 * torch.randn(data.rows, generator=generator)  # half the variance
    data = data._replace(reward=data.reward + luck, terminated=data.terminated & False)
    fitter = Fitter(fitted_model(data, settings).ensemble, generator)
    assert fitter.fit(holding(data))["weight_decay"] == pytest.approx(0.05, rel=0.15)


def test_termination_is_learned(ensemble):
    new = transitions(seed=1)
    predicted = ensemble.mean(new.observation, new.task_action).terminated
    assert (predicted == new.terminated).float().mean() > 0.97


@pytest.mark.parametrize("rows", [1, 7, 101])
def test_every_row_keeps_its_own_prediction_with_five_members(ensemble, rows, generator):
    new = transitions(rows, seed=2)
    step = ensemble.step(new.observation, new.task_action, generator)
    assert step.reward.shape == step.terminated.shape == (rows,)
    assert ((step.next_state - new.next_observation) / SCALES).abs().max() < 0.2


def test_even_a_single_row_meets_every_member(generator):
    ensemble = fitted_model(transitions(), {"model.probabilistic": False, "model.first_updates": 1})
    steps = (ensemble.step(torch.zeros(1, 2), torch.zeros(1, 1), generator) for _ in range(60))
    assert len({step.reward.item() for step in steps}) == 5


def test_members_disagree_away_from_the_data(ensemble):
    env, new = CyberEnv(ensemble), transitions(seed=1)
    env.observe(new)
    near, far = (env.disagreement(new.observation * k, new.task_action * k) for k in (1, 10))
    assert near.mean() < 0.05 < far.mean() / 5
    nets = ensemble.ensemble
    centres = nets.predict(nets.inputs(new.observation, new.task_action)).mean
    deviation = nets.output_scaler.unscale(centres).std(0, correction=0)
    deviation = deviation / changes(new).std(0, correction=0)
    torch.testing.assert_close(near, deviation.square().mean(1).sqrt(), rtol=0.01, atol=1e-4)


def test_held_out_rows_are_never_trained_on_as_the_buffer_wraps(ensemble):
    fitter, buffer, trained, held_out = ensemble.fitter, Buffer(110), set(), set()
    for start in range(0, 500, 70):
        buffer.add(make_batch(reward=torch.arange(start, start + 70)))
        trained |= set(buffer.data.reward[fitter.training_slots(buffer)].flatten().tolist())
        held_out |= set(buffer.data.reward[fitter.validation_slots(buffer)].tolist())
    assert len(held_out) > 10
    assert not trained & held_out


@pytest.mark.parametrize("period", [2, 5, 20])
@pytest.mark.parametrize("length", [20, 100, 1000])
def test_every_step_of_an_episode_is_learned_whatever_its_length(period, length):
    few = {"model.holdout_every": period, "model.first_updates": 1}
    fitter = fitted_model(transitions(), few).fitter
    held_out = fitter.is_held_out(torch.arange(200 * length)).view(200, length).float()
    assert held_out.mean() == pytest.approx(1 / period)
    assert held_out.mean(0).max() < 1 / period + 0.15


def test_a_small_risk_is_sampled_at_its_chance(generator):
    data = transitions(4000)
    risk = 0.05 * (data.task_action[:, 0] + 1)
    data = data._replace(terminated=torch.rand(4000, generator=generator) < risk)
    model = fitted_model(data, {"method": "dyna"}, learn_termination=True)
    step = model.step(data.observation, torch.full((4000, 1), 0.6), generator)
    assert step.chance.mean().item() == pytest.approx(0.08, abs=0.02)
    assert step.terminated.float().mean().item() == pytest.approx(
        step.chance.mean().item(), abs=0.015
    )


@pytest.mark.parametrize("prize", [10, -10])
def test_a_rare_reward_keeps_its_mean(prize, generator):
    data = transitions(4000)
    data = data._replace(reward=prize * (torch.rand(4000, generator=generator) < 0.02).float())
    step = fitted_model(data, {"method": "dyna"}).step(
        data.observation, data.task_action, generator
    )
    assert step.reward.mean().item() == pytest.approx(data.reward.mean().item(), rel=0.3)


@pytest.mark.parametrize("has_rule", [False, True])
def test_a_payout_at_the_end_is_learned_apart_from_the_small_rewards(has_rule, generator):
    data = transitions(2000)
    ends, small = data.observation[:, 1] > 2 * SCALES[1], data.task_action[:, 0]
    data = data._replace(terminated=ends, reward=small + 500 * ends)
    model = fitted_model(data, learn_termination=not has_rule)
    env = CyberEnv(model, termination=(lambda *transition: ends) if has_rule else None)
    step = env.step(data.observation, data.task_action, generator)
    assert (step.reward - small)[~step.terminated].abs().mean() < 0.05
    assert step.reward[step.terminated].mean() == pytest.approx(500, abs=2)


def test_a_bad_member_is_no_elite(generator):
    data = transitions()
    ensemble = fitted_model(data, {"model.elites": 4, "model.first_updates": 1}).ensemble
    ensemble.net.layers[-1][1].data[0] += 30
    Fitter(ensemble, generator).fit(holding(data))
    assert (
        ensemble.predict(ensemble.inputs(data.observation, data.task_action)).mean.abs().max() < 10
    )
