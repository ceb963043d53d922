"""The cyber source: steps of the model, as batches."""

import math

import torch
from torch import Generator, Tensor

from mbrl.agents import Policy
from mbrl.config import annealed
from mbrl.control.plan import Plan
from mbrl.control.world import World
from mbrl.data import Batch, Buffer, Metrics, Stateful
from mbrl.dynamics.rollout import to_batch

MIN_SURVIVAL = 0.2  # bounds the extra rollouts that make up for early ends


class CyberSource(Stateful):
    checkpoint_keys = ("generator", "steps", "survival")

    def __init__(self, world: World, generator: Generator) -> None:
        self.world, self.config, self.generator = world, world.config, generator
        self.steps = 0
        self.survival = 1.0  # the share of its horizon that a rollout has lately lasted

    @torch.no_grad()
    def imagine(self, policy: Policy, plan: Plan, steps: float, log: list[Metrics]) -> Batch:
        """About so many steps of the policy."""
        world, env, settings = self.world, self.world.env, self.config.cyber
        assert env is not None
        horizon = plan.horizon or round(annealed(settings.horizon, world.round_progress))
        starts = self.starts(plan, math.ceil(steps / horizon / self.survival))
        rollout = env.roll_out(policy, starts, horizon, self.generator, world.distortion)
        doubted = None
        if limit := settings.max_disagreement:
            doubts = map(env.disagreement, rollout.state, rollout.task_action)
            doubted = torch.stack(list(doubts)) > limit
        cyber, metrics = to_batch(rollout, doubted)
        self.steps += cyber.rows
        self.survival = max(MIN_SURVIVAL, cyber.rows / len(starts) / horizon)
        log.append(metrics | ({"mean_reward": cyber.reward.mean()} if cyber.rows else {}))
        return cyber

    def starts(self, plan: Plan, count: int) -> Tensor:
        """Stored real states with the plan's probability, otherwise initial states."""
        world, generator = self.world, self.generator
        stored = world.stored_states(count, generator)
        known = len(world.initial_observations)
        drawn = torch.randint(known, (count,), generator=generator, device=world.device)
        initial = world.first_states(world.initial_observations)[drawn]
        luck = torch.rand(count, 1, generator=generator, device=world.device)
        return torch.where(luck < plan.stored_starts, stored, initial)

    def gradient_starts(self, simulation_buffer: Buffer) -> Tensor:
        """For one value-gradient update, whose steps are counted here."""
        settings, progress = self.config.vg, self.world.round_progress
        self.steps += settings.rollouts * round(annealed(settings.horizon, progress))
        slots = simulation_buffer.slots((settings.rollouts,), self.generator)
        return simulation_buffer.data.observation.index_select(0, slots)

    @torch.no_grad()
    def is_doubted(self, cyber: Batch, plan: Plan) -> bool:
        if self.world.env is None or plan.max_disagreement == math.inf:
            return False
        probe = cyber.spread()
        doubt = self.world.env.disagreement(probe.observation, probe.task_action).mean()
        return bool(doubt > plan.max_disagreement)
