"""Fitting the ensemble to the real buffer."""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mbrl.data import Batch, Buffer, Metrics, Stateful
from mbrl.dynamics.ensemble import Ensemble, Prediction
from mbrl.nets import Soap
from mbrl.nets.averaging import Averaging

VALIDATION_ROWS = 1000
OUTLIER = 4.0  # deviations: no single row may decide a correlation
MAX_CORRELATION = 0.99  # keeps the matrix positive definite


def mixing_matrix(samples: Tensor) -> Tensor:
    """M such that white noise @ M has unit variances and the correlations of [rows, dimensions]."""
    correlation = torch.corrcoef(samples.T).nan_to_num(0) * MAX_CORRELATION  # NaN if constant
    factor: Tensor = torch.linalg.cholesky(correlation.fill_diagonal_(1), upper=True)
    return factor


class Fitter(Stateful):
    """Takes a fixed number of steps per round, so the cost does not grow with the buffer.

    Every `holdout_every`-th slot of the buffer is held out. A row never changes its slot, so
    a validation row is never trained on.
    """

    def __init__(self, ensemble: Ensemble, recent_rows: int, generator: Generator) -> None:
        self.ensemble, self.recent_rows, self.generator = ensemble, recent_rows, generator
        self.settings = ensemble.settings
        self.optimizer = Soap(ensemble.net.parameters())
        self.averaging = Averaging(ensemble.net.parameters() if self.settings.averaging > 1 else ())
        self.fitted = False

    def fit(
        self, buffer: Buffer, loss_of: Callable[[Buffer, Tensor], Tensor] | None = None
    ) -> Metrics:
        """`loss_of` stands in for `self.loss`."""
        settings, loss_of = self.settings, loss_of or self.loss
        updates = settings.updates if self.fitted else settings.first_updates
        total = torch.zeros((), device=buffer.device)
        rates = [settings.learning_rate * (1 - 0.9 * update / updates) for update in range(updates)]
        few_rows = settings.rows_per_input * len(self.ensemble.input_scaler.mean) or math.inf
        decay = settings.weight_decay * min(1, few_rows / len(buffer))
        with self.averaging.latest():
            for rate in rates:
                loss = loss_of(buffer, self.training_slots(buffer))
                self.optimizer.step(loss, rate)
                with torch.no_grad():
                    torch._foreach_mul_(self.optimizer.parameters, 1 - rate * decay)
                self.averaging.take_in(settings.averaging if self.fitted else 1)
                total += loss.detach()
        self.fitted = True
        self._correlate_noise(buffer)
        return {"loss": total / updates} | self._validate(buffer)

    def training_slots(self, buffer: Buffer) -> Tensor:
        """Each member's own draw, [members, batch]. A held-out slot gives way to a neighbour."""
        settings, period = self.settings, self.settings.holdout_every
        shape = (settings.members, settings.batch)
        slots = buffer.mixed_slots(shape, self.generator, self.recent_rows, settings.recent_share)
        back = torch.randint(1, period, shape, generator=self.generator, device=slots.device)
        return slots - back * self.is_held_out(slots)

    def is_held_out(self, slots: Tensor) -> Tensor:
        return slots % self.settings.holdout_every == self.settings.holdout_every - 1

    def validation_slots(self, buffer: Buffer) -> Tensor:
        period = self.settings.holdout_every
        stride = period * math.ceil(len(buffer) / period / VALIDATION_ROWS)
        return torch.arange(period - 1, max(len(buffer), period - 1), stride, device=buffer.device)

    def _predict(self, data: Batch, slots: Tensor) -> tuple[Prediction, Tensor, Tensor]:
        """The members' predictions for [members, rows] slots, and the truth."""
        ensemble, flat = self.ensemble, slots.flatten()
        needed = (data.observation, data.task_action, data.next_observation, data.reward)
        state, action, next_state, reward, terminated = (
            column.index_select(0, flat).unflatten(0, slots.shape)
            for column in (*needed, data.terminated)
        )
        prediction = ensemble.decode(ensemble.net.forward(ensemble.inputs(state, action)))
        target = ensemble.output_scaler.scale(ensemble.targets(state, next_state, reward))
        return prediction, target, terminated

    def loss(self, buffer: Buffer, slots: Tensor) -> Tensor:
        (mean, log_std, logit), target, terminated = self._predict(buffer.data, slots)
        error = mean - target
        if log_std is None:
            loss = (error * error).mean()
        else:  # β-NLL with β = 0.5: the weight keeps hard rows from being written off as noise
            std = log_std.exp()
            score = error / std
            loss = (torch.addcmul(log_std, score, score, value=0.5) * std.detach()).mean()
        if logit is not None:
            loss = loss + 0.25 * binary_cross_entropy_with_logits(logit, terminated.float())
        return loss

    @torch.no_grad()
    def _correlate_noise(self, buffer: Buffer) -> None:
        """One surprise, such as a contact, moves many observations together.

        Independent noise would instead lead rollouts to states that the task cannot be in.
        """
        if self.ensemble.mixing is None:
            return
        (mean, log_std, _), target, _ = self._predict(buffer.data, self.training_slots(buffer))
        if log_std is not None:
            scores = ((target - mean) / log_std.exp()).flatten(0, 1).clamp(-OUTLIER, OUTLIER)
            self.ensemble.mixing.copy_(mixing_matrix(scores))

    @torch.no_grad()
    def _validate(self, buffer: Buffer) -> Metrics:
        slots, settings = self.validation_slots(buffer), self.settings
        if len(slots) == 0:
            self.ensemble.choose_elites(torch.arange(settings.elites, device=buffer.device))
            return {}
        self.ensemble.net.eval()  # a user's network may have dropout
        prediction, target, _ = self._predict(buffer.data, slots.expand(settings.members, -1))
        self.ensemble.net.train()
        errors = (prediction.mean - target).square().mean((1, 2))
        best = errors.topk(settings.elites, largest=False)
        self.ensemble.choose_elites(best.indices)
        return {"holdout_error": best.values.mean()}
