"""One agent's part of a round."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mbrl.agents import Agent
from mbrl.config import Config, annealed
from mbrl.control.collector import Collector, MakeActor, Round
from mbrl.control.phases import Phases
from mbrl.control.plan import Plan
from mbrl.control.real import RealSource
from mbrl.data import Batch, Buffer, Metrics
from mbrl.data.seeds import make_generator
from mbrl.dynamics import CyberEnv
from mbrl.learners import Learner, ValueGradient
from mbrl.nets.averaging import Averaging

EXTRA_REAL_UPDATES = 3  # per round, in place of a model without merit
MIN_SURVIVAL = 0.2  # bounds the extra rollouts that make up for early ends


class Trainer(Collector):
    """Acts, and learns with the parts that it is given."""

    unsaved = ("env",)

    def __init__(
        self,
        config: Config,
        seed: int,
        source: RealSource,
        make_actor: MakeActor,
        learner: Learner,
        env: CyberEnv | None,
        value_gradient: ValueGradient | None,
    ) -> None:
        super().__init__(config, source, make_actor)
        self.learner, self.env, self.value_gradient = learner, env, value_gradient
        self.simulation_buffer = Buffer(config.cyber.capacity, learner.device)
        self.generator = make_generator(seed, "cyber", learner.device)
        self.tracking_generator = make_generator(seed, "tracking", learner.device)
        if max(config.agent.averaging[:2]) > 1:
            self.averaging = Averaging(self.agent.trainable(self.agent.policy))
        self.survival = 1.0  # the share of its horizon that a rollout has lately lasted

    @property
    def agent(self) -> Agent:
        return self.learner.agent

    def begin(self, plans: Sequence[Plan], leader: int, progress: float) -> None:
        super().begin(plans, leader, progress)
        self.agent.discount = self.config.discount_at(progress, self.agent.reward_steadiness)

    def train(self, now: Round) -> Metrics:
        """The learner on real data; then, in turns, on cyber data and by value gradients."""
        config, progress = self.config, now.progress
        self.agent.observe(now.real)
        probe = now.real.spread() if self.env else None
        phases = Phases(self.agent, probe, annealed(config.agent.min_std, progress), now.stopwatch)
        # A warm-up earns no more cyber training than an ordinary round.
        wanted = self.plan.cyber_steps(min(now.real.rows, config.real.steps)) if self.env else 0
        wanted = round(math.ceil(wanted * config.effort) * now.merit)
        is_only_real = bool(self.env) and not (wanted or self.cyber_steps)
        self.learner.least_weight = 1.0 if is_only_real else 1 - now.merit
        for _ in range(config.real.learn * round(1 + EXTRA_REAL_UPDATES * (1 - now.merit))):
            with phases.run("real") as log:
                log.append(self.learner.update(now.real, now.real_buffer, progress))
        self.learner.least_weight = 0.0
        self._train_in_model(wanted, now, phases)
        return phases.metrics()

    def _train_in_model(self, wanted: int, now: Round, phases: Phases) -> None:
        config, progress = self.config, now.progress
        turns = math.ceil(wanted / config.cyber.batch)
        for _ in range(turns):
            with phases.run("cyber") as log:
                cyber = self._imagine(wanted / turns, now, log)
                if cyber.rows == 0:
                    continue
                if self._is_doubted(cyber):
                    break
                self.simulation_buffer.add(cyber)
                if config.cyber.learn:
                    log.append(self._learn_from_cyber(cyber, progress))
            with phases.run("vg") as log:
                for _ in range(math.ceil(config.vg.updates * wanted / turns / config.cyber.batch)):
                    log.append(self._apply_value_gradient(progress))

    def take_over(self, other: "Trainer") -> None:
        """Becomes a copy of the other's agent, with its optimisers but not its random numbers."""
        pairs = ((self.learner, other.learner), (self.value_gradient, other.value_gradient))
        for own, others in (*pairs, (self.averaging, other.averaging)):
            if own is not None and others is not None:
                state = copy.deepcopy(others.state_dict())
                own.load_state_dict({key: v for key, v in state.items() if "random" not in v})

    def start_states(self, plan: Plan, count: int, real: Buffer, initial_states: Tensor) -> Tensor:
        """Stored real states with the plan's probability, otherwise initial states."""
        config, generator, device = self.config, self.generator, real.device
        slots = real.mixed_slots((count,), generator, config.real.recent, config.cyber.recent_share)
        drawn = torch.randint(len(initial_states), (count,), generator=generator, device=device)
        stored = torch.rand(count, 1, generator=generator, device=device) < plan.stored_starts
        return torch.where(stored, real.data.observation[slots], initial_states[drawn])

    def _learn_from_cyber(self, cyber: Batch, progress: float) -> Metrics:
        if self.value_gradient and self.config.vg.shared_bonus and self.config.vg.updates:
            cyber = cyber._replace(reward=cyber.reward + self.value_gradient.bonus(cyber))
        return self.learner.update(cyber, self.simulation_buffer, progress)

    def _imagine(self, steps: float, now: Round, log: list[Metrics]) -> Batch:
        assert self.env is not None
        horizon = self.plan.horizon or round(annealed(self.config.cyber.horizon, now.progress))
        rollouts = math.ceil(steps / horizon / self.survival)
        starts = self.start_states(self.plan, rollouts, now.real_buffer, now.initial_states)
        cyber, metrics = self.env.rollout(self.agent.policy.decide, starts, horizon, self.generator)
        self.cyber_steps += cyber.rows
        self.survival = max(MIN_SURVIVAL, cyber.rows / rollouts / horizon)
        log.append(metrics | ({"mean_reward": cyber.reward.mean()} if cyber.rows else {}))
        return cyber

    @torch.no_grad()
    def _is_doubted(self, cyber: Batch) -> bool:
        if self.env is None or self.plan.max_disagreement == math.inf:
            return False
        probe = cyber.spread()
        doubt = self.env.disagreement(probe.observation, probe.task_action).mean()
        return bool(doubt > self.plan.max_disagreement)

    def _apply_value_gradient(self, progress: float) -> Metrics:
        assert self.value_gradient is not None
        settings = self.config.vg
        starts = self.simulation_buffer.sample(settings.rollouts, self.generator).observation
        self.cyber_steps += settings.rollouts * round(annealed(settings.horizon, progress))
        return self.value_gradient.update(starts, progress)
