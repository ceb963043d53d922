"""Models, policies, learners, schedules and callbacks as users write them."""

import threading
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import mbrl
from examples.compare_models import Shallow
from examples.my_callback import watch
from examples.my_model import Linear
from examples.my_policy import Residual
from mbrl.agents import DeterministicPolicy, Policy
from mbrl.agents.actors import make_actor
from mbrl.cli import main
from mbrl.config import resolve
from mbrl.control import Plan, Schedule
from mbrl.dynamics import Dynamics, Step
from mbrl.learners import PPO, SAC, TD3
from tests.helpers import LINE, assert_same_run, train_tiny


class LateNetwork(Dynamics):
    """Builds its network and optimiser on first use, from torch's global generator."""

    def fit(self, fresh, replay):
        if not hasattr(self, "net"):
            self.net = nn.Linear(3, 3)
            self.optimizer = torch.optim.Adam(self.parameters(), 0.01)
        rows = replay.sample(8, self.generator)
        predicted = self.step(rows.observation, rows.task_action, None).next_state
        loss = (predicted - rows.next_observation).square().mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"loss": loss.item()}

    def step(self, state, action, generator, member=None):
        outputs = self.net(torch.cat([state, action], -1))
        return Step(state + outputs[:, :2], outputs[:, 2], torch.zeros(len(state), dtype=bool))


class InNumpy(Dynamics):
    """The true dynamics of `Point`, without a gradient."""

    def fit(self, fresh, replay):
        return {}

    def step(self, state, action, generator, member=None):
        following = torch.from_numpy(state.numpy() + action.numpy() * np.float32([0.2, 0]))
        return Step(following, -following[:, 0].abs(), torch.zeros(len(state), dtype=bool))


class Hoarder(PPO):
    """All its state reaches its metrics."""

    def __init__(self, spaces, config, generator):
        super().__init__(spaces, config, generator)
        self.recent, self.sizes, self.by_size = deque(maxlen=3), set(), defaultdict(list)
        self.scales = [torch.ones(1, requires_grad=True) for _ in range(2)]
        self.scale_optimizer, self.extra = torch.optim.SGD(self.scales, 0.1, 0.9), None

    def update(self, batch, replay, progress):
        self.extra = self.extra or nn.Linear(2, 1)
        self.recent.append(batch)
        self.sizes.add(float(batch.reward[0]))
        self.by_size[batch.rows].append(progress)
        self.scale_optimizer.zero_grad()
        sum(scale**2 for scale in self.scales).backward()
        self.scale_optimizer.step()
        own = {"recent": self.recent[0].reward.sum(), "sizes": len(self.sizes)}
        own |= {"seen": len(self.by_size[batch.rows]), "scale": self.scales[1].item()}
        return super().update(batch, replay, progress) | own | {"extra": self.extra.bias.item()}


class Halving(Schedule):
    last = Plan()

    def plan(self, progress):
        self.last = Plan(real_share=max(0.1, self.last.real_share / 1.4))
        return [self.last]


class Shifted(Policy):
    def distribution(self, observation, memory=None):
        gaussian = super().distribution(observation, memory)
        return gaussian._replace(mean=gaussian.mean + 0.5)


class Steady(DeterministicPolicy):
    def make_network(self, inputs, outputs, generator):
        return nn.Linear(inputs, outputs)


def stop_at_70(training, row):
    return row["real_steps"] == 70


