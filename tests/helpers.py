"""Small runs, batches and models with known answers."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import mbrl
from mbrl.config import resolve
from mbrl.control.assembly import assemble
from mbrl.control.team import Team
from mbrl.data import Batch, RealBuffer
from mbrl.dynamics import CyberEnv, Dynamics, EnsembleModel, Step
from mbrl.learners import find_learner
from mbrl.tasks import Spaces
from mbrl.tasks.forms import read_form, vector_form


def box(size, low=(-1,), high=(1,), **more):
    return Spaces(
        vector_form(size), read_form(gym.spaces.Box(np.float32(low), np.float32(high))), **more
    )


def discrete(size, options):
    return Spaces(vector_form(size), read_form(gym.spaces.Discrete(options)))


needs_control_suite = pytest.mark.skipif(
    sys.version_info >= (3, 13), reason="dm_control does not install on this Python"
)
ROOT = Path(__file__).parents[1]
POINT = "tests.toy_tasks:Point-v0"
LINE = box(1)
TINY = {
    "steps": 100,
    "real.steps": 20,
    "real.warmup": 30,
    "agent.hidden": [8],
    "learner.epochs": 2,
    "model.hidden": [8],
    "model.updates": 3,
    "model.first_updates": 5,
    "model.batch": 16,
    "model.averaging": 2,
    "cyber.batch": 40,
    "cyber.horizon": 4,
    "vg.rollouts": 8,
    "vg.horizon": 2,
    "offpolicy.updates_per_step": 0.1,
    "offpolicy.minibatch": 8,
    "schedule.real_share": 0.2,
    "schedule.real_share_levels": [0.2, 1],
    "plan.horizon": 3,
    "plan.candidates": 8,
    "plan.elites": 3,
    "eval.every": 50,
    "eval.episodes": 1,
    "checkpoint.every": 40,
}


def train_tiny(task=POINT, method="dyna", out="run", settings=None, **arguments):
    settings = TINY | (settings or {})
    return mbrl.train(task, method, out=out, settings=settings, quiet=True, **arguments)


class Rounds:
    """Controllers with tiny settings, whose plans the test gives in a schedule's place."""

    leader = 0

    def __init__(self, settings=None, heads=1):
        self.heads = assemble(resolve(TINY | {"task.id": POINT} | (settings or {})), heads=heads)
        self.head, self.world = self.heads[0], self.heads[0].world

    def round(self, *plans):
        self.plans = list(plans)
        return (Team(self.heads) if len(plans) > 1 else self.head).round(self)

    def replan(self, outcome):
        self.outcome = outcome
        return self.plans


def flags(settings):
    return [f"--{key}={value}" for key, value in settings.items()]


def python(*words, **options):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def timeless(run, *also):
    """The log without what may differ between two runs of one seed."""
    left_out = ("time/", *also)
    return [{k: v for k, v in row.items() if not k.startswith(left_out)} for row in run.metrics]


def weights(run):
    return torch.load(run.policy_file, weights_only=True)["policy"]["weights"]


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def assert_same_run(first, second, *left_out):
    assert timeless(first, *left_out) == timeless(second, *left_out)
    assert_identical(weights(first), weights(second))


def flat(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


def make_batch(rows=None, **columns):
    """One trajectory on `LINE`, with zeros for what is not given."""
    columns = {name: torch.as_tensor(value) for name, value in columns.items()}
    rows = rows or len(next(iter(columns.values())))
    vectors = ("observation", "action", "task_action", "next_observation")
    blank = {name: torch.zeros(rows, 1) for name in vectors} | {
        "log_prob": torch.zeros(rows),
        "reward": torch.zeros(rows),
        "terminated": torch.zeros(rows, dtype=torch.bool),
        "truncated": torch.arange(rows) == rows - 1,
        "on_policy": torch.ones(rows, dtype=torch.bool),
        "memory": torch.zeros(rows, 0),
    }
    return Batch(**{name: columns.get(name, like).to(like.dtype) for name, like in blank.items()})


def holding(batch):
    buffer = RealBuffer(batch.rows)
    buffer.add(batch)
    return buffer


def make_learner(method, settings=None, spaces=LINE):
    config = resolve({"method": method, "agent.hidden": [16]} | (settings or {}))
    return find_learner(config.learner.kind)(spaces, config, torch.Generator().manual_seed(0))


@torch.no_grad()
def bandit_batch(learner, rows=256, reward=lambda action: -((action[:, 0] - 0.5) ** 2)):
    """One-step episodes sampled from the learner's policy; by default 0.5 is the best action."""
    size, generator = learner.agent.policy.spaces.observation_size, learner.generator
    state = torch.randn(rows, size, generator=generator)
    decision = learner.agent.policy.decide(state, None, generator)
    return make_batch(
        observation=state,
        next_observation=state,
        reward=reward(decision.task_action),
        terminated=torch.ones(rows),
        truncated=torch.zeros(rows),
        **decision._asdict(),
    )


@torch.no_grad()
def set_output(net, values):
    """Makes a network's output a constant."""
    weight, bias = net.layers[-1]
    weight.zero_()
    bias.copy_(torch.as_tensor(values).expand_as(bias))


def fitted_model(batch, settings=None, learn_termination=False):
    small = {"model.hidden": [32, 32], "model.first_updates": 400, "model.batch": 64}
    small |= {"method": "dyna-ppo", "model.learning_rate": 0.01}
    spaces = box(batch.observation.shape[1], known_termination=not learn_termination)
    config, generator = resolve(small | (settings or {})), torch.Generator().manual_seed(0)
    model = EnsembleModel(spaces, config, generator)
    model.fit(batch, holding(batch))
    return model


class ExactModel(Dynamics):
    """s′ = s + a, with the reward −s² − a² by default."""

    def __init__(self, reward=lambda state, action: -(state**2 + action**2).sum(-1), spaces=LINE):
        super().__init__(spaces, resolve(), torch.Generator())
        self.reward = reward

    def fit(self, fresh, replay):
        return {}

    def step(self, state, action, generator, member=None):
        reward = self.reward(state, action)
        return Step(
            state + action[:, : state.shape[1]], reward, torch.zeros_like(reward, dtype=torch.bool)
        )


def exact_env(termination=None, **model):
    return CyberEnv(ExactModel(**model), termination=termination)
