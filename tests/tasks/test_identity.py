"""Users' tasks, folders and values that once gave a plausible wrong number."""

import random
import sys
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mbrl
from mbrl.cli import main
from mbrl.config.values import parse_literal
from tests.helpers import POINT, TINY, assert_same_run, flags, train_tiny
from tests.toy_tasks import Clock, Point


def ppo(task, out="run", settings=None, **arguments):
    return train_tiny(task, "ppo", out, {"eval.max_steps": 15} | (settings or {}), **arguments)


def stop_at_50(training, row):
    return row["real_steps"] == 50


def pendulum(*_, **args):
    return gym.make("Pendulum-v1", max_episode_steps=12, **args)


def heavy_pendulum():
    env = pendulum()
    env.unwrapped.m = 2
    return env


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (lambda: pendulum(), lambda: gym.make("Hopper-v5"), "id is Pendulum-v1 there"),
        (lambda: pendulum(), lambda: pendulum(g=3), "its args"),
        (lambda: pendulum(), lambda: wrappers.ClipReward(pendulum(), -99, 0), "ClipReward"),
        (lambda: pendulum(), lambda: heavy_pendulum(), "other observations or rewards"),
        (lambda: Point(), lambda: Point(reward_scale=2), "other observations or rewards"),
        (partial(pendulum, 1), partial(pendulum, 2), "argument 1"),
    ],
)
def test_two_tasks_of_one_name_share_no_folder_and_no_curve(first, second, message):
    ppo(first, "runs/a", steps=30)
    with pytest.raises(mbrl.InputError, match=message):
        ppo(second, "runs/a", steps=30)
    with pytest.raises(mbrl.InputError, match=message):
        mbrl.resume("runs/a", 60, task=second)
    ppo(second, "runs/b", steps=30, seed=1)
    ppo(first, "runs/c", steps=30, seed=2)
    seeds = mbrl.analysis.load_curves("runs").groupby("task")["seed"].unique()
    assert sorted(map(list, seeds)) == [[0, 2], [1]]


@pytest.mark.parametrize("role", ["reward", "termination"])
def test_two_functions_of_one_name_are_told_apart(role):
    first, second = ({role: lambda s, a, n, limit=limit: n[:, 0] > limit} for limit in (1, 2))
    train_tiny(out="runs/a", steps=30, **first)
    with pytest.raises(mbrl.InputError, match=f"{role} function gives other values"):
        train_tiny(out="runs/a", steps=30, **second)
    train_tiny(out="runs/b", steps=30, seed=1, **second)
    assert mbrl.analysis.load_curves("runs")["method"].nunique() == 2


class Outer(gym.Env):
    def __init__(self, make=pendulum):
        self.inner = make()
        self.observation_space = self.inner.observation_space
        self.action_space = self.inner.action_space

    def reset(self, *, seed=None, options=None):
        return self.inner.reset(seed=seed)

    def step(self, action):
        return self.inner.step(action)


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeReward, wrappers.NormalizeObservation])
def test_a_normaliser_is_refused_at_any_depth(wrapper):
    with pytest.raises(mbrl.InputError, match=f"Under {wrapper.__name__}"):
        ppo(lambda: wrappers.TimeLimit(Outer(lambda: wrapper(pendulum())), 9), steps=30)


class ResetsAtOnce(gym.Wrapper):
    def step(self, action):
        seen, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            info, seen = {"final_obs": seen}, self.env.reset()[0]
        return seen, reward, terminated, truncated, info


class Varied(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        found = self.env.reset(seed=seed)
        self.unwrapped.model.body_mass[1] = self.np_random.uniform(5, 15)
        return found


class Global(Point):
    def reset(self, *, seed=None, options=None):
        self.position = np.random.uniform(-1, 1) * random.random() * torch.rand(()).item()
        return np.array([self.position, 1.0]), {}


@pytest.mark.parametrize(
    "task",
    [Outer, lambda: wrappers.TimeLimit(Global(), 7), lambda: Varied(gym.make("Hopper-v5"))],
    ids=["inner", "global random", "varied model"],
)
def test_one_seed_gives_one_result_also_across_a_resume(task, caplog):
    straight = ppo(task, "straight", {"eval.every": 1000})
    ppo(task, callbacks=[stop_at_50])
    assert_same_run(mbrl.resume("run", task=task, quiet=True), straight, "eval")
    assert "resum" not in caplog.text


def test_a_task_that_does_not_repeat_says_so_and_an_ordinary_one_says_nothing(caplog):
    class Unseeded(Point):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=None)

    for task in ("Hopper-v5", POINT, Clock):
        mbrl.train(task, "ppo", 10, settings={"eval.episodes": 1}, quiet=True)
    assert not caplog.messages
    ppo(Unseeded, steps=30)
    assert "does not repeat" in caplog.text


