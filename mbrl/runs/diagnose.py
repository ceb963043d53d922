"""`mbrl diagnose`: a run's model against new real steps."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Generator, Tensor

from mbrl.agents.actors import make_actor
from mbrl.analysis import canvas
from mbrl.control.real import RealSource
from mbrl.data import Batch
from mbrl.data.state import derive_seed, make_generator
from mbrl.dynamics import CyberEnv, Ensemble
from mbrl.dynamics.cyber import until_first
from mbrl.errors import InputError
from mbrl.runs.checkpoint import read_checkpoint
from mbrl.runs.folder import Run
from mbrl.runs.training import Training
from mbrl.tasks.task import TaskSource

STEPS, HORIZON, SAMPLES, BINS, SHOWN_DIMENSIONS = 1000, 40, 32, 10, 6
_REAL, _MODEL = {"color": "black"}, {"color": canvas.PALETTE[0]}


class Calibration(NamedTuple):
    predicted: Tensor  # standard deviations, by bin of rising uncertainty
    actual: Tensor  # root mean squared errors in the same bins
    covered: float  # the share of errors within two predicted deviations


def open_loop(env: CyberEnv, real: Batch, rows: Tensor, generator: Generator) -> Tensor:
    """Next states when the real actions of [rollouts, time] rows are replayed in the model."""
    state, states = real.observation[rows[:, 0]], []
    for step in rows.T:
        state = env.step(state, real.task_action[step], generator).next_state
        states.append(state)
    return torch.stack(states, 1)


def error_by_horizon(env: CyberEnv, real: Batch, generator: Generator) -> Tensor:
    """The error of the mean prediction, in deviations of the state, while episodes last."""
    rows = (torch.arange(0, real.rows, 5)[:, None] + torch.arange(HORIZON)).clamp(max=real.rows - 1)
    predicted = open_loop(env, real, rows.repeat(8, 1), generator).unflatten(0, (8, -1)).mean(0)
    spread = env.ensemble.input_scaler.std[: predicted.shape[-1]]
    error: Tensor = ((predicted - real.next_observation[rows]) / spread).square().mean(-1)
    inside = until_first(real.ended[rows])
    return ((error * inside).sum(0) / inside.sum(0)).sqrt()[inside.any(0)]


def calibration(ensemble: Ensemble, real: Batch) -> Calibration:
    """One-step uncertainty (the members' noise plus their disagreement) against the error."""
    mean, log_std, _ = ensemble.predict(real.observation, real.task_action)
    variance = mean.var(0, correction=0) + (0 if log_std is None else (2 * log_std).exp().mean(0))
    target = ensemble.targets(real.observation, real.next_observation, real.reward)
    error = (mean.mean(0) - ensemble.output_scaler.scale(target)).square().flatten()
    bins = variance.flatten().argsort().tensor_split(BINS)
    predicted, actual = (
        torch.stack([x[rows].mean() for rows in bins]) for x in (variance.flatten(), error)
    )
    covered = float((error <= 4 * variance.flatten()).float().mean())
    return Calibration(predicted.sqrt(), actual.sqrt(), covered)


@torch.no_grad()
def diagnose_run(run: Run) -> str:
    """Writes diagnosis.png and .pdf into the run folder, and returns a summary."""
    config, found = run.config.model_copy(update={"device": "cpu"}), read_checkpoint(run)
    if found is None or found[0]["real_steps"] == 0:
        raise InputError(f"{run.path} has no fitted model yet.")
    source, seed = TaskSource(config.task), derive_seed(config.seed, "diagnosis")
    with closing(Training(config, source)) as training:
        learned = {name: found[0]["controller"][name] for name in ("fitter", "heads")}
        training.controller.load_state_dict(learned)
        training.schedule.load_state_dict(found[0]["schedule"])
        env = training.controller.env
        agent = training.controller.heads[training.schedule.leader].agent
        assert env is not None
        collector = RealSource(training.eval_task, seed)
        collector.task.seed = seed
        real, _ = collector.collect(make_actor(agent.policy, collector.random), STEPS, agent)

    generator = make_generator(seed, "diagnosis")
    errors, fit = error_by_horizon(env, real, generator), calibration(env.ensemble, real)
    length = int(until_first(real.ended[None, :HORIZON]).sum())
    samples = open_loop(env, real, torch.arange(length).repeat(SAMPLES, 1), generator)
    file = run.path / "diagnosis.png"
    with canvas.style():
        figure = _figure(real.next_observation[:length], samples, errors, fit)
        figure.savefig(file)
        figure.savefig(file.with_suffix(".pdf"))
    shown = sorted({min(step, len(errors)) for step in (1, 5, 20)})
    return (
        "Open-loop error, in deviations of the state: "
        + ", ".join(f"{errors[step - 1]:.3f} at step {step}" for step in shown)
        + f".\n{fit.covered:.0%} of one-step errors are within two predicted deviations "
        f"(95% if calibrated).\nWrote {file}"
    )


def _figure(real: Tensor, samples: Tensor, errors: Tensor, fit: Calibration) -> Figure:
    size = real.shape[1]
    dimensions = np.linspace(0, size - 1, min(size, SHOWN_DIMENSIONS)).round().astype(int)
    titles = [*(f"Observation {d}" for d in dimensions), "Error against horizon", "Calibration"]
    figure, panels = canvas.grid(titles, {"real": _REAL, "model (median, 5% to 95%)": _MODEL}, 4)
    steps = np.arange(1, len(real) + 1)
    for dimension, panel in zip(dimensions, panels, strict=False):
        low, median, high = np.quantile(samples[..., dimension], [0.05, 0.5, 0.95], axis=0)
        panel.fill_between(steps, low, high, color=_MODEL["color"], alpha=0.2, lw=0)
        panel.plot(steps, median, color=_MODEL["color"])
        panel.plot(steps, real[:, dimension], color=_REAL["color"])
        panel.set(xlabel="steps, open loop")
    by_horizon, calibrated = panels[-2:]
    by_horizon.plot(np.arange(1, len(errors) + 1), errors, color=_MODEL["color"])
    by_horizon.set(xlabel="steps, open loop", ylabel="error, in deviations", ylim=(0, None))
    calibrated.axline((0, 0), slope=1, color="grey", linestyle="--")
    calibrated.plot(fit.predicted, fit.actual, "o-", color=_MODEL["color"])
    calibrated.set(xlabel="predicted deviation", ylabel="actual error")
    return figure
