"""Whether a step terminates, judged from the state that it leads to."""

import math

import torch
from torch import Generator, Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mbrl.data import Batch, Scaler, Stateful
from mbrl.nets import MLP, Soap
from mbrl.tasks import Spaces
from mbrl.tasks.history import without_history

HIDDEN = (32, 32)
TERMINAL_BATCH, ANY_BATCH = 32, 96  # terminations are rare, so each batch gets extra ones
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.5
LIMIT_WIDTH = 0.25  # of a usual step's change; a wider one keeps the agent needlessly far away
MIN_CROSSINGS = 2  # a single terminal state can lie beyond all others by accident


class TerminationModel(Stateful):
    """Most tasks terminate where an observation passes a limit, so such limits are found exactly.

    A network would leave gaps away from the data, through which an imagined body could go on
    falling. A classifier of (state, action, next state) gives the probability of any other end.
    """

    checkpoint_keys = ("scaler", "changes", "net", "optimizer", "reach", "limits", "offset")

    def __init__(self, spaces: Spaces, generator: Generator) -> None:
        self.spaces, self.device = spaces, generator.device
        inputs, sides = spaces.sizes.inputs + spaces.plain_size, 2 * spaces.plain_size
        self.scaler, self.changes = (Scaler(size).to(self.device) for size in (inputs, sides))
        self.net = MLP([inputs, *HIDDEN, 1], "hardswish", generator, output_gain=0.1)
        self.optimizer = Soap(self.net.requires_grad_(False).parameters())
        self.offset: Tensor | None = None  # of the logit; None while the limits explain every end
        # Both are upper bounds on `_sides`. The reach is that of the steps that went on.
        self.reach = torch.full((sides,), -torch.inf, device=self.device)
        self.limits: Tensor | None = None  # until a real step has terminated

    @property
    def is_fitted(self) -> bool:
        return self.limits is not None

    def probability(self, state: Tensor, action: Tensor, next_state: Tensor) -> Tensor:
        """Of terminating, [batch].

        A limit has no gradient, so it takes that of a narrow sigmoid.
        """
        assert self.limits is not None
        width = LIMIT_WIDTH * self.changes.magnitude
        excess = ((self._sides(next_state) - self.limits) / width).amax(-1)
        smooth, within = excess.sigmoid(), torch.zeros_like(excess)
        if self.offset is not None:
            within = (self._logit(state, action, next_state) + self.offset).sigmoid()
        return within.masked_fill(excess > 0, 1) + (smooth - smooth.detach())

    def observe(self, fresh: Batch) -> None:
        state, following = fresh.observation, fresh.next_observation
        self.scaler.update(self._joined(state, fresh.task_action, following))
        self.changes.update(self._sides(following) - self._sides(state))
        reached = self._sides(following).masked_fill(fresh.terminated[:, None], -torch.inf)
        self.reach = self.reach.maximum(reached.amax(0))

    def fit(self, data: Batch, updates: int, generator: Generator) -> None:
        """On all real transitions, which it has observed."""
        if not len(ends := data.terminated.nonzero()[:, 0]):
            return
        terminal = self._sides(data.next_observation[ends])
        self.limits, self.offset = find_limits(terminal, self.reach), None
        if len(others := ends[(terminal <= self.limits).all(-1)]):
            self._fit_classifier(data, others, updates, generator)

    @torch.enable_grad()
    def _fit_classifier(
        self, data: Batch, ends: Tensor, updates: int, generator: Generator
    ) -> None:
        terminal, ordinary = (
            torch.randint(count, (updates, size), generator=generator, device=self.device)
            for count, size in ((len(ends), TERMINAL_BATCH), (data.rows, ANY_BATCH))
        )
        drawn = torch.cat([ends[terminal], ordinary], 1)
        self.net.requires_grad_(True)
        for update, (slots, labels) in enumerate(zip(drawn, torch.isin(drawn, ends), strict=True)):
            steps = (data.observation[slots], data.task_action[slots], data.next_observation[slots])
            loss = binary_cross_entropy_with_logits(self._logit(*steps), labels.float())
            self.optimizer.step(loss, LEARNING_RATE * (1 - 0.9 * update / updates), WEIGHT_DECAY)
        self.net.requires_grad_(False)
        # The extra terminal transitions multiply the odds by a known factor, which this undoes.
        factor = 1 + TERMINAL_BATCH / ANY_BATCH * data.rows / len(ends)
        self.offset = torch.tensor(-math.log(factor), device=self.device)

    def _logit(self, state: Tensor, action: Tensor, next_state: Tensor) -> Tensor:
        inputs = self.scaler.scale_input(self._joined(state, action, next_state))
        return self.net.forward(inputs)[:, 0]

    def _joined(self, state: Tensor, action: Tensor, next_state: Tensor) -> Tensor:
        return torch.cat([state, action, without_history(self.spaces, next_state)], -1)

    def _sides(self, state: Tensor) -> Tensor:
        """The observation and its negative, so that a lower limit is an upper one too."""
        plain = without_history(self.spaces, state)
        return torch.cat([plain, -plain], -1)


def find_limits(terminal: Tensor, reach: Tensor) -> Tensor:
    """Few upper limits that the terminal states pass, and that no other state has reached.

    A falling body also sets records of speed. So the limit that explains the most terminations is
    taken first, and later ones must explain others. Each lies midway in its gap.
    """
    limits, crosses = torch.full_like(reach, torch.inf), (terminal > reach) & reach.isfinite()
    while (most := crosses.sum(0).max(0)).values >= MIN_CROSSINGS:
        column = most.indices
        limits[column] = (reach[column] + terminal[crosses[:, column], column].min()) / 2
        crosses = crosses & ~crosses[:, column, None]
    return limits
