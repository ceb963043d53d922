"""One round of Dyna."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from mbrl.agents import Agent
from mbrl.config import Config, annealed
from mbrl.control.assembly import Parts, assemble
from mbrl.control.collector import Round
from mbrl.control.phases import require_finite
from mbrl.control.plan import Outcome, Plan
from mbrl.control.real import Collected, RealSource
from mbrl.control.stopwatch import Stopwatch
from mbrl.control.trainer import Trainer
from mbrl.control.watchers import Watcher
from mbrl.data import Batch, Metrics, Stateful
from mbrl.data.batch import prefixed
from mbrl.data.episodes import RealBuffer
from mbrl.data.returns import promised_return
from mbrl.data.seeds import make_generator, seeded_globals
from mbrl.data.state import NotBuilt
from mbrl.dynamics import CyberEnv, Dynamics
from mbrl.dynamics.merit import excess_error, updated_merit
from mbrl.nets.precision import choose_precision, precision
from mbrl.tasks.source import TaskSource

log = logging.getLogger("mbrl")
JUDGED_ROWS = 1000
Replan = Callable[[Outcome], tuple[Sequence[Plan], int]]  # the plans, and the leading head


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
        self.real_steps = self.rounds = self.given_rows = 0
        self.merit = 1.0
        self.score: float | None = None
        self.learned: dict[str, float] = {}  # the metrics of the latest training

    def round(
        self, plans: Sequence[Plan], leader: int = 0, replan: Replan | None = None
    ) -> Outcome:
        """Takes one plan for each head: one in all, except under the multi-head schedule.

        The real steps come first, so they show what the last round's training did. `replan` is
        told that, and chooses the plans for this round's training.
        """
        earlier = self.learned
        outcome = self.act(plans, leader)
        if replan is not None:
            plans, leader = replan(outcome._replace(metrics=earlier | outcome.metrics))
        return outcome._replace(metrics=outcome.metrics | self.learn(plans, leader))

    def act(self, plans: Sequence[Plan], leader: int = 0) -> Outcome:
        """Takes the round's real steps, and tests the model on them."""
        self.round_progress = self.progress
        with self._settled("act"):
            self.trainer.begin(plans, leader, self.progress)
            if self.rounds == 0 and self.given_rows:
                self._learn_scales_and_model(self.real_buffer.data)
            if self.is_offline:
                return self._replay()
            with self.stopwatch.phase("collect"):
                pieces, metrics = self._collect(leader)
            self._watch(self.before_training, metrics)
        return self._outcome(pieces, metrics)

    def learn(self, plans: Sequence[Plan], leader: int = 0) -> dict[str, float]:
        """Fits the model, and then trains the agent on real and cyber data."""
        with self._settled("learn"):
            self.trainer.begin(plans, leader, self.round_progress)
            metrics = self._fit_model(self.fresh) | self._train(self.fresh, self.round_progress)
            self._watch(self.after_training, metrics)
            for head in self.heads:
                head.averaging.take_in(annealed(self.config.agent.averaging, self.round_progress))
        self.rounds, self.learned = self.rounds + 1, _numbers(metrics)
        return self.learned

    @contextmanager
    def _settled(self, name: str) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(precision(self.precision))
            stack.enter_context(seeded_globals(self.config.seed, f"{name} {self.rounds}"))
            for head in self.heads:  # acting by the latest policy shows the model what it exploits
                stack.enter_context(head.averaging.latest())
            yield

    def take_in(self, given: Batch) -> None:
        """Rows that were not this run's steps, with actions from −1 to 1."""
        given = given.to(self.device)
        if self.agent is not None:
            with torch.no_grad():
                memory = self.agent.policy.remember(given.observation, None, None)
            given = given._replace(action=self.agent.policy.unsquash(given.action), memory=memory)
        self.real_buffer.add(given)
        self.given_rows = given.rows
        self.sources[0].keep_initial_states(given.observation[given.ended.roll(1)].cpu())

    def _learn_scales_and_model(self, given: Batch) -> None:
        for agent in filter(None, (head.agent for head in self.heads)):
            agent.observe(given)
        self._fit_model(given)

    def _replay(self) -> Outcome:
        """An offline round takes a random stretch of the given rows for its real batch."""
        rows = min(self.config.real.steps, self.given_rows)
        places = self.given_rows - rows + 1
        first = int(torch.randint(places, (), generator=self.generator, device=self.device))
        stretch = self.real_buffer.data.select(slice(first, first + rows))
        is_last = torch.arange(rows, device=self.device) == rows - 1
        self.fresh = stretch._replace(truncated=(stretch.truncated | is_last) & ~stretch.terminated)
        return Outcome(self.progress, 0.0, [math.nan] * len(self.heads), {})

    def _collect(self, leader: int) -> tuple[list[Collected | None], Metrics]:
        settings, left = self.config.real, self.config.steps - self.real_steps
        is_warm = self.rounds or self.given_rows or self.config.init_from
        decisions = settings.steps if is_warm else max(settings.steps, settings.warmup)
        pieces = self.trainer.collect(min(decisions, left), left, self.progress)
        for stream, piece in enumerate(pieces):
            if piece:
                self.real_buffer.add(piece.batch, stream, piece.continues, piece.goes_on)
                self.real_steps += piece.steps
        self.fresh = Batch.join(piece.batch for piece in pieces if piece).to(self.device)
        metrics = dict(led.metrics) if (led := pieces[leader]) else {}
        metrics["mean_reward"] = self.fresh.reward.mean()
        metrics["resets"] = sum(source.task.resets for source in self.sources)
        return pieces, prefixed("real", metrics)

    def _fit_model(self, fresh: Batch) -> Metrics:
        if self.env is None:
            return {}
        with self.stopwatch.phase("model"):
            self.env.observe(fresh)
            fit = self.env.model.fit(fresh, self.real_buffer) or {}
            require_finite(fit, "model")
            return prefixed("model", {**fit, **self._judge(self.env)})

    def _judge(self, env: CyberEnv) -> Metrics:
        """Where real data could take the model's place, finds how far it should."""
        if not (self.config.cyber.by_merit and self.config.real.learn) or self.is_offline:
            return {}
        excess = float(excess_error(env, self.real_buffer.data.spread(JUDGED_ROWS)))
        before, self.merit = self.merit, updated_merit(self.merit, excess)
        if self.merit < 0.1 <= before:
            log.warning("A linear fit beats the model, so the agent learns from real data for now.")
        return {"excess_error": excess, "merit": self.merit}

    def _train(self, real: Batch, progress: float) -> Metrics:
        starts = self.initial_states
        now = Round(real, self.real_buffer, starts, progress, self.stopwatch, self.merit)
        if self.env is None:
            return self.trainer.train(now)
        noise_scale = annealed(self.config.model.noise_scale, progress)
        with self.env.distorted(self._penalty(self.env), noise_scale):
            return self.trainer.train(now)

    def _penalty(self, env: CyberEnv) -> float:
        """For the members' disagreement, which is worth seeking while nothing else is."""
        if self.is_offline:
            return self.config.offline.penalty
        is_flat = env.scaler.true_variance[-1] == 0 and not self.real_buffer.data.terminated.any()
        is_curious = is_flat and env.reward is None and env.model.has_members
        return -self.config.cyber.curiosity if is_curious else 0.0

    def _watch(self, watchers: list[Watcher], metrics: Metrics) -> None:
        with self.stopwatch.phase("tracking"):
            for watcher in watchers:
                watcher(self, metrics)

    def _outcome(self, pieces: list[Collected | None], metrics: Metrics) -> Outcome:
        discount = self.config.discount
        last, now = self.score, promised_return(self.fresh, discount)
        self.score, reward = now, 0.0 if last is None else float((now > last) - (now < last))
        means = [float(each.batch.reward.mean()) if each else math.nan for each in pieces]
        metrics["real/score"] = now
        for head, piece in enumerate(pieces if len(pieces) > 1 else ()):
            metrics[f"real/score_{head}"] = (
                promised_return(piece.batch, discount) if piece else math.nan
            )
        return Outcome(self.progress, reward, means, _numbers(metrics))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        try:
            super().load_state_dict(state)
        except NotBuilt:  # a part builds its networks on first use: let it, then overwrite them
            super().load_state_dict({"real_buffer": state["real_buffer"]})
            rows = self.real_buffer.newest(self.config.real.steps)
            self._fit_model(rows)
            for head in (head for head in self.heads if isinstance(head, Trainer)):
                head.learner.update(rows, self.real_buffer, 0.0)
            super().load_state_dict(state)

    def close(self) -> None:
        for source in self.sources:
            source.task.close()

    @property
    def progress(self) -> float:
        return self.config.moment(self.clock)

    @property
    def clock(self) -> int:
        """The real steps, with each offline round counted as an ordinary round's."""
        return self.real_steps + self.offline_rounds * self.config.round_steps

    @property
    def offline_rounds(self) -> int:
        return min(self.rounds, self.config.offline.rounds)

    @property
    def is_offline(self) -> bool:
        return self.rounds < self.config.offline.rounds

    @property
    def cyber_steps(self) -> int:
        return sum(head.cyber_steps for head in self.heads)

    @property
    def initial_states(self) -> torch.Tensor:
        return torch.cat([source.initial_states for source in self.sources]).to(self.device)

    @property
    def agent(self) -> Agent | None:
        return self.trainer.leader.agent

    @property
    def model(self) -> Dynamics | None:
        return self.env.model if self.env else None

    @property
    def heads(self) -> list[Any]:
        return self.trainer.heads

    @property
    def sources(self) -> list[RealSource]:
        return [head.source for head in self.heads]

    @property
    def fitter(self) -> Any:
        """The built-in model's."""
        return getattr(self.model, "fitter", None)


def _numbers(metrics: Metrics) -> dict[str, float]:
    return {
        name: torch.as_tensor(value, dtype=torch.float64).item() for name, value in metrics.items()
    }
