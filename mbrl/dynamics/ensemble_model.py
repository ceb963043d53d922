"""The built-in model: the ensemble and its fitting, behind the door of `Dynamics`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Generator, Tensor, nn

from mbrl.config import Config
from mbrl.data import Batch, Buffer, Metrics, RealBuffer
from mbrl.data.seeds import make_generator
from mbrl.dynamics.base import Dynamics, Step
from mbrl.dynamics.ensemble import Ensemble, Noise, member_network
from mbrl.dynamics.final_reward import FinalReward
from mbrl.dynamics.fitting import Fitter
from mbrl.tasks import Spaces

MAX_FINAL_ROWS = 5000  # the newest terminal rows that their reward is learned from


class EnsembleModel(Dynamics):
    """To change only the network or only the loss, override `make_network` or `loss`."""

    checkpoint_keys = ("fitter", "final_reward", "terminates")
    unsaved = ("ensemble",)  # its fitter saves it
    differentiable = True
    has_members = True  # also with one, whose disagreement is 0

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.members = config.model.elites
        is_batched = type(self).make_network is EnsembleModel.make_network
        updates = math.ceil(config.model.updates * config.effort)
        self.settings = settings = config.model.model_copy(update={"updates": updates})
        self.ensemble = ensemble = Ensemble(
            *(spaces.observation_size, spaces.action_size, settings, generator),
            learn_termination=not spaces.known_termination,
            make_network=None if is_batched else self.make_network,
            known=spaces.past,
        )
        fitting = make_generator(config.seed, "fit", self.device)
        self.fitter = Fitter(ensemble, fitting)
        inputs = spaces.observation_size + spaces.action_size
        self.final_reward = FinalReward(inputs, generator)
        self.terminates = False  # by a chance that it has learned, once a real step has

    def make_network(self, inputs: int, outputs: int) -> nn.Module:
        """One member's network, [rows, inputs] → [rows, outputs], on scaled values."""
        sizes = [inputs, *self.settings.hidden, outputs]
        return member_network(sizes, self.settings, self.generator)

    def loss(self, replay: Buffer, slots: Tensor) -> Tensor:
        """Of one gradient step, on each member's own rows: `replay.data` at [members, batch]."""
        return self.fitter.loss(replay, slots)

    def next_slots(self, replay: Buffer, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The slots one step later, and where those go on with the episode and are not held out."""
        following = (slots + 1) % len(replay)
        return following, ~replay.data.ended[slots] & ~self.fitter.is_held_out(following)

    def held_out_slots(self, replay: RealBuffer) -> Tensor:
        return self.fitter.validation_slots(replay)

    def fit(self, fresh: Batch, replay: RealBuffer) -> Metrics:
        self.ensemble.observe(fresh)
        metrics = self.fitter.fit(replay, self.loss)
        slots = replay.data.terminated.nonzero()[:, 0]
        ends = replay.data.select(slots[~self.fitter.is_held_out(slots)][-MAX_FINAL_ROWS:])
        if ends.rows:
            inputs = self.ensemble.inputs(ends.observation, ends.task_action)
            self.final_reward.fit(inputs, ends.reward, self.generator)
            self.terminates = self.ensemble.learn_termination
        return metrics

    def with_final_reward(
        self, state: Tensor, action: Tensor, reward: Tensor, terminated: Tensor
    ) -> Tensor:
        if self.final_reward.statistics is None:
            return reward
        final = self.final_reward.predict(self.ensemble.inputs(state, action), reward)
        return final.where(terminated, reward)

    def draw_noise(
        self, steps: int, rows: int, generator: Generator, scale: float
    ) -> Sequence[Any]:
        if type(self).step is not EnsembleModel.step:  # it counts on a generator
            return super().draw_noise(steps, rows, generator, scale)
        return self.ensemble.draw_noise(steps, rows, generator, scale)

    def step(
        self, state: Tensor, action: Tensor, generator: Generator | Noise, member: int | None = None
    ) -> Step:
        ensemble, noise = self.ensemble, generator
        if not isinstance(noise, Noise):
            [noise] = ensemble.draw_noise(1, len(state), noise, 1.0)
        inputs = ensemble.inputs(state, action)
        next_state, reward, logit = ensemble.sample(state, inputs, noise, member)
        if logit is None or not self.terminates:
            return Step(next_state, reward, torch.zeros_like(reward, dtype=torch.bool))
        chance, final = logit.sigmoid(), self.final_reward.predict(inputs, reward)
        terminated = noise.uniform < chance
        sampled, mean = final.where(terminated, reward), reward.lerp(final, chance)
        return Step(next_state, sampled, terminated, chance, mean)

    def mean(self, state: Tensor, action: Tensor, member: int | None = None) -> Step:
        chosen = slice(None) if member is None else slice(member, member + 1)
        outcome, chance = (each[chosen].mean(0) for each in self._means(state, action))
        return Step(outcome[:, :-1], outcome[:, -1], chance > 0.5, chance)

    def member_means(self, state: Tensor, action: Tensor) -> Tensor:
        return self._means(state, action)[0]

    def _means(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Each elite's expected outcome, and its chance of terminating."""
        inputs = self.ensemble.inputs(state, action)
        mean, _, logit = self.ensemble.predict(inputs)
        outcome = self.ensemble.outcome(state, mean)
        if logit is None or not self.terminates:
            return outcome, torch.zeros_like(outcome[..., 0])
        reward, chance = outcome[..., -1], logit.sigmoid()
        reward = reward.lerp(self.final_reward.predict(inputs, reward), chance)
        return torch.cat([outcome[..., :-1], reward[..., None]], -1), chance
