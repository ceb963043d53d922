"""The built-in model: the ensemble and its fitting, behind the door of `Dynamics`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from mbrl.config import Config
from mbrl.data import Batch, Buffer, Metrics, RealBuffer
from mbrl.data.seeds import make_generator
from mbrl.dynamics.base import Dynamics, Step
from mbrl.dynamics.ensemble import Ensemble, member_network
from mbrl.dynamics.final_reward import FinalReward
from mbrl.dynamics.fitting import Fitter
from mbrl.dynamics.noise import NoiseShape
from mbrl.dynamics.termination import TerminationModel
from mbrl.nets import Soap
from mbrl.tasks import Spaces

MAX_FINAL_ROWS = 5000  # the newest terminal rows that their reward is learned from
SMALL_SHARE = 0.25  # of the ensemble's updates
FULL_DISAGREEMENT = 0.05  # of the predicted variance; above it, all is the model's error
SMALL_DISAGREEMENT = 0.01  # of a state's deviation; below it, a dimension needs no margin


class Noise(NamedTuple):
    """All that is random in one step, and how much of it is used."""

    place: Tensor  # of each row among the elites' equal blocks, [rows]
    normal: Tensor  # [rows, state]
    uniform: Tensor  # for the termination, [rows]
    scale: Tensor
    margin: Tensor | None  # independent Gaussian noise that is added, [rows, state]


class EnsembleModel(Dynamics):
    """To change only the network or only the loss, override `make_network` or `loss`."""

    checkpoint_keys = ("fitter", "noise_shape", "error_share", "termination", "final_reward")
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
            make_network=None if is_batched else self.make_network,
            known=spaces.past,
        )
        fitting = make_generator(config.seed, "fit", self.device)
        self.fitter = Fitter(ensemble, fitting)
        inputs = spaces.observation_size + spaces.action_size
        self.final_reward = FinalReward(inputs, generator)
        self.noise_shape = NoiseShape(inputs, spaces.observation_size, generator)
        self.error_share = torch.zeros(spaces.observation_size, device=self.device)
        self.termination = TerminationModel(spaces, generator)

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
        self.termination.observe(fresh)
        metrics = self.fitter.fit(replay, self.loss) | self._fit_noise(replay)
        self.termination.fit(replay.data, self._updates(self.termination.optimizer), self.generator)
        ends = replay.data.select(replay.data.terminated.nonzero()[-MAX_FINAL_ROWS:, 0])
        if ends.rows:
            inputs = self.ensemble.inputs(ends.observation, ends.task_action)
            self.final_reward.fit(inputs, ends.reward, self.generator)
        return metrics

    def _updates(self, optimizer: Soap) -> int:
        """For one of the small networks beside the ensemble."""
        settings = self.settings
        return (
            math.ceil(SMALL_SHARE * settings.updates) if optimizer.count else settings.first_updates
        )

    def _fit_noise(self, replay: RealBuffer) -> Metrics:
        """The noise's shape, and how much of each dimension's spread is the model's own error.

        The members agree on the task's own noise, so their disagreement tells the two apart. A
        margin for an error that is tiny beside the state's range would only shake what is at rest.
        """
        ensemble, size = self.ensemble, self.state_size
        inputs, (mean, log_std), errors = self.fitter.residuals(replay)
        if log_std is None:
            return {}
        std = log_std[..., :size].exp()
        residuals, shape = (errors[..., :size] / std).flatten(0, 1), self.noise_shape
        loss = shape.fit(inputs, residuals, self._updates(shape.optimizer), self.generator)
        if len(mean) > 1:
            variance = mean[..., :size].var(0)
            share = (variance / std.mean(0).square()).quantile(0.5, 0)
            share = (share / FULL_DISAGREEMENT).clamp(max=1)
            to_state = ensemble.output_scaler.std[:size] / ensemble.input_scaler.std[:size]
            typical = variance.quantile(0.5, 0) * to_state.square()
            self.error_share = share * typical / (typical + SMALL_DISAGREEMENT**2)
        return {"noise_loss": loss, "error_share": self.error_share.mean()}

    def final_step_reward(self, state: Tensor, action: Tensor, reward: Tensor) -> Tensor:
        if self.final_reward.statistics is None:
            return reward
        return self.final_reward.predict(self.ensemble.inputs(state, action), reward)

    def draw_noise(
        self, steps: int, rows: int, generator: Generator, scale: float = 1, margin: float = 0
    ) -> Sequence[Any]:
        if type(self).step is not EnsembleModel.step:  # it counts on a generator
            return super().draw_noise(steps, rows, generator)
        return self._draw_noise(steps, rows, generator, scale, margin)

    def _draw_noise(
        self, steps: int, rows: int, generator: Generator, scale: float, margin: float
    ) -> list[Noise]:
        random: dict[str, Any] = {"generator": generator, "device": generator.device}
        places, shape = -(-rows // self.members) * self.members, (steps, rows, self.state_size)
        place = [torch.randperm(places, **random)[:rows] for _ in range(steps)]
        normal, uniform = torch.randn(shape, **random), torch.rand(steps, rows, **random)
        added: Any = [None] * steps
        if margin:
            added = torch.randn(shape, **random).mul_(margin * self.error_share)
        return list(map(Noise, place, normal, uniform, normal.new_full((steps,), scale), added))

    def step(
        self, state: Tensor, action: Tensor, generator: Generator | Noise, member: int | None = None
    ) -> Step:
        """The reward gets no noise: that teaches nothing, and its bounds would move its mean."""
        ensemble, noise = self.ensemble, generator
        if not isinstance(noise, Noise):
            [noise] = self._draw_noise(1, len(state), noise, scale=1, margin=0)
        inputs = ensemble.inputs(state, action)
        scaled, log_std = ensemble.predict_routed(inputs, noise.place, member)
        if log_std is not None:
            residual = self.noise_shape.sample(inputs, noise.normal) * noise.scale
            residual = residual if noise.margin is None else residual + noise.margin
            scaled = scaled + log_std.exp() * torch.constant_pad_nd(residual, (0, 1))
        outcome = ensemble.outcome(state, scaled).clamp(ensemble.low, ensemble.high)
        return self._ended(state, action, outcome, noise.uniform)

    def mean(self, state: Tensor, action: Tensor, member: int | None = None) -> Step:
        """The probability of terminating is that at the mean next state."""
        chosen = slice(None) if member is None else slice(member, member + 1)
        inputs = self.ensemble.inputs(state, action)
        scaled, log_std = self.ensemble.predict(inputs)
        if log_std is not None:
            residual = torch.constant_pad_nd(self.noise_shape.mean(inputs), (0, 1))
            scaled = scaled + log_std.exp() * residual
        step = self._ended(state, action, self.ensemble.outcome(state, scaled[chosen].mean(0)), 0.5)
        return Step(step.next_state, step.expected()[0], step.terminated, step.chance)

    def member_means(self, state: Tensor, action: Tensor) -> Tensor:
        """Each elite's centre, and its reward for a step that goes on."""
        scaled, _ = self.ensemble.predict(self.ensemble.inputs(state, action))
        return self.ensemble.outcome(state, scaled)

    def _ended(
        self, state: Tensor, action: Tensor, outcome: Tensor, uniform: Tensor | float
    ) -> Step:
        """The step to this outcome, which terminates where `uniform` is below its probability."""
        next_state, reward = outcome.split_with_sizes([self.state_size, 1], -1)
        reward, is_known = reward.squeeze(-1), self.spaces.known_termination
        if not self.termination.is_fitted or (is_known and not torch.is_grad_enabled()):
            return Step(next_state, reward, torch.zeros_like(reward, dtype=torch.bool))
        chance = self.termination.probability(state, action, next_state)
        terminated = chance > uniform
        if is_known:  # the rule decides, and takes only the probability's gradient
            return Step(next_state, reward, terminated, chance)
        final = self.final_step_reward(state, action, reward)
        sampled, mean = final.where(terminated, reward), reward.lerp(final, chance)
        return Step(next_state, sampled, terminated, chance, mean)
