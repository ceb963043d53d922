"""A model whose state is not the observation."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import mbrl
from examples.my_world_model import Recurrent, pendulum
from mbrl.cli import main
from mbrl.config import resolve
from mbrl.config.parts import LEARNERS
from mbrl.data import RealBuffer
from mbrl.dynamics import Dynamics, Step
from mbrl.dynamics.states import with_states
from tests.helpers import LINE, assert_same_run, make_batch, train_tiny
from tests.toy_tasks import Clock

OWN = {"model.kind": "examples.my_world_model:Recurrent", "task.time_feature": False}


def short():
    return gym.wrappers.TimeLimit(pendulum(), 25)


class Summing(Dynamics):
    """Its state is the episode's sum of observations, and its number of actions."""

    state_size = 2

    def observe(self, state, action, observation):
        first = torch.cat([observation, 0 * observation], -1)
        return first if state is None else state + first + torch.tensor([0.0, 1])

    def fit(self, fresh, replay):
        return {}

    def step(self, state, action, generator, member=None):
        return Step(state + 0 * action, action[:, 0], torch.zeros(len(state), dtype=torch.bool))


def interleaved():
    """Episodes of 1 to 4 and 10 to 30, from two copies of a task; then one of 7 alone."""
    buffer = RealBuffer(99)
    for stream, seen, continues, goes_on in (
        (0, [1, 2], False, True),
        (1, [10, 20, 30], False, False),
        (0, [3, 4], True, False),
        (1, [7], False, True),
    ):
        seen = torch.tensor(seen)[:, None]
        buffer.add(
            make_batch(observation=seen, next_observation=seen + 1), stream, continues, goes_on
        )
    return buffer


def test_sequences_stay_within_an_episode_across_rounds(generator):
    drawn = interleaved().sequences(50, 3, generator).observation
    assert drawn.shape == (3, 50, 1)
    assert drawn[..., 0].T.unique(dim=0).tolist() == [[1, 2, 3], [2, 3, 4], [10, 20, 30]]
    with pytest.raises(mbrl.RunError, match="the longest episode has 4"):
        interleaved().sequences(1, 5, generator)


@pytest.mark.parametrize(("burn_in", "last"), [(32, [10, 3]), (1, [7, 1])])
def test_a_stored_rows_state_comes_from_its_own_past(burn_in, last, generator):
    model = Summing(LINE, resolve(), generator)
    model.burn_in = burn_in
    rows = with_states(model, interleaved(), torch.tensor([3, 6, 7]))
    assert rows.observation.tolist() == [[30, 1], last, [7, 0]]
    assert rows.next_observation[0].tolist() == [51, 2]


def test_the_acting_policy_sees_the_state_that_the_learner_is_given():
    def check(training, row):
        real = training.world.fresh_states()
        assert (real.observation[:, 1] == training.fresh.observation[:, 0]).all()
        found = training.agent.policy.distribution(real.observation).log_prob(real.action)
        torch.testing.assert_close(found, real.log_prob)
        checked.append(real.rows)

    checked = []
    frozen = {"learner.learning_rate": 0, "agent.scaler_rate": 0, "agent.min_std": 0}
    callbacks = [lambda *given: given[1]["real_steps"] > 30 and check(*given)]
    train_tiny(
        Clock, "dyna-ppo", settings=frozen | {"real.steps": 7}, model=Summing, callbacks=callbacks
    )
    assert len(checked) == 10


@pytest.mark.parametrize(
    "method", ["dyna", "dyna-mpc", "pets", *(f"dyna-{name}" for name in LEARNERS)]
)
def test_every_method_trains_resumes_exactly_and_loads(method):
    task = f"{__name__}:short"
    straight = train_tiny(task, method, "straight", OWN, steps=70)
    train_tiny(task, method, settings=OWN, steps=50)
    run = mbrl.resume("run", 70, quiet=True)
    assert_same_run(run, straight, "eval")
    assert mbrl.evaluate(run) == [run.final_return]


def test_the_loaded_policy_keeps_its_state_and_the_model_is_diagnosed():
    run = train_tiny(f"{__name__}:short", settings=OWN)
    with pytest.raises(mbrl.InputError, match="pass that class as model="):
        mbrl.load_policy(run)
    policy = mbrl.load_policy(run.policy_file, model=Recurrent)
    first, _, again = (policy(seen) for seen in ([1, 0], [0.8, 0.6], [1, 0]))
    policy.reset()
    assert policy([1, 0]) == first != again
    env = mbrl.load_model(run, Recurrent).as_env()
    env.reset(seed=0)
    assert np.linalg.norm(env.step([0.0])[0]) == pytest.approx(1)
    assert main(["diagnose", "run"]) == 0


def test_without_decode_what_needs_observations_is_refused():
    with pytest.raises(mbrl.InputError, match="no decode"):
        train_tiny(Clock, model=Summing, reward=lambda state, action, following: action[:, 0])
    with pytest.raises(mbrl.InputError, match="no decode"):
        mbrl.load_model(train_tiny(Clock, model=Summing), Summing).predict([0], [0])


def test_stretches_run_on_over_episodes_and_mark_each_start(generator):
    buffer = interleaved()
    slots, is_first = buffer.stretches(40, 5, generator)
    seen = buffer.data.observation[slots, 0]
    successor = {1: 2, 2: 3, 3: 4, 4: 10, 10: 20, 20: 30, 30: 7, 7: 1}
    assert [*map(successor.get, seen[:-1].flatten().tolist())] == seen[1:].flatten().tolist()
    assert is_first[0].all() and torch.equal(
        is_first[1:], torch.isin(seen[1:], torch.tensor([1, 10, 7]))
    )


def test_neighbouring_rows_share_their_past_and_keep_their_order(generator):
    model, slots = Summing(LINE, resolve(), generator), torch.tensor([6, 2, 0, 5, 1, 6, 4, 7, 3])
    sums = with_states(model, interleaved(), slots).observation[:, 0]
    assert sums.tolist() == [10, 10, 1, 6, 3, 10, 60, 7, 30]