@pytest.mark.parametrize(
    ("method", "own"),
    [
        ("dyna", {"model": Linear}),
        ("dyna", {"model": LateNetwork}),
        ("dyna", {"model": Shallow}),
        ("dyna", {"model": "examples.my_loss:MultiStep"}),
        ("dyna-ppo", {"model": InNumpy}),
        ("dyna", {"policy": Residual}),
        ("dyna-sac", {"policy": Shifted}),
        ("dyna-td3", {"policy": Steady}),
        (None, {"learner": Hoarder}),
        ("dyna", {"schedule": Halving}),
    ],
    ids=str,
)
def test_a_part_of_ones_own_resumes_exactly(method, own):
    straight = train_tiny(method=method, out="straight", callbacks=[watch], **own)
    stopped = train_tiny(method=method, callbacks=[watch, stop_at_70], **own)
    assert stopped.status == "stopped"
    again = {name: part for name, part in own.items() if not isinstance(part, str)}
    resumed = mbrl.resume(stopped, quiet=True, callbacks=[watch], **again)
    assert_same_run(resumed, straight, "eval")
    assert "mine/mean_value" in resumed.metrics[-1]


def test_a_model_of_two_methods_is_measured_tracked_and_diagnosed(capsys, caplog):
    settings = {"model.kind": "examples.my_model:Linear", "schedule.kind": "adaptive"}
    row = train_tiny(settings=settings | {"model.args.ridge": 1e-6}).metrics[-1]
    assert row["model/fresh_error"] - row["model/fresh_reward_error"] / 3 < 1e-4  # it is linear
    assert row["vg/grad_norm"] > 0 and row["model/noise"] < 1e-4
    assert "model/disagreement" not in row and "Linear has no members" in caplog.text
    assert main(["diagnose", "run"]) == 0
    assert "0.000 at step 5" in capsys.readouterr().out


def test_the_linear_example_balances_a_real_pendulum():
    """One evaluation could fall into a dip, so most of six must have the full return."""
    settings = {"eval.every": 500, "eval.episodes": 2}
    run = mbrl.train("InvertedPendulum-v5", steps=3000, model=Linear, settings=settings, quiet=True)
    first, *later = (row["eval/return"] for row in run.metrics if "eval/return" in row)
    assert first < 100 and later.count(1000) > len(later) / 2


def test_without_a_gradient_tracking_is_skipped_with_a_note(caplog):
    row = train_tiny(method="dyna-ppo", model=InNumpy).metrics[-1]
    assert "vg/grad_norm" not in row and "not tracked" in caplog.text
    assert row["model/fresh_error"] < 1e-9


class Flat(InNumpy):
    def step(self, state, action, generator, member=None):
        return Step(state, state[:, :1], torch.zeros(len(state), dtype=bool))


class Recurrent(Policy):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.cell = nn.GRUCell(2, 4)

    def remember(self, observation, memory, generator):
        return self.cell(observation, memory)


class Locked(PPO):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.guards = {"mine": threading.Lock()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": InNumpy}, "InNumpy.step is not differentiable"),
        ({"model": Flat}, r"reward \[rows\] in float32"),
        ({"model": Dynamics}, "it lacks fit and step"),
        ({"model": Linear, "method": "ppo"}, "model.kind needs a model"),
        ({"model": Linear, "settings": {"cyber.max_disagreement": 1}}, "needs members"),
        ({"model": Linear, "settings": {"cyber.disagreement_bonus": 1}}, "bonus needs members"),
        ({"policy": Shifted, "method": "td3"}, "subclass of DeterministicPolicy"),
        ({"model": Linear, "settings": {"model.noise_scale": 2}}, "used as they come"),
        *(({"policy": Recurrent, "method": m}, "remember has weights") for m in ("dyna", "sac")),
        ({"learner": Locked}, "Locked.guards.mine is a lock"),
    ],
)
def test_what_cannot_work_is_refused_by_name_before_any_work(arguments, message):
    with pytest.raises(mbrl.InputError, match=message):
        train_tiny(**arguments)
    assert not Path("run").exists()


class Twin(TD3):
    pass


class Cautious(SAC):
    defaults = {"learner.learning_rate": 1e-5, "learner.args.margin": 2}  # noqa: RUF012

    @classmethod
    def check_settings(cls, config):
        if config.learner.args["margin"] < 0:
            yield "The margin must not be negative."


