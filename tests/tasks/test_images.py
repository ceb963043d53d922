"""Tasks that show images: their own, or a camera's."""

import ctypes.util
import os
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import onnxruntime
import pytest
import torch

import mbrl
from experiments.hidden import Spot
from mbrl.cli import main
from mbrl.dynamics.latent_networks import Coder
from mbrl.tasks.spaces import read_spaces
from tests.helpers import assert_same_run, needs_control_suite, python, train_tiny

SPOT = "experiments.hidden:Spot-v0"
Box = gym.spaces.Box


class WithSpeed(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        camera = Box(0, 255, (3, 20, 20), np.uint8)
        self.observation_space = gym.spaces.Dict(camera=camera, speed=Box(-1, 1, (2,)))

    def observation(self, image):
        return {"camera": image.transpose(2, 0, 1), "speed": self.unwrapped.velocity}


def spot_and_speed():
    return gym.wrappers.TimeLimit(WithSpeed(Spot(20)), 12)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((20, 30), (0, 1)), ((20, 30, 3), (0, 1)), ((3, 20, 30), (1, 2)), ((4, 20, 30, 3), (1, 2))],
)
def test_height_and_width_are_found_in_any_layout(shape, axes, generator):
    space = gym.spaces.Tuple([Box(-1, 1, (2,)), Box(0, 255, shape, np.uint8), Box(-1, 1, (1,))])
    spaces, array = (
        read_spaces(space, Box(-1, 1, (1,))),
        np.random.default_rng(0).integers(256, size=shape),
    )
    flat = torch.from_numpy(spaces.flatten(([0.1, 0.2], array, [0.3])))[None]
    [image] = spaces.images
    cut = image.cut_from(flat)
    assert np.array_equal(cut[0], np.moveaxis(array, axes, (0, 1)).reshape(20, 30, -1))
    assert torch.equal(image.flatten(cut), flat[:, 2:-1])
    coder = Coder(spaces, generator)
    decoded = coder.decode(coder.encode(flat))
    assert decoded.shape == flat.shape and torch.equal(decoded[0, [0, 1, -1]], flat[0, [0, 1, -1]])


@pytest.mark.parametrize("task", [SPOT, f"{__name__}:spot_and_speed"])
def test_every_job_on_a_run_with_images(task):
    straight = train_tiny(task, None, "straight", steps=70)
    train_tiny(task, None, steps=50)
    written = {file: file.stat().st_mtime_ns for file in Path("run/frames").iterdir()}
    run = mbrl.resume("run", 70, quiet=True)
    assert_same_run(run, straight, "eval")
    assert run.config.method == "dyna-latent" and train_tiny(task, None, steps=70).is_complete
    assert written and written == {file: file.stat().st_mtime_ns for file in written}
    assert mbrl.evaluate(run) == [run.final_return]

    assert main(["export", "run", "--out", "policy.onnx"]) == 0
    session, policy = onnxruntime.InferenceSession("policy.onnx"), mbrl.load_policy(run)
    shapes = [each.shape[1:] for each in session.get_inputs()]
    state, data = np.zeros((2, *shapes[1]), "f"), mbrl.load_transitions(run)
    for flat in data["observation"][:6].reshape(3, 2, -1):
        given = {"observation": flat.astype("f").reshape(2, *shapes[0]), "state": state}
        action, state = session.run(None, given)
        np.testing.assert_allclose(action, policy(flat), atol=1e-5)

    env = mbrl.load_model(run).as_env()
    env.reset(seed=0)
    assert env.step(np.zeros(2))[0] in env.observation_space
    assert main(["export", "run", "--out", "data.npz"]) == 0
    given = train_tiny(task, None, "given", data="data.npz", steps=20)
    assert np.array_equal(mbrl.load_transitions(given)["observation"][:70], data["observation"])


