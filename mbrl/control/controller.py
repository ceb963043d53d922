"""One round of Dyna."""

import math
from collections.abc import Sequence

import torch

from mbrl.agents.actors import Actor, make_actor, uniform_actor
from mbrl.agents.exploration import exploring_actor
from mbrl.config import Config, annealed
from mbrl.control.head import Head, require_finite
from mbrl.control.plan import Outcome, Plan
from mbrl.control.real import RealSource
from mbrl.control.stopwatch import Stopwatch
from mbrl.data import Batch, Buffer, Metrics, Stateful
from mbrl.data.batch import prefixed
from mbrl.data.returns import td_errors
from mbrl.data.state import derive_seed, make_generator
from mbrl.dynamics import CyberEnv, Ensemble, Fitter
from mbrl.dynamics.checks import one_step_errors, predicted_and_real_return
from mbrl.errors import InputError
from mbrl.nets.precision import choose_precision, precision
from mbrl.tasks.task import TaskSource


class Controller(Stateful):
    """Owns all that training changes. Its heads share one real budget, buffer and model."""

    def __init__(self, config: Config, source: TaskSource | None = None, heads: int = 1) -> None:
        source = source or TaskSource(config.task)
        self.config, self.device = config, choose_device(config.device)
        self.precision = choose_precision(config.precision, self.device)
        seeds = [derive_seed(config.seed, f"head {index}") for index in range(heads)]
        self.sources = [
            RealSource(source.make(derive_seed(seed, "task")), derive_seed(seed, "actions"))
            for seed in seeds
        ]
        self.spaces = self.sources[0].task.spaces
        self.real_buffer = Buffer(config.real.capacity, self.device)
        self.env = self._make_cyber_env(source) if config.model.enabled else None
        generator = make_generator(config.seed, "fit", self.device)
        self.fitter = Fitter(self.env.ensemble, config.real.recent, generator) if self.env else None
        self.heads = [Head(self.spaces, self.env, config, seed, self.device) for seed in seeds]
        self.generator = make_generator(config.seed, "checks", self.device)
        self.stopwatch = Stopwatch()
        self.real_steps = self.rounds = 0
        self.mean_reward: float | None = None

    @property
    def progress(self) -> float:
        return self.real_steps / self.config.steps

    @property
    def cyber_steps(self) -> int:
        return sum(head.cyber_steps for head in self.heads)

    def round(self, plans: Sequence[Plan], leader: int = 0) -> Outcome:
        """Takes one plan per head. The leader's training is the one that is logged."""
        with precision(self.precision):
            return self._round(plans, leader)

    def _round(self, plans: Sequence[Plan], leader: int) -> Outcome:
        stopwatch, progress = self.stopwatch, self.progress
        foresight = annealed(self.config.foresight, progress)
        for head, plan in zip(self.heads, plans, strict=True):
            head.agent.discount = max(0.0, 1 - (1 - self.config.discount) / foresight)
            if plan.copy_from is not None:
                head.agent.load_state_dict(self.heads[plan.copy_from].agent.state_dict())

        with stopwatch.phase("collect"):
            real, mean_rewards, metrics = self._collect(plans, leader)
        with stopwatch.phase("tracking"):
            metrics |= self._check(real, self.heads[leader])
        self.real_buffer.add(real)
        for head in self.heads:
            head.agent.observe(real)
        if self.fitter is not None:
            with stopwatch.phase("model"):
                self.fitter.ensemble.observe(real)
                fit = self.fitter.fit(self.real_buffer)
            require_finite(fit, "model")
            metrics |= prefixed("model", fit)

        initial_states = torch.cat([each.initial_states for each in self.sources]).to(self.device)
        trained = [
            head.train(plan, real, self.real_buffer, initial_states, progress, stopwatch)
            for head, plan in zip(self.heads, plans, strict=True)
        ]
        self.rounds += 1
        metrics |= trained[leader]
        return self._outcome(mean_rewards, {name: float(value) for name, value in metrics.items()})

    def close(self) -> None:
        for source in self.sources:
            source.task.env.close()

    def _outcome(self, mean_rewards: list[float], metrics: dict[str, float]) -> Outcome:
        last, now = self.mean_reward, metrics["real/mean_reward"]
        reward = 0.0 if last is None else float((now > last) - (now < last))
        self.mean_reward = now
        return Outcome(self.progress, reward, mean_rewards, metrics)

    def _collect(self, plans: Sequence[Plan], leader: int) -> tuple[Batch, list[float], Metrics]:
        """Each head takes its share of the round's real steps, and all heads receive them."""
        settings, count = self.config.real, len(self.heads)
        steps = settings.steps if self.rounds else max(settings.steps, settings.warmup)
        left = self.config.steps - self.real_steps
        steps = min(steps, left)
        longest = annealed(settings.episode_steps, self.progress)
        batches, mean_rewards, metrics = [], [math.nan] * count, Metrics()
        for index, (source, plan) in enumerate(zip(self.sources, plans, strict=True)):
            if left and (share := (steps + (index + self.rounds) % count) // count):
                head = self.heads[index if plan.act_as is None else plan.act_as]
                actor, before = self._actor(head, source), source.steps
                batch, episodes = source.collect(
                    actor, share, head.agent, plan.guided_resets, longest, left
                )
                left -= source.steps - before
                batches.append(batch)
                mean_rewards[index] = float(batch.reward.mean())
                metrics |= episodes if index == leader else {}
        self.real_steps = self.config.steps - left
        real = Batch.join(batches).to(self.device)
        metrics["mean_reward"] = real.reward.mean()
        metrics["resets"] = sum(source.task.resets for source in self.sources)
        return real, mean_rewards, prefixed("real", metrics)

    def _actor(self, head: Head, source: RealSource) -> Actor:
        config, policy, random = self.config, head.agent.policy, source.random
        if self.rounds == 0 and config.real.random_warmup:
            return uniform_actor(policy, random)
        actor = make_actor(policy, random, annealed(config.real.noise_correlation, self.progress))
        if self.env is None or self.rounds == 0 or not config.real.explore:
            return actor
        return exploring_actor(actor, head.agent, self.env, config.real.explore, random)

    @torch.no_grad()
    def _check(self, real: Batch, head: Head) -> Metrics:
        """What the new real batch says of the model and the critic, before they learn from it."""
        agent, config, metrics = head.agent, self.config, Metrics()
        if self.rounds == 0:
            return {}
        if self.env is not None:
            returns = predicted_and_real_return(self.env, agent.policy.decide, real, self.generator)
            metrics |= prefixed("model", one_step_errors(self.env, real) | returns)
        if config.real.explore:
            value, next_value = agent.value(real.observation), agent.value(real.next_observation)
            advantage = td_errors(real, value, next_value, agent.discount)
            metrics["real/explored_share"] = (~real.on_policy).float().mean()
            metrics["real/explored_advantage"] = advantage[~real.on_policy].mean()
            metrics["real/ordinary_advantage"] = advantage[real.on_policy].mean()
        if config.agent.critic_dropout:
            variance = agent.value_uncertainty(real.spread().observation, self.generator)
            metrics["real/value_uncertainty"] = variance.mean()
        return metrics

    def _make_cyber_env(self, source: TaskSource) -> CyberEnv:
        config, spaces, task = self.config, self.spaces, self.sources[0].task
        termination = source.termination_function(task)
        generator = make_generator(config.seed, "model", self.device)
        sizes = (spaces.observation_size, spaces.action_size)
        ensemble = Ensemble(*sizes, config.model, generator, learn_termination=termination is None)
        reward = source.reward_function(task)
        return CyberEnv(ensemble, reward, termination, spaces.timed, config.cyber.max_disagreement)


def choose_device(name: str) -> torch.device:
    if name == "cpu":
        return torch.device("cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("The device is cuda, but PyTorch finds no GPU. Use cpu or auto.")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