class NoSeed(Clock):
    def reset(self):
        return super().reset()[0]


class NoInfo(Point):
    def reset(self, *, seed=None, options=None):
        return super().reset()[0]


class FourValues(Clock):
    def step(self, action):
        return (*super().step(action)[:3], {})


SHARED = Clock()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (NoSeed, "old Gym API: its reset takes no seed"),
        (NoInfo, "old Gym API: its reset returns no info"),
        (lambda: wrappers.TimeLimit(FourValues(), 5), "old Gym API: its step returns four"),
        (lambda: SHARED, "needs two copies"),
        (lambda: wrappers.TimeLimit(Outer(lambda: SHARED), 5), "needs two copies"),
    ],
)
def test_a_broken_protocol_is_named_and_leaves_no_folder(task, message):
    with pytest.raises(mbrl.InputError, match=message) as caught:
        ppo(task)
    assert "resume" not in str(caught.value) and not Path("run").exists()


def test_an_id_that_a_script_registered_comes_with_advice(capsys):
    gym.register("Scripted-v0", Clock)
    ppo("Scripted-v0", steps=30)
    del gym.registry["Scripted-v0"]
    assert main(["eval", "run"]) == 2
    assert "mbrl.evaluate" in (error := capsys.readouterr().err) and "module:Id" in error


STACKABLE = [
    ResetsAtOnce,
    wrappers.Autoreset,
    wrappers.ClipAction,
    wrappers.FlattenObservation,
    wrappers.NormalizeObservation,
    wrappers.NormalizeReward,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeAwareObservation,
    partial(wrappers.ClipReward, max_reward=-1.0),
    partial(wrappers.DelayObservation, delay=2),
    partial(wrappers.DtypeObservation, dtype=np.float64),
    partial(wrappers.FrameStackObservation, stack_size=2),
    partial(wrappers.MaxAndSkipObservation, skip=2),
    partial(wrappers.RescaleAction, min_action=np.float32(0), max_action=np.float32(1)),
    partial(wrappers.StickyAction, repeat_action_probability=0.5),
    partial(wrappers.TimeLimit, max_episode_steps=7),
    partial(wrappers.TransformReward, func=lambda reward: 2 * reward),
]


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(STACKABLE), min_size=1, max_size=3, unique_by=id))
def test_a_stack_of_wrappers_is_refused_or_warned_about_or_right(caplog, stack):
    def make(stack=stack):
        env = pendulum()
        for wrap in stack:
            env = wrap(env)
        return env

    caplog.clear()
    folder, small = Path(tempfile.mkdtemp(dir=".")), {"steps": 70, "learner.epochs": 1}
    try:
        straight = ppo(make, folder / "straight", small)
    except mbrl.InputError:
        return
    ppo(make, folder / "run", small, callbacks=[stop_at_50])
    resumed = mbrl.resume(folder / "run", task=make, quiet=True)
    if any(word in caplog.text for word in ("Under Normalize", "not repeat", "snapshotted")):
        return
    assert_same_run(resumed, straight)
    # The same actions give the same first episode where nothing resets by itself.
    plain = make([wrap for wrap in stack if wrap not in (ResetsAtOnce, wrappers.Autoreset)])
    data = mbrl.load_transitions(straight)
    plain.reset(seed=mbrl.data.seeds.derive_seed(mbrl.data.seeds.derive_seed(0, "head 0"), "task"))
    for row in np.flatnonzero(data["episode"] == 0):
        seen, reward, _, truncated, _ = plain.step(data["action"][row])
        assert data["next_observation"][row] == pytest.approx(np.ravel(seen), abs=1e-5)
        assert (data["reward"][row], data["truncated"][row]) == (pytest.approx(reward), truncated)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("FALSE", False),
        ("tRuE", True),
        ("None", None),
        ("(-inf, inf)", (-np.inf, np.inf)),
        ("[1, NONE, 'a']", [1, None, "a"]),
        ("0.8,2", (0.8, 2)),
        ("-Inf", -np.inf),
        ("1e-3", 0.001),
        (".5", 0.5),
        ("{a = TRUE}", {"a": True}),
        ("{'a': false}", {"a": False}),
        ("'None'", "None"),
        *(
            (text, text)
            for text in ("rgb_array", "my file.xml", "2026-01-02", "1j", "", "print(1)")
        ),
    ],
)
def test_values_mean_what_they_look_like(typed, meant):
    assert repr(parse_literal(typed)) == repr(meant)


