"""What a model of images imagines, beside what happened."""

import torch
from matplotlib.figure import Figure
from torch import Tensor

from mbrl.data import Batch
from mbrl.dynamics import CyberEnv
from mbrl.dynamics.rollout import until_first

SHOWN_STEPS = (1, 2, 3, 5, 8, 12, 20, 30)
LEAD = 5  # steps that the model sees first, to tell velocities by


def film(env: CyberEnv, real: Batch, frames: Tensor) -> Figure:
    """Replays the first episode's actions. `real` holds states, and `frames` what each led to."""
    length = int(until_first(real.ended[None]).sum())
    first = min(LEAD, length // 2)
    state, imagined = real.observation[first][None], []
    for action in real.task_action[first:length][: max(SHOWN_STEPS)]:
        state = env.mean(state, action[None]).next_state
        imagined.append(env.model.decode(state))
    steps = [step for step in SHOWN_STEPS if step <= len(imagined)]
    image, shown = env.model.spaces.images[0], torch.tensor(steps) - 1
    pictures = image.cut_from(torch.cat([frames[first + shown], torch.cat(imagined)[shown]]))
    low, high = pictures[: len(steps)].aminmax()
    pictures = ((pictures - low) / (high - low)).nan_to_num(0).clamp(0, 1)
    pictures = pictures[..., -3:] if pictures.shape[-1] % 3 == 0 else pictures[..., -1]

    figure = Figure((1.4 * len(steps) + 0.4, 3.2), layout="constrained")
    panels = figure.subplots(2, len(steps), squeeze=False)
    for panel, picture in zip(panels.flat, pictures.numpy(), strict=True):
        panel.imshow(picture, cmap="gray", vmin=0, vmax=1)
        panel.set(xticks=[], yticks=[])
    for panel, step in zip(panels[0], steps, strict=True):
        panel.set_title(f"step {step}")
    for panel, label in zip(panels[:, 0], ("real", "imagined"), strict=True):
        panel.set_ylabel(label)
    return figure
