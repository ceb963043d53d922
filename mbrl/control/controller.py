"""One round of Dyna."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from mbrl.agents import Agent
from mbrl.config import Config
from mbrl.control.assembly import Parts, assemble
from mbrl.control.phases import require_finite
from mbrl.control.plan import Outcome, Plan
from mbrl.control.real import RealSource
from mbrl.control.stopwatch import Stopwatch
from mbrl.control.trainer import Round, Trainer
from mbrl.control.watchers import Watcher
from mbrl.data import Batch, Metrics, Stateful
from mbrl.data.batch import prefixed
from mbrl.data.episodes import RealBuffer
from mbrl.data.seeds import make_generator, seeded_globals
from mbrl.data.state import NotBuilt
from mbrl.dynamics import Dynamics
from mbrl.nets.precision import choose_precision, precision
from mbrl.tasks.source import TaskSource


class Controller(Stateful):
    """Owns all that training changes. Without `parts`, it has those that the settings name."""

    unsaved = (
        "spaces",
        "precision",
        "before_training",
        "after_training",
        "fresh",
        "round_progress",
    )
    fresh: Batch  # the latest round's real rows

    def __init__(
        self,
        config: Config,
        source: TaskSource | None = None,
        heads: int = 1,
        *,
        parts: Parts | None = None,
    ) -> None:
        parts = parts or assemble(config, source, heads)
        self.config, self.device, self.spaces = config, parts.device, parts.spaces
        self.env, self.trainer = parts.env, parts.trainer
        self.before_training, self.after_training = parts.before_training, parts.after_training
        self.precision = choose_precision(config.precision, self.device)
        self.real_buffer = RealBuffer(config.real.capacity, self.device)
        self.generator = make_generator(config.seed, "checks", self.device)
        self.stopwatch = Stopwatch()
        self.real_steps = self.rounds = 0
        self.mean_reward: float | None = None

    def round(self, plans: Sequence[Plan], leader: int = 0) -> Outcome:
        """Takes one plan for each head: one in all, except under the multi-head schedule."""
        self.round_progress = progress = self.progress
        with precision(self.precision), seeded_globals(self.config.seed, f"round {self.rounds}"):
            self.trainer.begin(plans, leader, progress)
            with self.stopwatch.phase("collect"):
                mean_rewards, metrics = self._collect(leader)
            self._watch(self.before_training, metrics)
            metrics |= self._fit_model(self.fresh)
            metrics |= self._train(self.fresh, progress)
            self._watch(self.after_training, metrics)
        self.rounds += 1
        return self._outcome(mean_rewards, {name: float(value) for name, value in metrics.items()})

    def _collect(self, leader: int) -> tuple[list[float], Metrics]:
        settings, left = self.config.real, self.config.steps - self.real_steps
        decisions = settings.steps if self.rounds else max(settings.steps, settings.warmup)
        pieces = self.trainer.collect(min(decisions, left), left, self.progress)
        for stream, piece in enumerate(pieces):
            if piece:
                self.real_buffer.add(piece.batch, stream, piece.continues, piece.goes_on)
                self.real_steps += piece.steps
        self.fresh = Batch.join(piece.batch for piece in pieces if piece).to(self.device)
        metrics = dict(led.metrics) if (led := pieces[leader]) else {}
        metrics["mean_reward"] = self.fresh.reward.mean()
        metrics["resets"] = sum(source.task.resets for source in self.sources)
        mean_rewards = [float(each.batch.reward.mean()) if each else math.nan for each in pieces]
        return mean_rewards, prefixed("real", metrics)

    def _fit_model(self, fresh: Batch) -> Metrics:
        if self.env is None:
            return {}
        with self.stopwatch.phase("model"):
            self.env.observe(fresh)
            fit = self.env.model.fit(fresh, self.real_buffer) or {}
        require_finite(fit, "model")
        return prefixed("model", fit)

    def _train(self, real: Batch, progress: float) -> Metrics:
        now = Round(real, self.real_buffer, self.initial_states, progress, self.stopwatch)
        return self.trainer.train(now)

    def _watch(self, watchers: list[Watcher], metrics: Metrics) -> None:
        with self.stopwatch.phase("tracking"):
            for watcher in watchers:
                watcher(self, metrics)

    def _outcome(self, mean_rewards: list[float], metrics: dict[str, float]) -> Outcome:
        last, now = self.mean_reward, metrics["real/mean_reward"]
        reward = 0.0 if last is None else float((now > last) - (now < last))
        self.mean_reward = now
        return Outcome(self.progress, reward, mean_rewards, metrics)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        try:
            super().load_state_dict(state)
        except NotBuilt:  # a part builds its networks on first use: let it, then overwrite them
            super().load_state_dict({"real_buffer": state["real_buffer"]})
            rows = self.real_buffer.newest(self.config.real.steps)
            self._fit_model(rows)
            for head in self.heads:
                head.learner.update(rows, self.real_buffer, 0.0)
            super().load_state_dict(state)

    def close(self) -> None:
        for source in self.sources:
            source.task.close()

    @property
    def progress(self) -> float:
        return self.real_steps / self.config.steps

    @property
    def cyber_steps(self) -> int:
        return sum(head.cyber_steps for head in self.heads)

    @property
    def initial_states(self) -> torch.Tensor:
        return torch.cat([source.initial_states for source in self.sources]).to(self.device)

    @property
    def agent(self) -> Agent:
        return self.trainer.leader.agent

    @property
    def model(self) -> Dynamics | None:
        return self.env.model if self.env else None

    @property
    def heads(self) -> list[Trainer]:
        return self.trainer.heads

    @property
    def sources(self) -> list[RealSource]:
        return [head.source for head in self.heads]

    @property
    def fitter(self) -> Any:
        """The built-in model's."""
        return getattr(self.model, "fitter", None)