def test_such_values_survive_the_folder():
    args = {"terminate_when_unhealthy": "FALSE", "healthy_z_range": "(-inf, inf)"}
    args |= {"render_mode": "None", "max_episode_steps": 40}
    words = flags(TINY | {f"task.args.{name}": value for name, value in args.items()})
    for _ in range(2):
        assert main(["train", "Hopper-v5", *words, "--out=run", "--method=ppo"]) == 0
    run = mbrl.resume("run", 120, quiet=True)
    assert [run.config.task.args[name] for name in args] == [False, (-np.inf, np.inf), None, 40]
    assert run.metrics[-1]["eval/episode_length"] == 40


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("discount = 0.99", "discount = 0.5"), "discount is 0.5, but"),
        (lambda text: text.replace("steps = 100\n", "steps = 200\n"), "steps is 200, but"),
        (lambda text: text.replace("    8,", "    9,", 1), r"agent.hidden is \[9\]"),
        (lambda text: "", "it is empty"),
    ],
)
def test_an_edited_config_is_named_with_its_difference(edit, message):
    run = ppo(POINT)
    run.config_file.write_text(edit(run.config_file.read_text()))
    for use in (partial(mbrl.resume, steps=200), mbrl.analysis.load_curves):
        with pytest.raises(mbrl.InputError, match=f"config.toml has been edited: {message}"):
            use(run)


@pytest.mark.parametrize("total", [120, 500])
def test_a_mistyped_total_is_taken_back_to_any_that_was_not_passed(total):
    def interrupt(training, row):
        if row["real_steps"] > 120:
            raise KeyboardInterrupt

    run = ppo(POINT, settings={"checkpoint.every": 1})
    with pytest.raises(KeyboardInterrupt):
        mbrl.resume(run, "500m", callbacks=[interrupt], quiet=True)
    with pytest.raises(mbrl.InputError, match="has taken 120 steps"):
        mbrl.resume(run, 110)
    assert mbrl.resume(run, total, quiet=True).is_complete
    assert run.metrics[-1]["real_steps"] == total and "eval/return" in run.metrics[-1]


def test_a_notebooks_state_is_no_obstacle_and_is_put_back():
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist()
        return *generators, mujoco.get_mju_user_warning(), [*sys.path], torch.get_default_dtype()

    ordinary = train_tiny(method="dyna-mpc", out="ordinary", steps=50)
    torch.set_default_dtype(torch.float64)
    try:
        before = state()
        with torch.inference_mode():
            run = train_tiny(method="dyna-mpc", steps=50)
            assert mbrl.load_policy(run)([0.5, 1]) == mbrl.load_policy(ordinary)([0.5, 1])
        assert state() == before
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same_run(run, ordinary)


def test_diagnose_judges_the_given_reward_and_the_termination(capsys):
    ppo_settings = {"task.reward": "tests.agents.test_planner:closeness"}
    train_tiny(settings=ppo_settings)
    train_tiny("Hopper-v5", out="hopper", settings={"task.termination": "learned"})
    train_tiny(out="object", reward=lambda state, action, following: action[:, 0])
    assert [main(["diagnose", name]) for name in ("run", "hopper", "object")] == [0, 0, 0]
    printed = capsys.readouterr().out
    assert "The given reward is off by 0.000" in printed and "0 of 0 terminations" in printed
    assert printed.count("0 of 0 terminations") == 2
