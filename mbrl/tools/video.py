"""Recording an evaluation episode without a display."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mbrl.errors import InputError, describe, import_extra
from mbrl.process_state import process_settings
from mbrl.store.folder import Run
from mbrl.tasks.camera import INSTALL, headless_backend
from mbrl.tasks.control_suite import suite_environment


def prepare_rendering(file: Path) -> None:
    """Must come before MuJoCo is imported, which is when it reads MUJOCO_GL."""
    if file.suffix.lower() not in (".mp4", ".gif"):
        raise InputError(f"The video {file} must end in .mp4 or .gif.")
    if file.suffix.lower() == ".mp4":
        import_extra("imageio_ffmpeg", "video")
    if not os.environ.get("DISPLAY") and (backend := headless_backend()):
        os.environ["MUJOCO_GL"] = backend


@process_settings()
def record(
    run: Run,
    file: Path,
    plan: bool = False,
    best: bool = False,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> None:
    """The first evaluation episode, at no more than 30 frames a second."""
    import imageio.v2 as imageio
    from gymnasium.envs.mujoco import MujocoEnv

    from mbrl.runs.evaluation import episodes, settings_for
    from mbrl.store.saved import SavedRun, imports_for
    from mbrl.tasks.source import TaskSource

    saved = SavedRun(run, None, imports_for(trust), best)
    config, policy = settings_for(saved.config, None, settings, None), saved.trained_policy(plan)
    task = TaskSource(config.task).make(config.seed, render_mode="rgb_array")
    task.reset()
    inner: Any = task.env.unwrapped
    rate = task.env.metadata.get("render_fps", 30)
    if suite_environment(inner):  # Shimmy states a wrong rate, and its camera does not follow
        rate, inner.render_kwargs = 1 / inner.dt, {"camera_id": 0} | inner.render_kwargs
    is_mujoco = isinstance(inner, MujocoEnv) or suite_environment(inner) is not None
    has_screen = sys.platform != "linux" or os.environ.get("MUJOCO_GL") or os.environ.get("DISPLAY")
    draw = task.camera or task.env.render  # a second OpenGL context would disturb the camera's
    if is_mujoco and not has_screen:
        raise InputError(f"To record without a display, {INSTALL}.")
    try:
        if draw() is None:
            raise ValueError("render returned nothing")
    except Exception as error:
        advice = f" To record without a display, {INSTALL}." if is_mujoco else ""
        advice = " Install the `video` extra." if "pygame" in str(error) else advice
        raise InputError(f"The task cannot be drawn: {describe(error)}.{advice}") from error

    rate /= task.repeat
    skip = -(-rate // 30)
    timing = (
        {"fps": rate / skip} if file.suffix.lower() == ".mp4" else {"duration": 1000 * skip / rate}
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    with imageio.get_writer(file, **timing) as writer:

        def add_frame() -> None:
            if (task.decisions - 1) % skip == 0:
                writer.append_data(draw())

        list(episodes(policy, task, config, 1, add_frame))
    task.close()