def test_a_subclass_inherits_defaults_and_checks_and_adds_its_own():
    for prefix in ("", "dyna-"):
        twin = resolve({"method": f"{prefix}{__name__}:Twin"}).model_dump(exclude={"method"})
        twin["learner"]["kind"] = "td3"
        assert twin == resolve({"method": f"{prefix}td3"}).model_dump(exclude={"method"})
    chosen = {"method": f"{__name__}:Cautious"}
    config = resolve(chosen)
    assert (config.learner.learning_rate, config.agent.squash) == ((1e-5,), "tanh")
    with pytest.raises(mbrl.InputError, match=r"needs agent\.squash to be tanh.*not be negative"):
        resolve(chosen | {"agent.squash": "clip", "learner.args.margin": -1})
    assert train_tiny(method=Twin).config.real.random_warmup


def test_a_policy_of_ones_own_holds_its_noise(generator):
    actor = make_actor(Shifted(LINE, resolve(), generator), np.random.default_rng(0), 0.7)
    acts = [actor(np.zeros(1, np.float32), None) for _ in range(3000)]
    noise = np.array([act.action[0] for act in acts])
    assert [act.on_policy for act in acts[1:]] == (np.diff(noise) != 0).tolist()
    assert (noise.mean(), noise.std()) == pytest.approx((0.5, 1), abs=0.1)
    assert np.corrcoef(noise[1:], noise[:-1])[0, 1] == pytest.approx(0.7, abs=0.04)


def test_loaders_import_nothing_and_ask_for_the_class():
    named = {
        "agent.policy": "examples.my_policy:Residual",
        "model.kind": "examples.my_model:Linear",
    }
    run = train_tiny(settings=named)
    for path in (run, run.policy_file):
        with pytest.raises(mbrl.InputError, match="Residual: pass that class as policy="):
            mbrl.load_policy(path)
        assert mbrl.load_policy(path, policy=Residual)([0.5, 1]).shape == (1,)
    with pytest.raises(mbrl.InputError, match="Linear: pass that class as model="):
        mbrl.load_model(run)
    following, *_ = mbrl.load_model(run, model=Linear).predict([[0.5, 1]], [[1]])
    assert following[0] == pytest.approx([0.7, 1], abs=1e-3)
    assert mbrl.evaluate(run) == [run.final_return]


def test_a_late_network_is_loaded():
    model = mbrl.load_model(train_tiny(model=LateNetwork), LateNetwork)
    assert model.dynamics.optimizer.state_dict()["state"][0]["step"] == 5


def test_a_stopped_run_is_finished_and_goes_on_only_when_asked(capsys):
    run = train_tiny(callbacks=[stop_at_70], label="mine")
    assert (run.status, run.metrics[-1]["real_steps"]) == ("stopped", 70)
    assert mbrl.evaluate(run) == [run.metrics[-1]["eval/return"]]
    assert train_tiny(label="mine").metrics[-1]["real_steps"] == 70
    [last] = mbrl.analysis.load_curves(run).tail(1).to_dict("records")
    assert (last["method"], last["status"], last["real_steps"]) == ("mine", "stopped", 70)
    assert mbrl.resume(run, quiet=True).status == "complete"


def test_a_callbacks_metric_must_be_a_number():
    with pytest.raises(mbrl.RunError, match="set mine/text to 'high'"):
        train_tiny(callbacks=[lambda training, row: row.update({"mine/text": "high"})])


def test_a_label_names_the_folder():
    assert train_tiny(out=None, label="ours v2").path.parts[-2] == "ours_v2"


def test_a_callback_with_state_of_its_own_resumes():
    class Counting:
        def __init__(self):
            self.rounds = np.zeros(1)

        def __call__(self, training, row):
            self.rounds += 1
            row["mine/rounds"] = self.rounds[0]

        def state_dict(self):
            return {"rounds": self.rounds}

        def load_state_dict(self, state):
            self.rounds = state["rounds"]

    run = train_tiny(callbacks=[Counting(), stop_at_70])
    assert mbrl.resume(run, callbacks=[Counting()], quiet=True).metrics[-1]["mine/rounds"] == 5
