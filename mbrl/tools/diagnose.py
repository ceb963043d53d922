"""`mbrl diagnose`: a run's model against new real steps."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Generator, Tensor

from mbrl.agents.actors import make_actor, observing
from mbrl.agents.planner import Planner
from mbrl.analysis import canvas
from mbrl.control.real import RealSource
from mbrl.data import Batch, RealBuffer
from mbrl.data.seeds import derive_seed, make_generator, seeded_globals
from mbrl.dynamics import CyberEnv
from mbrl.dynamics.hidden_state import CLEAR_GAIN, advice, gain_from_the_past
from mbrl.dynamics.open_loop import errors_by_horizon, open_loop, spread_of
from mbrl.dynamics.rollout import until_first
from mbrl.dynamics.states import sampled_states, with_states
from mbrl.process_state import process_settings
from mbrl.store.folder import Run
from mbrl.store.saved import SavedRun, imports_for
from mbrl.tasks.history import without_history
from mbrl.tools.film import film

STEPS, HORIZON, SAMPLES, BINS, SHOWN_DIMENSIONS = 1000, 40, 32, 10, 6
_REAL, _MODEL = {"color": "black"}, {"color": canvas.PALETTE[0]}


class Calibration(NamedTuple):
    predicted: Tensor  # standard deviations, by bin of rising uncertainty
    actual: Tensor  # root mean squared errors in the same bins
    covered: float  # the share of errors within two predicted deviations


def calibration(env: CyberEnv, real: Batch, generator: Generator) -> Calibration:
    """The spread of one step's samples (noise and disagreement) against the mean's error."""
    steps = [env.model.step(real.observation, real.task_action, generator) for _ in range(SAMPLES)]
    outcomes = torch.stack([step.outcome for step in steps])
    variance, error = ((outcomes - outcomes[0]) / env.units(real)).var(0), env.errors(real).square()
    # A step need not state the reward's noise, and the clock and the past are known.
    learned = torch.ones(error.shape[1], dtype=torch.bool)
    learned[-1], learned[-2], learned[env.spaces.past] = False, not env.spaces.timed, False
    variance, error = variance[:, learned], error[:, learned].flatten()
    bins = variance.flatten().argsort().tensor_split(BINS)
    predicted, actual = (
        torch.stack([x[rows].mean() for rows in bins]) for x in (variance.flatten(), error)
    )
    covered = float((error <= 4 * variance.flatten()).float().mean())
    return Calibration(predicted.sqrt(), actual.sqrt(), covered)


def termination_check(env: CyberEnv, real: Batch) -> str:
    predicted = env.mean(real.observation, real.task_action).terminated
    foreseen, false = (predicted & real.terminated).sum(), (predicted & ~real.terminated).sum()
    return f"{foreseen} of {real.terminated.sum()} terminations are foreseen, and {false} are false"


def past_check(env: CyberEnv, real: Batch) -> str:
    if env.model.has_own_state():
        return ""
    gain = gain_from_the_past(env, real)
    verdict = advice(env.spaces) if gain > CLEAR_GAIN else "More of the past would hardly help."
    return f"The step before explains a further {gain:.0%} of a step's variance. {verdict}\n"


@process_settings()
@torch.no_grad()
def diagnose_run(run: Run, trust: bool = False) -> str:
    """Writes diagnosis.png and .pdf into the run folder, and returns a summary."""
    saved = SavedRun(run, imports=imports_for(trust))
    env, seed = saved.cyber_env(), derive_seed(saved.config.seed, "diagnosis")
    with closing(saved.task()) as task, seeded_globals(seed, "diagnosis"):
        task.seed, source, rows = seed, RealSource(task, seed), RealBuffer(STEPS)
        if saved.config.has_agent:
            actor = make_actor(saved.policy(env.model), source.random)
        else:
            actor = Planner(env, saved.config, None, seed)
        rows.add(source.collect(observing(actor, env.model), STEPS).batch)
    real, stored = with_states(env.model, rows, torch.arange(len(rows))), saved.real_buffer

    generator = make_generator(seed, "diagnosis")
    seen = sampled_states(env.model, stored, generator)
    spread, spaces = spread_of(env.shown(seen.observation), seen.reward), env.model.spaces
    kind, truth = "State", real.next_observation
    if env.model.shows_observations() and not spaces.images:
        kind, truth = "Observation", without_history(spaces, rows.data.next_observation)
    errors, _ = errors_by_horizon(env, real, truth, spread, HORIZON, generator)
    fit, reward_error = calibration(env, real, generator), env.errors(real)[:, -1].square().mean()
    length = int(until_first(real.ended[None, :HORIZON]).sum())
    samples = open_loop(env, real, torch.arange(length).repeat(SAMPLES, 1), generator)
    file = run.path / "diagnosis.png"
    with canvas.style():
        figure = _figure(kind, truth[:length], samples, errors, fit)
        figure.savefig(file)
        figure.savefig(file.with_suffix(".pdf"))
        if has_film := bool(spaces.images) and env.model.shows_observations():
            film(env, real, rows.data.next_observation).savefig(run.path / "imagined.png")
    coverage = "The model's steps do not vary, so it has no calibration to check."
    if fit.predicted.any():
        coverage = f"{fit.covered:.0%} of one-step errors are within two predicted deviations "
        coverage += "(95% if calibrated)."
    shown = sorted({min(step, len(errors)) for step in (1, 5, 20)})
    return (
        "Open-loop error, in deviations of the state: "
        + ", ".join(f"{errors[step - 1]:.3f} at step {step}" for step in shown)
        + f".\nThe {'given' if env.reward else 'learned'} reward is off by "
        f"{reward_error.sqrt():.3f} of its deviation.\n{termination_check(env, real)}.\n"
        f"{coverage}\n{past_check(env, real)}Wrote {file}{' and imagined.png' * has_film}"
    )


def _figure(kind: str, real: Tensor, samples: Tensor, errors: Tensor, fit: Calibration) -> Figure:
    size = real.shape[1]
    dimensions = np.linspace(0, size - 1, min(size, SHOWN_DIMENSIONS)).round().astype(int)
    titles = [*(f"{kind} {d}" for d in dimensions), "Error against horizon", "Calibration"]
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
