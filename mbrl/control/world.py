"""What a run knows of its task: the real rows, and the model that is learned from them."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Generator, Tensor

from mbrl.agents import Agent
from mbrl.config import Config, annealed
from mbrl.config.derived import derived_discount
from mbrl.config.values import Moment
from mbrl.control.phases import require_finite
from mbrl.control.plan import Outcome
from mbrl.control.real import Collected
from mbrl.control.stopwatch import Stopwatch
from mbrl.data import Batch, Buffer, Metrics, Stateful
from mbrl.data.batch import prefixed
from mbrl.data.returns import promised_return
from mbrl.data.seeds import make_generator, seeded_globals
from mbrl.dynamics import CyberEnv, Dynamics
from mbrl.dynamics.checks import one_step_errors
from mbrl.dynamics.clock import Clock, find_clock
from mbrl.dynamics.curiosity import LANDMARKS, Curiosity, DisagreementBonus, has_shown_only_costs
from mbrl.dynamics.cyber import Distortion
from mbrl.dynamics.hidden_state import CLEAR_GAIN, advice, gain_from_the_past
from mbrl.dynamics.merit import excess_error, unexplained, updated_merit
from mbrl.dynamics.states import STATE_ROWS, make_buffer, sampled_states, with_states
from mbrl.nets.compiling import compiling
from mbrl.nets.precision import choose_precision, precision
from mbrl.tasks import Spaces

log = logging.getLogger("mbrl")
KEPT_INITIAL_OBSERVATIONS = 200
LINEAR_FIT_ROWS = HINT_ROWS = 2000
HOPELESS_MERIT, HOPELESS_ROUNDS = 0.001, 10  # such a model is fitted only once in so many rounds


class World(Stateful):
    """It also keeps the run's clock. Every agent of a run shares it."""

    checkpoint_keys = (
        *("real_buffer", "initial_observations", "env", "generator", "stopwatch"),
        *("real_steps", "rounds", "given_rows", "resets", "longest_episode"),
        *("merit", "unfitted_rows", "score", "learned"),
    )
    fresh: Batch  # the latest round's real rows
    fresh_slots: Tensor
    round_progress: Moment  # at that round's start
    distortion: Distortion  # of the model, for that round's training

    def __init__(
        self,
        config: Config,
        spaces: Spaces,
        env: CyberEnv | None,
        device: torch.device,
        time_limit: int | None = None,
    ) -> None:
        self.most_decisions = time_limit and math.ceil(time_limit / config.task.action_repeat)
        self.config, self.spaces, self.env, self.device = config, spaces, env, device
        self.precision = choose_precision(config.precision, device)
        self.real_buffer = make_buffer(spaces, config.real.capacity, device)
        self.initial_observations = torch.empty(0, spaces.observation_size, device=device)
        self.generator, self.stopwatch = make_generator(config.seed, "checks", device), Stopwatch()
        self.real_steps = self.rounds = self.given_rows = self.resets = 0
        self.longest_episode = 0  # in decisions
        self.merit = 1.0  # the share of the planned cyber training that the model deserves
        self.unfitted_rows = 0
        self.score: float | None = None
        self.learned: dict[str, float] = {}  # the metrics of the latest training
        self.is_given_learned = False
        self._replay: Buffer | None = None  # until the next fit

    @contextmanager
    def settled(self, half: str) -> Iterator[None]:
        """Around either half of a round."""
        if half == "act":
            self.round_progress = self.progress
        with (
            precision(self.precision),
            compiling(self.device if self.config.compile else None),
            seeded_globals(self.config.seed, f"{half} {self.rounds}"),
        ):
            yield

    def end_round(self, metrics: Metrics) -> dict[str, float]:
        self.rounds, self.learned = self.rounds + 1, _numbers(metrics)
        return self.learned

    @property
    def clock(self) -> int:
        """The real steps, with each offline round counted as an ordinary round's."""
        return self.real_steps + self.offline_rounds * self.config.round_steps

    @property
    def progress(self) -> Moment:
        return self.config.moment(self.clock)

    @property
    def offline_rounds(self) -> int:
        return min(self.rounds, self.config.offline.rounds)

    @property
    def is_offline(self) -> bool:
        return self.rounds < self.config.offline.rounds

    @property
    def steps_left(self) -> int:
        return self.config.steps - self.real_steps

    @property
    def decisions_due(self) -> int:
        settings = self.config.real
        is_warm = self.rounds or self.given_rows or self.config.init_from
        decisions = settings.steps if is_warm else max(settings.steps, settings.warmup)
        return 0 if self.is_offline else min(decisions, self.steps_left)

    @property
    def discount(self) -> float:
        return self._discount(self.episode_clock() is not None)

    def _discount(self, has_clock: bool) -> float:
        known = (self.longest_episode, self.most_decisions, self.has_terminated, has_clock)
        return derived_discount(self.config, *known)

    @property
    def has_terminated(self) -> bool:
        return bool(len(self.real_buffer) and self.real_buffer.data.terminated.any())

    def episode_clock(self) -> Clock | None:
        if self.env is None or self._has_own_state or not len(self.real_buffer):
            return None
        known = (self.env.scaler, self.initial_observations, self.most_decisions)
        return find_clock(self.real_buffer.data, *known, self._discount(has_clock=True))

    def take_in(self, pieces: Sequence[Collected | None], leader: int) -> Metrics:
        """One piece for each copy of the task."""
        for stream, piece in enumerate(pieces):
            if piece:
                self.real_buffer.add(piece.batch, stream, piece.continues, piece.goes_on)
                self.real_steps += piece.steps
                self.resets += piece.resets
                self._note_episodes(piece.batch, piece.continues, piece.longest)
        self.fresh = Batch.join(piece.batch for piece in pieces if piece).to(self.device)
        self.fresh_slots = self.real_buffer.newest_slots(self.fresh.rows)
        metrics = led.metrics if (led := pieces[leader]) else {}
        totals: Metrics = {"mean_reward": self.fresh.reward.mean(), "resets": self.resets}
        return prefixed("real", metrics | totals)

    def take_in_given(self, given: Batch, agent: Agent | None) -> None:
        """Rows that were not this run's steps, with actions from −1 to 1."""
        given = given.to(self.device)
        if agent is not None:
            with torch.no_grad():
                memory = agent.policy.remember(self.first_states(given.observation), None, None)
            given = given._replace(action=agent.policy.unsquash(given.action), memory=memory)
        self.real_buffer.add(given)
        self.given_rows = given.rows
        self._note_episodes(given, False, int(self.real_buffer.episode.bincount().max()))

    def _note_episodes(self, rows: Batch, continues: bool, longest: int) -> None:
        is_first = rows.ended.roll(1)
        is_first[0] = not continues
        known = torch.cat([self.initial_observations, rows.observation[is_first].to(self.device)])
        self.initial_observations = known[-KEPT_INITIAL_OBSERVATIONS:]
        self.longest_episode = max(self.longest_episode, longest)

    def learn_given_rows(self) -> Batch | None:
        """In the first round, fits the model to any given rows, and gives them for the scalers."""
        if self.rounds or not self.given_rows:
            return None
        if not self.is_given_learned:
            buffer = self.real_buffer
            given = buffer.newest(STATE_ROWS) if self.spaces.images else buffer.data
            self._fit(given, buffer.newest_slots(STATE_ROWS))
            self.is_given_learned = True
        return self.replay().data

    def replay_given_rows(self, heads: int) -> Outcome:
        """An offline round takes a random stretch of the given rows for its real batch."""
        rows = min(self.config.real.steps, self.given_rows)
        places = self.given_rows - rows + 1
        first = torch.randint(places, (), generator=self.generator, device=self.device)
        self.fresh_slots = first + torch.arange(rows, device=self.device)
        self.fresh = self.real_buffer.data.select(self.fresh_slots)
        self.fresh.truncated[-1] = ~self.fresh.terminated[-1]
        return Outcome(self.progress, 0.0, [math.nan] * heads, {})

    def outcome(self, pieces: Sequence[Collected | None], metrics: Metrics) -> Outcome:
        discount = self.config.discount
        last, now = self.score, promised_return(self.fresh, discount)
        self.score, reward = now, 0.0 if last is None else float((now > last) - (now < last))
        means = [float(each.batch.reward.mean()) if each else math.nan for each in pieces]
        metrics["real/score"] = now
        for head, piece in enumerate(pieces if len(pieces) > 1 else ()):
            score = promised_return(piece.batch, discount) if piece else math.nan
            metrics[f"real/score_{head}"] = score
        return Outcome(self.progress, reward, means, _numbers(metrics))

    @property
    def model(self) -> Dynamics | None:
        return self.env.model if self.env else None

    def check_model(self, real: Batch) -> Metrics:
        """Where real data could take the model's place, it also finds how far that should."""
        if self.env is None or not self.env.is_fitted:
            return {}
        metrics, buffer, config = one_step_errors(self.env, real), self.real_buffer, self.config
        if config.cyber.by_merit and config.real.learn and (older := len(buffer) - real.rows) > 0:
            held_out = self.env.model.held_out_slots(buffer)
            slots = torch.linspace(0, older - 1, min(older, LINEAR_FIT_ROWS), device=self.device)
            slots = (buffer.added - len(buffer) + slots.long()) % buffer.capacity
            seen = self.states(slots[~torch.isin(slots, held_out)])
            unseen = Batch.join([real, self.states(held_out)]) if len(held_out) else real
            excess = float(excess_error(self.env, unseen, seen))
            missed = float(unexplained(self.env, unseen))
            before, self.merit = self.merit, updated_merit(self.merit, excess, missed)
            if self.merit < 0.1 <= before:
                log.warning("The model is poor, so the agent learns from real data for now.")
            metrics |= {"excess_error": excess, "unexplained": missed, "merit": self.merit}
        is_due = len(buffer) - real.rows < HINT_ROWS <= len(buffer)
        if is_due and not self._has_own_state:
            rows = buffer.newest(HINT_ROWS)
            if gain_from_the_past(self.env, rows) > CLEAR_GAIN:
                log.warning("%s", advice(self.spaces))
        return prefixed("model", metrics)

    def fit_model(self) -> Metrics:
        metrics = self._fit_when_due()
        if self.env is not None:
            noise_scale = annealed(self.config.model.noise_scale, self.round_progress)
            penalty, clock = self.config.offline.penalty * self.is_offline, self.episode_clock()
            bonuses = self._curiosity(self.env), self._disagreement_bonus(self.env)
            margin = annealed(self.config.model.margin, self.round_progress)
            self.distortion = Distortion(penalty, noise_scale, clock, *bonuses, margin)
        return prefixed("model", metrics)

    def _fit_when_due(self) -> Metrics:
        rows, slots = self.fresh, self.fresh_slots
        if self.merit < HOPELESS_MERIT and self.rounds % HOPELESS_ROUNDS:
            self.unfitted_rows += rows.rows
            return {}
        if self.unfitted_rows:
            slots = self.real_buffer.newest_slots(self.unfitted_rows + rows.rows)
            rows, self.unfitted_rows = self.real_buffer.data.select(slots), 0
        return self._fit(rows, slots)

    def _fit(self, fresh: Batch, slots: Tensor) -> Metrics:
        if self.env is None:
            return {}
        with self.stopwatch.phase("model"):
            metrics = self.env.model.fit(fresh, self.real_buffer) or {}
            require_finite(metrics, "model")
            self._replay = None
            self.env.observe(self.states(slots) if self._has_own_state else fresh)
        return metrics

    def _curiosity(self, env: CyberEnv) -> Curiosity | None:
        weight, rows = self.config.cyber.curiosity, self.real_buffer.data
        if not weight or self.is_offline or env.reward is not None:
            return None
        if not has_shown_only_costs(rows, self.spaces.low):
            return None
        states = self.replay().sample(LANDMARKS, self.generator).observation
        return Curiosity(weight * env.scaler.magnitude[-1], env.state_scaler.scale_input(states))

    @torch.no_grad()
    def _disagreement_bonus(self, env: CyberEnv) -> DisagreementBonus | None:
        weight = annealed(self.config.cyber.disagreement_bonus, self.round_progress)
        if not weight or self.is_offline or self.has_terminated:  # there, to doubt is to fall
            return None
        rows = self.replay().sample(LANDMARKS, self.generator)
        usual = env.disagreement(rows.observation, rows.task_action).median()
        reward = env.mean(rows.observation, rows.task_action).reward  # without its luck
        unit = reward.square().mean().sqrt().minimum(5 * reward.std())  # whatever the offset
        return DisagreementBonus(weight * unit, usual) if usual > 0 else None

    @property
    def _has_own_state(self) -> bool:
        return self.model is not None and self.model.has_own_state()

    def states(self, slots: Tensor) -> Batch:
        return with_states(self.model, self.real_buffer, slots)

    def fresh_states(self) -> Batch:
        if not self._has_own_state:
            return self.fresh
        rows = self.states(self.fresh_slots)
        return rows._replace(truncated=self.fresh.truncated[-rows.rows :])

    def replay(self) -> Buffer:
        """The real buffer as a learner sees it."""
        if not self._has_own_state:
            return self.real_buffer
        if self._replay is None:
            share = self.config.cyber.recent_share
            self._replay = Buffer(STATE_ROWS, self.device)
            self._replay.add(sampled_states(self.model, self.real_buffer, self.generator, share))
        return self._replay

    def stored_states(self, count: int, generator: Generator) -> Tensor:
        """For rollouts to start from."""
        if self._has_own_state:
            return self.replay().sample(count, generator).observation
        slots = self.real_buffer.mixed_slots((count,), generator, self.config.cyber.recent_share)
        return self.real_buffer.data.observation[slots]

    @torch.no_grad()
    def first_states(self, observations: Tensor) -> Tensor:
        return self.model.observe(None, None, observations) if self.model else observations

    def present_state(self, stream: int) -> Tensor | None:
        """Of the episode that is going on there, where the model has a state of its own."""
        if not self._has_own_state or not len(slot := self.real_buffer.latest_slot(stream)):
            return None
        return self.states(slot).next_observation

    def start_value(self, agent: Agent) -> Callable[[Tensor], Tensor]:
        return lambda observations: agent.value(self.first_states(observations.to(self.device)))


def _numbers(metrics: Metrics) -> dict[str, float]:
    return {
        name: torch.as_tensor(value, dtype=torch.float64).item() for name, value in metrics.items()
    }
