"""One agent with what trains it. Only the multi-head schedule has more than one."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from mbrl.agents.distributions import Distribution, frozen, mean_kl
from mbrl.config import Config, annealed
from mbrl.control.plan import Plan
from mbrl.control.stopwatch import Stopwatch
from mbrl.data import Batch, Buffer, Metrics, Stateful
from mbrl.data.batch import averaged, prefixed
from mbrl.data.state import make_generator
from mbrl.dynamics import CyberEnv
from mbrl.errors import InputError, RunError
from mbrl.learners import ValueGradient, find_learner
from mbrl.learners.tracking import track
from mbrl.tasks import Spaces

MIN_SURVIVAL = 0.2  # bounds the extra rollouts that make up for early ends


class Head(Stateful):
    def __init__(
        self, spaces: Spaces, env: CyberEnv | None, config: Config, seed: int, device: torch.device
    ) -> None:
        self.config, self.env = config, env
        learner_class = find_learner(config.learner.kind)
        if spaces.discrete:
            _refuse_discrete(config, learner_class.continuous_only)
        self.learner = learner_class(spaces, config, make_generator(seed, "learner", device))
        self.agent = self.learner.agent
        self.simulation_buffer = Buffer(config.cyber.capacity, device)
        self.generator = make_generator(seed, "cyber", device)
        self.tracking_generator = make_generator(seed, "tracking", device)
        self.value_gradient = None
        if env is not None and not spaces.discrete:
            generator = make_generator(seed, "value gradient", device)
            self.value_gradient = ValueGradient(self.agent, env, config, generator)
        self.cyber_steps = 0
        self.survival = 1.0  # the share of its horizon that a rollout has lately lasted

    def train(
        self,
        plan: Plan,
        real: Batch,
        real_buffer: Buffer,
        initial_states: Tensor,
        progress: float,
        stopwatch: Stopwatch,
    ) -> Metrics:
        """The learner on real data; then, in turns, on cyber data and by value gradients."""
        config, phases = self.config, _Phases(self, real.spread(), progress, stopwatch)
        if config.real.learn:
            with phases.run("real") as log:
                log.append(self.learner.update(real, real_buffer, progress))
        if self.env is None:
            return phases.metrics()

        # A warm-up earns no more cyber training than an ordinary round.
        wanted = plan.cyber_steps(min(real.rows, config.real.steps))
        turns = math.ceil(wanted / config.cyber.batch)
        horizon = plan.horizon or round(annealed(config.cyber.horizon, progress))
        for _ in range(turns):
            with phases.run("cyber") as log:
                rollouts = math.ceil(wanted / turns / horizon / self.survival)
                starts = self.start_states(plan, rollouts, real_buffer, initial_states)
                cyber, stats = self.env.rollout(
                    self.agent.policy.decide, starts, horizon, self.generator
                )
                log.append(stats)
                self.cyber_steps += cyber.rows
                self.survival = max(MIN_SURVIVAL, cyber.rows / rollouts / horizon)
                if cyber.rows == 0:
                    continue
                stats["mean_reward"] = cyber.reward.mean()
                if math.isfinite(plan.max_disagreement):
                    probe = cyber.spread()
                    doubt = self.env.ensemble.disagreement(probe.observation, probe.task_action)
                    if doubt.mean() > plan.max_disagreement:
                        break
                self.simulation_buffer.add(cyber)
                if config.cyber.learn:
                    log.append(self.learner.update(cyber, self.simulation_buffer, progress))
            with phases.run("vg") as log:
                updates = math.ceil(config.vg.updates * wanted / turns / config.cyber.batch)
                log += [self._apply_value_gradient(progress) for _ in range(updates)]

        with stopwatch.phase("tracking"):
            return phases.metrics() | self._track(real, progress)

    def start_states(self, plan: Plan, count: int, real: Buffer, initial_states: Tensor) -> Tensor:
        """Stored real states with the plan's probability, otherwise initial states."""
        config, generator, device = self.config, self.generator, real.device
        slots = real.mixed_slots((count,), generator, config.real.recent, config.cyber.recent_share)
        drawn = torch.randint(len(initial_states), (count,), generator=generator, device=device)
        stored = torch.rand(count, 1, generator=generator, device=device) < plan.stored_starts
        return torch.where(stored, real.data.observation[slots], initial_states[drawn])

    def _apply_value_gradient(self, progress: float) -> Metrics:
        assert self.value_gradient is not None
        settings = self.config.vg
        starts = self.simulation_buffer.sample(settings.rollouts, self.generator).observation
        self.cyber_steps += settings.rollouts * round(annealed(settings.horizon, progress))
        return self.value_gradient.update(starts, progress)

    def _track(self, real: Batch, progress: float) -> Metrics:
        if self.value_gradient is None:
            return {}
        starts = real.spread(self.config.vg.rollouts).observation
        return prefixed("vg", track(self.value_gradient, starts, progress, self.tracking_generator))


class _Phases:
    """Times each kind of update, checks its losses, and measures how far it moves the policy."""

    def __init__(self, head: Head, probe: Batch, progress: float, stopwatch: Stopwatch) -> None:
        self.min_std = annealed(head.config.agent.min_std, progress)
        self.agent, self.probe, self.stopwatch = head.agent, probe, stopwatch
        self.logs: dict[str, list[Metrics]] = defaultdict(list)
        self.kl: Metrics = {}
        if head.env is not None:
            self.kl = dict.fromkeys(("real", "cyber", "vg"), 0.0)
            self.last = self._distribution()

    @contextmanager
    def run(self, phase: str) -> Iterator[list[Metrics]]:
        log: list[Metrics] = []
        with self.stopwatch.phase(phase):
            yield log
            self.agent.policy.keep_std_above(self.min_std)
            for metrics in log:
                require_finite(metrics, phase)
            self.logs[phase] += log
            if log and self.kl:
                before, self.last = self.last, self._distribution()
                self.kl[phase] = self.kl[phase] + mean_kl(before, self.last)

    def metrics(self) -> Metrics:
        if not all(weight.isfinite().all() for weight in self.agent.trainable()):
            raise RunError("The agent's weights became non-finite in this round's updates.")
        metrics = {f"vg/kl_{phase}": kl for phase, kl in self.kl.items()}
        for phase, log in self.logs.items():
            metrics |= prefixed(phase, averaged(log))
        if self.kl:  # counts are sums, not means
            for phase, name in (("vg", "skipped"), ("cyber", "dropped")):
                metrics[f"{phase}/{name}"] = sum(m.get(name, 0.0) for m in self.logs[phase])
            metrics["vg/updates"] = len(self.logs["vg"])
        return metrics

    @torch.no_grad()
    def _distribution(self) -> Distribution:
        return frozen(self.agent.policy.distribution(self.probe.observation, self.probe.memory))


def require_finite(metrics: Mapping[str, Tensor | float], phase: str) -> None:
    for name, value in metrics.items():
        if name.endswith("loss") and not math.isfinite(value):
            raise RunError(f"{phase}/{name} became non-finite in the {phase} phase.")


def _refuse_discrete(config: Config, continuous_only: bool) -> None:
    needs_continuous = {
        f"The {config.learner.kind} learner": continuous_only,
        f"The value gradient of {config.method}": config.vg.updates > 0,
        "real.explore": config.real.explore > 0,
    }
    for name in (name for name, used in needs_continuous.items() if used):
        raise InputError(
            f"{name} needs continuous actions, and this task's are discrete. "
            "Try dyna-ppo, dyna-trpo or dyna-a2c."
        )
