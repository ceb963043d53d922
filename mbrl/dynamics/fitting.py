"""Fitting the ensemble to the real buffer."""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor, nn

from mbrl.data import Buffer, Metrics, Stateful
from mbrl.dynamics.ensemble import Ensemble, Prediction
from mbrl.dynamics.noise import gaussian_crps
from mbrl.nets import Soap
from mbrl.nets.averaging import follow_average
from mbrl.nets.compiling import compilable

VALIDATION_ROWS, LINEAR_BATCHES = 1000, 4
HASH_MODULUS = 2**31 - 1  # a prime
ROWS_PER_WEIGHT = 0.4  # of a layer; so few rows need all the weight decay


def _rows(buffer: Buffer, slots: Tensor) -> list[Tensor]:
    """What is learned from [members, rows] slots, with one member's rows after another's."""
    data, flat = buffer.data, slots.flatten()
    needed = (data.observation, data.task_action, data.next_observation, data.reward)
    return [column.index_select(0, flat) for column in (*needed, data.terminated)]


class Fitter(Stateful):
    """Takes a fixed number of steps per round, so the cost does not grow with the buffer.

    One slot in each block of `holdout_every` is held out. A transition never changes its slot, so
    one that is used for validation is never trained on.
    """

    checkpoint_keys = ("ensemble", "generator", "optimizer", "fitted")

    def __init__(self, ensemble: Ensemble, generator: Generator) -> None:
        self.ensemble, self.generator = ensemble, generator
        self.settings, self.device = ensemble.settings, generator.device
        self.optimizer = Soap(ensemble.net.parameters())
        self.fitted = False

    def fit(
        self, buffer: Buffer, loss_of: Callable[[Buffer, Tensor], Tensor] | None = None
    ) -> Metrics:
        """`loss_of` stands in for `self.loss`."""
        settings, loss_of = self.settings, loss_of or self.loss
        updates = settings.updates if self.fitted else settings.first_updates
        total = torch.zeros((), device=buffer.device)
        decay = settings.weight_decay * self._room_to_overfit(buffer)
        span = settings.averaging if self.fitted else 1
        fall = 0.9 if span == 1 else 0  # either that or the average quiets the steps' noise
        self._fit_linear(buffer)
        for update in range(updates):
            loss = loss_of(buffer, self.training_slots(buffer))
            self.optimizer.step(loss, settings.learning_rate * (1 - fall * update / updates), decay)
            follow_average(self.ensemble.average, self.ensemble.net, span)
            total += loss.detach()
        self.fitted = True
        metrics: Metrics = {"loss": total / updates, "weight_decay": decay}
        return metrics | self._validate(buffer)

    @torch.no_grad()
    def _room_to_overfit(self, buffer: Buffer) -> float:
        """The share of the weight decay to apply.

        It falls as 1/N, down to the share of the reward's variance that the model misses.
        """
        settings = self.settings
        slots = buffer.slots((settings.members, settings.batch), self.generator)
        (mean, _), target = self._predict(self.ensemble.average, *_rows(buffer, slots))
        missed = float((mean - target)[..., -1].square().mean())
        return min(1, max(ROWS_PER_WEIGHT * max(settings.hidden) ** 2 / len(buffer), missed))

    @torch.no_grad()
    def residuals(self, buffer: Buffer) -> tuple[Tensor, Prediction, Tensor]:
        """For some training transitions: the inputs, and all members' predictions and errors."""
        rows = _rows(
            buffer, self.training_slots(buffer).flatten().expand(self.settings.members, -1)
        )
        prediction, target = self._predict(self.ensemble.average, *rows)
        return self.ensemble.inputs(*rows[:2]), prediction, target - prediction.mean

    def training_slots(self, buffer: Buffer) -> Tensor:
        """Each member's own draw, [members, batch]. A held-out slot gives way to a neighbour."""
        settings, period = self.settings, self.settings.holdout_every
        shape = (settings.members, settings.batch)
        slots = buffer.mixed_slots(shape, self.generator, settings.recent_share)
        shift = torch.randint(1, period, shape, generator=self.generator, device=slots.device)
        neighbour = slots - slots % period + (slots + shift) % period
        neighbour = neighbour * (neighbour < len(buffer))  # slot 0 is never held out
        return neighbour.where(self.is_held_out(slots), slots)

    def is_held_out(self, slots: Tensor) -> Tensor:
        return slots == self._held_out_slot(slots // self.settings.holdout_every)

    def validation_slots(self, buffer: Buffer) -> Tensor:
        blocks = math.ceil(len(buffer) / self.settings.holdout_every)
        stride = math.ceil(blocks / VALIDATION_ROWS)
        slots = self._held_out_slot(torch.arange(0, blocks, stride, device=buffer.device))
        return slots[slots < len(buffer)]

    def _held_out_slot(self, block: Tensor) -> Tensor:
        """Its place in the block is pseudo-random, by a hash of the block's number.

        A fixed place would hide the same step of every episode whose length is a multiple of the
        block's, such as the last step of an episode of 1,000.
        """
        period = self.settings.holdout_every
        hashed = (block * 48_271 % HASH_MODULUS).square() % HASH_MODULUS
        return (block + 1) * period - 1 - hashed % period

    def _predict(self, net: nn.Module, *rows: Tensor) -> tuple[Prediction, Tensor]:
        """The members' predictions for their `_rows`, and the truth."""
        ensemble, shape = self.ensemble, (self.settings.members, -1)
        state, action, next_state, reward, terminated = (each.unflatten(0, shape) for each in rows)
        prediction = ensemble.predict(ensemble.inputs(state, action), net)
        target = ensemble.output_scaler.scale(ensemble.targets(state, next_state, reward))
        # Given data may lack what follows a termination, and then repeats the observation.
        is_lost = (terminated & (next_state == state).all(-1))[..., None]
        target[..., :-1] = prediction.mean[..., :-1].detach().where(is_lost, target[..., :-1])
        # A final reward is learned apart, so here it is no error.
        target[..., -1] = prediction.mean[..., -1].detach().where(terminated, target[..., -1])
        return prediction, target

    def loss(self, buffer: Buffer, slots: Tensor) -> Tensor:
        return self._loss(*_rows(buffer, slots))

    @compilable
    def _loss(self, *rows: Tensor) -> Tensor:
        (mean, log_std), target = self._predict(self.ensemble.net, *rows)
        error = mean - target
        if log_std is None:
            return (error * error).mean()
        of_state = gaussian_crps(error[..., :-1], log_std[..., :-1].exp()).sum(-1).mean()
        # Only a squared error keeps the mean of a rare reward. So the reward takes β-NLL with
        # β = 0.5 (Seitzer et al., 2022), and one deviation for all transitions.
        shared = log_std[..., -1].mean(1, keepdim=True)
        std = shared.exp()
        of_reward = ((shared + 0.5 * (error[..., -1] / std).square()) * std.detach()).mean()
        return (of_state + of_reward) / error.shape[-1]

    def _fit_linear(self, buffer: Buffer) -> None:
        """On rows that go on, since a terminal one may lack its outcome."""
        if (linear := (ensemble := self.ensemble).linear) is not None:
            slots = torch.cat([self.training_slots(buffer) for _ in range(LINEAR_BATCHES)])
            state, action, *outcome, _ = _rows(buffer, slots[~buffer.data.terminated[slots]])
            inputs, targets = torch.cat([state, action], -1), ensemble.targets(state, *outcome)
            linear.update(inputs, targets, ensemble.input_scaler, ensemble.output_scaler)

    @torch.no_grad()
    def _validate(self, buffer: Buffer) -> Metrics:
        slots, settings = self.validation_slots(buffer), self.settings
        if len(slots) == 0:
            self.ensemble.choose_elites(torch.arange(settings.elites, device=buffer.device))
            return {}
        slots = slots.expand(settings.members, -1)
        prediction, target = self._predict(self.ensemble.average, *_rows(buffer, slots))
        errors = (prediction.mean - target).square().mean((1, 2))
        best = errors.topk(settings.elites, largest=False)
        self.ensemble.choose_elites(best.indices)
        return {"holdout_error": best.values.mean()}
