"""One round of Dyna, for one agent."""

import copy
from collections.abc import Sequence

from mbrl.agents import Agent
from mbrl.config import annealed
from mbrl.control.acting import real_actor
from mbrl.control.checks import check_agent
from mbrl.control.cyber import CyberSource
from mbrl.control.phases import Phases
from mbrl.control.plan import Outcome, Plan, quota
from mbrl.control.real import Collected, RealSource
from mbrl.control.scheduler import Scheduler
from mbrl.control.world import World
from mbrl.data import Batch, Buffer, Metrics, Stateful
from mbrl.data.batch import prefixed
from mbrl.data.seeds import make_generator
from mbrl.learners import Learner, ValueGradient
from mbrl.learners.replay_critic import ReplayCritic
from mbrl.learners.tracking import track
from mbrl.nets.averaging import follow_average
from mbrl.nets.compiling import compiling


class Controller(Stateful):
    """Acts and learns with the parts that it is given. A planner alone has no learner."""

    checkpoint_keys = (
        *("real", "cyber", "simulation_buffer", "learner", "value_gradient"),
        *("replay_critic", "averaged_policy", "tracking_generator"),
    )

    def __init__(
        self,
        world: World,
        seed: int,
        real: RealSource,
        learner: Learner | None,
        value_gradient: ValueGradient | None,
        replay_critic: ReplayCritic | None,
    ) -> None:
        self.world, self.config, self.real = world, world.config, real
        self.learner, self.value_gradient = learner, value_gradient
        self.replay_critic = replay_critic
        self.cyber = CyberSource(world, make_generator(seed, "cyber", world.device))
        self.simulation_buffer = Buffer(self.config.cyber.capacity, world.device)
        self.tracking_generator = make_generator(seed, "tracking", world.device)
        is_averaged = max(self.config.agent.averaging[:2]) > 1
        self.averaged_policy = (
            copy.deepcopy(learner.agent.policy) if learner and is_averaged else None
        )

    def round(self, scheduler: Scheduler) -> dict[str, float]:
        """The real steps come first, so the schedule sees what the last round's training did."""
        outcome = self.act(scheduler.plans[0])
        [plan] = scheduler.replan(outcome)
        return outcome.metrics | self.learn(plan)

    def act(self, plan: Plan) -> Outcome:
        with self.world.settled("act"):
            self.prepare()
            fresh = self.collect(plan, self.world.decisions_due, self.world.steps_left)
            return self.examine([fresh])

    def learn(self, plan: Plan) -> dict[str, float]:
        with self.world.settled("learn"):
            fit = self.world.fit_model()
            return self.world.end_round(fit | self.train(plan, self.world.fresh_states()))

    def train(self, plan: Plan, real: Batch) -> Metrics:
        """The learner on real data; then, in turns, any replays, cyber data and value gradients."""
        if (learner := self.learner) is None:
            return {}
        world, value_gradient, simulation = self.world, self.value_gradient, self.simulation_buffer
        due, progress = quota(self.config, plan, real.rows, world.merit), world.round_progress
        phases = self._begin_training(learner.agent, real)
        if self.config.real.learn:
            with phases.run("real") as log:
                log.append(learner.update(real, world.replay(), progress))
        for _ in range(due.turns):
            if due.replays and self.replay_critic:
                with phases.run("real") as log:
                    log.append(self.replay_critic.update(world.replay(), due.replays, progress))
            if not due.cyber_steps:
                continue
            with phases.run("cyber") as log:
                cyber = self.cyber.imagine(learner.agent.policy, plan, due.cyber_steps, log)
                if cyber.rows == 0:
                    continue
                if self.cyber.is_doubted(cyber, plan):
                    break
                simulation.add(cyber)
                if self.config.cyber.learn:
                    log.append(learner.update(cyber, simulation, progress))
            with phases.run("vg") as log:
                for _ in range(due.value_gradients):
                    assert value_gradient is not None
                    starts = self.cyber.gradient_starts(simulation)
                    log.append(value_gradient.update(starts, progress, world.distortion))
        return self._end_training(learner.agent, real, phases.metrics())

    @property
    def agent(self) -> Agent | None:
        """With the latest policy, which acts and so shows the model what it exploits."""
        return self.learner.agent if self.learner else None

    @property
    def averaged_agent(self) -> Agent | None:
        """With the policy that is evaluated and saved."""
        if self.agent is None or self.averaged_policy is None:
            return self.agent
        return self.agent.with_policy(self.averaged_policy)

    def prepare(self) -> None:
        """Before the first round, the scalers and the model learn from any given rows."""
        given = self.world.learn_given_rows()
        if self.agent is not None:
            self.agent.discount = self.world.discount
            if given is not None:
                self.agent.observe(given)

    def collect(
        self, plan: Plan, decisions: int, most_steps: int, agent: Agent | None = None
    ) -> Collected | None:
        """The only place where training steps the task. Another `agent` may lend its policy."""
        if not (decisions and most_steps):
            return None
        world, agent, settings = self.world, agent or self.agent, self.config.real
        # Held noise is for the model. It spoils likelihood ratios, and returns of several steps.
        trust = world.merit * (plan.real_share < 1)
        hold = trust * annealed(settings.noise_correlation, world.progress)
        with world.stopwatch.phase("collect"):
            actor = real_actor(world, agent, self.real, hold)
            worth = world.start_value(agent) if agent and plan.guided_resets else None
            short = annealed(settings.episode_steps, world.progress)
            return self.real.collect(actor, decisions, most_steps, short, worth, plan.guided_resets)

    def examine(self, pieces: Sequence[Collected | None]) -> Outcome:
        """Stores the real rows, and tests the model and the agent on them before they learn."""
        world = self.world
        if world.is_offline:
            return world.replay_given_rows(len(pieces))
        metrics = world.take_in(pieces, self.real.stream)
        with world.stopwatch.phase("tracking"), compiling(None):
            real = world.fresh_states()
            metrics |= world.check_model(real)
            if self.agent is not None and world.rounds:
                metrics |= check_agent(self.agent, world.env, real, self.config, world.generator)
        return world.outcome(pieces, metrics)

    def _begin_training(self, agent: Agent, real: Batch) -> Phases:
        agent.observe(real)
        agent.discount = self.world.discount
        min_std = annealed(self.config.agent.min_std, self.world.round_progress)
        probe = real.spread() if self.world.env else None
        return Phases(agent, probe, min_std, self.world.stopwatch)

    def _end_training(self, agent: Agent, real: Batch, metrics: Metrics) -> Metrics:
        progress = self.world.round_progress
        if self.averaged_policy is not None:
            span = annealed(self.config.agent.averaging, progress)
            follow_average(self.averaged_policy, agent.policy, span)
        if self.value_gradient is not None and agent.policy.continuous:
            with self.world.stopwatch.phase("tracking"), compiling(None):  # too rare to pay
                starts = real.spread(self.config.vg.rollouts).observation
                found = track(self.value_gradient, starts, progress, self.tracking_generator)
            metrics = prefixed("vg", found) | metrics  # applied updates have their own `grad_norm`
        return metrics | {"agent/discount": agent.discount}
