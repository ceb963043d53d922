"""Images of a MuJoCo task, drawn without a display."""

import atexit
import ctypes.util
import importlib
import os
import sys
import weakref
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from mbrl.errors import InputError, describe
from mbrl.tasks.control_suite import suite_environment

INSTALL = (
    "install Debian's libosmesa6 with MUJOCO_GL=osmesa, or libegl1 and libgl1-mesa-dri with egl"
    if sys.platform == "linux"
    else "unset MUJOCO_GL, since MuJoCo draws with the system's own OpenGL here"
)
MAX_SHAPES = 1000  # in a scene


def headless_backend() -> str | None:
    """The one that MUJOCO_GL names, or else one that is installed."""
    chosen = os.environ.get("MUJOCO_GL", "").lower()
    if chosen or sys.platform != "linux":
        return chosen if chosen in ("osmesa", "egl") else None
    libraries = {"osmesa": "OSMesa", "egl": "EGL"}
    return next((name for name, file in libraries.items() if ctypes.util.find_library(file)), None)


class Camera:
    """It leaves out shadows and reflections, which cost several times the rest."""

    def __init__(self, env: gym.Env[Any, Any], side: int) -> None:
        import mujoco  # not before, since a video must first choose its backend

        self.space = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
        model, self.data, self.view = _mounted(env.unwrapped)
        self.model, backend = model, headless_backend()
        model.vis.quality.shadowsize = 0
        model.vis.quality.offsamples = 4  # so that an edge shows a move of less than a pixel
        model.vis.global_.offwidth = model.vis.global_.offheight = side
        try:
            maker = importlib.import_module(f"mujoco.{backend}") if backend else mujoco
            self.gl = maker.GLContext(side, side)
            self.gl.make_current()
            self.context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        except Exception as error:
            raise InputError(
                f"task.pixels needs a renderer: {INSTALL}. It raised {describe(error)}"
            ) from error
        self.close = weakref.finalize(self, _free, self.gl, self.context)
        atexit.register(self.close)  # or EGL would shut down first
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.context)
        self.scene, self.options = mujoco.MjvScene(model, MAX_SHAPES), mujoco.MjvOption()
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self.scene.flags[flag] = False
        self.options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        self.terrain = model.hfield_data.copy()  # as the context holds it

    def __call__(self) -> NDArray[np.uint8]:
        import mujoco

        image = np.empty(self.space.shape, np.uint8)
        frame, shown = mujoco.MjrRect(0, 0, *image.shape[:2]), mujoco.mjtCatBit.mjCAT_ALL
        self.gl.make_current()
        if not np.array_equal(self.terrain, self.model.hfield_data):
            self.terrain = self.model.hfield_data.copy()
            for field in range(self.model.nhfield):
                mujoco.mjr_uploadHField(self.model, self.context, field)
        mujoco.mjv_updateScene(
            self.model, self.data, self.options, None, self.view, shown, self.scene
        )
        mujoco.mjr_render(frame, self.scene, self.context)
        mujoco.mjr_readPixels(image, None, frame, self.context)
        return image[::-1]


def _free(gl: Any, context: Any) -> None:
    """A MuJoCo context frees its textures in whichever OpenGL context is current."""
    gl.make_current()
    context.free()
    gl.free()


def _mounted(task: Any) -> tuple[Any, Any, Any]:
    """The task's MuJoCo model and data, and the camera that it is usually seen through."""
    import mujoco
    from gymnasium.envs.mujoco import MujocoEnv

    view, suite = mujoco.MjvCamera(), suite_environment(task)
    if suite is not None:
        model, data = suite.physics.model.ptr, suite.physics.data.ptr
        is_quadruped = type(suite.task).__module__.endswith("quadruped")
        number = 2 if is_quadruped else 0 if model.ncam else -1
    elif isinstance(task, MujocoEnv):
        model, data = task.model, task.data
        number = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
    else:
        raise InputError(
            "task.pixels is for the control suite and Gymnasium's MuJoCo tasks. Another task can "
            "observe an image of its own, as under gymnasium.wrappers.AddRenderObservation."
        )
    mujoco.mjv_defaultFreeCamera(model, view)
    if number >= 0:
        view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, number
    elif suite is None:
        for name, value in (task.mujoco_renderer.default_cam_config or {}).items():
            setattr(view, name, value)
    return model, data, view