def test_the_frames_are_the_tasks_own_bytes_and_a_lost_file_is_named(capsys, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").resolve()))
    large = {"task.args.side": 32}  # which Minari would store as JPEG
    run = train_tiny(SPOT, None, settings=large, steps=50)
    frames = mbrl.load_transitions(run)["observation"]
    assert frames.dtype == np.uint8 and frames.reshape(50, -1, 3).max((0, 1)).tolist()[2] == 0
    assert main(["diagnose", "run"]) == 0 and Path("run/imagined.png").exists()
    assert main(["export", "run", "--out", "minari:spot-v0"]) == 0
    given = train_tiny(SPOT, None, "given", large, data="minari:spot-v0", steps=20)
    assert np.array_equal(mbrl.load_transitions(given)["observation"][:50], frames)
    (lost := next(run.frames_folder.iterdir())).write_bytes(b"torn")
    assert main(["resume", "run", "--steps", "70"]) == 2 and lost.name in capsys.readouterr().err
    assert mbrl.evaluate(run) == [run.final_return]


@pytest.mark.parametrize(
    ("task", "arguments", "cause"),
    [
        (SPOT, {"method": "dyna"}, "Use dyna-latent"),
        (SPOT, {"method": "sac"}, "Use dyna-latent"),
        (SPOT, {"settings": {"task.history": 2}}, "is for vectors"),
        (SPOT, {"reward": lambda state, action, following: action[:, 0]}, "reads vectors"),
        ("Pendulum-v1", {"settings": {"task.pixels": 16}}, "AddRenderObservation"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(task, arguments, cause):
    with pytest.raises(mbrl.InputError, match=cause):
        train_tiny(task, **{"method": None} | arguments)
    assert not Path("run").exists()


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs libosmesa6")
@needs_control_suite
def test_a_camera_needs_no_display_and_resumes_exactly():
    program = """
import mbrl, mujoco
from mbrl.cli import main
from tests.helpers import train_tiny

for task, repeat, short in (
    ("dm_control/cartpole-swingup-v0", 2, {"task.args.task_kwargs": {"time_limit": 0.3}}),
    ("Ant-v5", 1, {"task.args.max_episode_steps": 12}),
):
    for out, steps in ((f"straight{repeat}", 50), (f"run{repeat}", 30)):
        train_tiny(task, None, out, short | {"task.pixels": 32}, steps=steps * repeat)
    mbrl.resume(out, 50 * repeat)
assert main(["eval", out, "--video", "clip.gif"]) == 0
"""
    bare = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
    done = python("-c", program, env=bare)
    assert done.returncode == 0 and "Exception" not in done.stderr, done.stderr
    for number in (1, 2):
        run = mbrl.Run(f"run{number}")
        assert_same_run(run, mbrl.Run(f"straight{number}"), "eval")
        frames = mbrl.load_transitions(run)["observation"]
        assert frames.shape == (50, 32 * 32 * 3) and len(np.unique(frames, axis=0)) > 3
        assert run.config.method == "dyna-latent" and run.info["overrides"]["task.pixels"] == 32
    assert imageio.imread("clip.gif").shape[:2] == (32, 32)


def test_without_a_renderer_the_package_is_named():
    bare = {k: v for k, v in os.environ.items() if k != "DISPLAY"} | {"MUJOCO_GL": "disable"}
    done = python("-m", "mbrl", "train", "Hopper-v5", "--task.pixels", "16", env=bare)
    assert done.returncode == 2 and "libosmesa6" in done.stderr


@pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="needs libegl1")
def test_a_camera_that_is_left_open_ends_quietly_under_egl():
    script = """
import weakref, gymnasium as gym
from mbrl.tasks.camera import Camera
earlier = weakref.finalize(gym, int)  # as any library may have made one
camera = Camera(gym.make("Hopper-v5"), 16)
assert camera().std() > 0
"""
    done = python("-c", script, env=os.environ | {"MUJOCO_GL": "egl", "PYOPENGL_PLATFORM": "egl"})
    assert done.returncode == 0 and "Traceback" not in done.stderr
