"""The cyber environment: a model, stepped as if it were the task."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Generator, Tensor

from mbrl.data import Batch, Scaler, Stateful
from mbrl.data.scaler import RESOLUTION
from mbrl.dynamics.base import Dynamics, Step
from mbrl.dynamics.clock import Clock
from mbrl.dynamics.curiosity import Curiosity, DisagreementBonus
from mbrl.dynamics.rollout import Decision, Rollout, imagine
from mbrl.tasks.history import with_history, without_history
from mbrl.tasks.spaces import TIME_STEP
from mbrl.tasks.termination import TransitionFunction, never_ends


class Decider(Protocol):
    def draw_noise(self, steps: int, rows: int, generator: Generator) -> Sequence[Any]: ...

    def decide(self, observation: Tensor, memory: Tensor | None, generator: Any) -> Decision: ...


class Distortion(NamedTuple):
    """How the model that an agent trains in differs from the one that is measured."""

    penalty: float = 0.0  # reward lost per unit of disagreement, relative to the rewards' size
    noise_scale: float = 1.0
    clock: Clock | None = None
    curiosity: Curiosity | None = None
    bonus: DisagreementBonus | None = None
    margin: float = 0.0


UNDISTORTED = Distortion()


def changes(rows: Batch) -> Tensor:
    """The change of state, and the reward: [rows, state + 1]."""
    return torch.cat([rows.next_observation - rows.observation, rows.reward[:, None]], -1)


def _paid(step: Step, extra: Tensor) -> Step:
    return replace(step, reward=step.reward + extra, mean_reward=step.expected()[0] + extra)


class CyberEnv(Stateful):
    """Applies what is known of the task (reward, termination, clock, past) over a model's step.

    It also measures the model, in units that are the same for every model. All batches here hold
    states.
    """

    checkpoint_keys = ("model", "scaler", "state_scaler")

    def __init__(
        self,
        model: Dynamics,
        reward: TransitionFunction | None = None,
        termination: TransitionFunction | None = None,
    ) -> None:
        self.model, self.reward, self.termination = model, reward, termination
        self.spaces = model.agent_spaces
        self.scaler = Scaler(model.state_size + 1).to(model.device)  # of the real `changes`
        self.state_scaler = Scaler(model.state_size).to(model.device)

    def roll_out(
        self,
        policy: Decider,
        starts: Tensor,
        horizon: int,
        generator: Generator,
        distortion: Distortion = UNDISTORTED,
        member: int | None = None,
    ) -> Rollout:
        action_noise = policy.draw_noise(horizon, len(starts), generator)
        widths = distortion.noise_scale, distortion.margin
        model_noise = self.model.draw_noise(horizon, len(starts), generator, *widths)
        advance = partial(self.step, member=member, distortion=distortion)
        rollout = imagine(advance, policy.decide, starts, action_noise, model_noise)
        bonus = distortion.bonus
        return rollout if bonus is None else bonus.added_to(rollout, self.disagreement)

    def step(
        self,
        state: Tensor,
        action: Tensor,
        generator: Generator,
        member: int | None = None,
        distortion: Distortion = UNDISTORTED,
    ) -> Step:
        """One differentiable step for [rows, ...], in the task's units."""
        step = self._with_known(state, action, self.model.step(state, action, generator, member))
        penalty, clock, curiosity = distortion.penalty, distortion.clock, distortion.curiosity
        if penalty:
            fine = penalty * self.scaler.magnitude[-1] * self.disagreement(state, action)
            step = _paid(step, -fine)
        if curiosity is not None:
            step = _paid(step, curiosity.bonus(step.next_state, self.state_scaler))
        return step if clock is None else clock.limited(state, step)

    def mean(self, state: Tensor, action: Tensor) -> Step:
        return self._with_known(state, action, self.model.mean(state, action))

    def _with_known(self, state: Tensor, action: Tensor, step: Step) -> Step:
        next_state, reward, terminated = step.next_state, step.reward, step.terminated
        chance, mean_reward = step.chance, step.mean_reward
        if self.spaces.timed:  # the clock is known, and carries on from the start state's
            next_state = torch.cat([next_state[:, :-1], state[:, -1:] + TIME_STEP], -1)
        plain = without_history(self.spaces, next_state)
        next_state = with_history(self.spaces, plain, state, action)
        seen, following = state, next_state
        if self.reads_observations:
            seen, following = self.model.decode(state), self.model.decode(next_state)
        if self.reward is not None:
            reward, mean_reward = self.reward(seen, action, following).float(), None
        if self.termination is None:
            return Step(next_state, reward, terminated, chance, mean_reward)

        terminated = self.termination(seen, action, following.detach()).bool()
        final = self.model.final_step_reward(state, action, step.reward)
        if self.reward is None:
            reward = final.where(terminated, reward)
        if chance is None or not chance.requires_grad:
            return Step(next_state, reward, terminated, None, mean_reward)
        # A rule has no gradient, so the model's probability lends its own, and changes no value.
        slope = chance - chance.detach()
        mean_reward = reward + slope * (final - step.reward).detach()
        return Step(next_state, reward, terminated, terminated + slope, mean_reward)

    @property
    def reads_observations(self) -> bool:
        return self.reward is not None or self.termination not in (None, never_ends)

    def shown(self, state: Tensor) -> Tensor:
        """What a long prediction is judged by: the plain observation, or the state for images."""
        if self.model.spaces.images or not self.model.shows_observations():
            return state
        return without_history(self.model.spaces, self.model.decode(state))

    @property
    def is_fitted(self) -> bool:
        return bool(self.scaler.count > 0)

    def observe(self, real: Batch) -> None:
        self.scaler.update(changes(real))
        self.state_scaler.update(real.observation)

    def units(self, real: Batch | None = None) -> Tensor:
        """What each of the `changes` is measured in: its deviation, so far or in the given rows.

        A change that is always the same, as of a clock or a goal, has only rounding for a
        deviation, and takes its state's. What has never varied at all has an infinite unit.
        """
        deviation, states = self.scaler.true_variance.sqrt().float(), self.state_scaler
        if real is not None:
            deviation = deviation.maximum(
                (changes(real) - self.scaler.mean).square().mean(0).sqrt()
            )
        rounding = RESOLUTION * torch.cat([states.magnitude, self.scaler.magnitude[-1:]])
        of_state = torch.constant_pad_nd(states.true_variance.sqrt().float(), (0, 1))
        return deviation.where(deviation > rounding, of_state.where(of_state > rounding, torch.inf))

    def errors(self, real: Batch) -> Tensor:
        """The mean prediction minus the truth, in `units`: [rows, state + 1]."""
        state, action, following = real.observation, real.task_action, real.next_observation
        predicted, reward, _ = self.mean(state, action)
        if self.reward is not None:  # judged alone, and not with the predicted state's error
            reward = self.reward(self.model.decode(state), action, self.model.decode(following))
        errors = torch.cat([predicted - following, (reward - real.reward)[:, None]], -1)
        return errors / self.units(real)

    def disagreement(self, state: Tensor, action: Tensor) -> Tensor:
        """The deviation between the members' means, in `units`: [rows]."""
        means = self.model.member_means(state, action)
        variance = ((means - means.mean(0)) / self.units()).square().mean((0, 2))
        return variance.where(variance != 0, 0).sqrt()  # no infinite slope where they agree
