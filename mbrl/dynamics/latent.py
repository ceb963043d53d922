"""A model with a learned state, for tasks that hide part of theirs or show images.

The state is the observation's code, the code's last change, and a memory. An ensemble predicts the
next change, the reward and the chance of terminating. An imagined code then moves the state on
just as a real one does.
"""

import copy
import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, embedding

from mbrl.config import Config
from mbrl.data import Batch, Metrics, RealBuffer
from mbrl.dynamics.base import Dynamics, Step
from mbrl.dynamics.ensemble import MAX_LOG_STD, MIN_LOG_STD, STATE_MARGIN, member_network
from mbrl.dynamics.latent_networks import Coder, Memory, Scales
from mbrl.nets import Soap
from mbrl.nets.averaging import follow_average
from mbrl.tasks import Spaces

MEMORY = 32  # its size
DRAWN_SHARE = 0.4  # of a batch, which the decoder draws
# The share of its predicted noise that an image's code gets. All of it makes rollouts too erratic
# to learn from, and with much less the policy exploits the model.
IMAGE_NOISE = 0.6
IMAGES_AT_ONCE = 128  # so that they stay in the processor's cache
LOSSES = ("change_loss", "reward_loss", "termination_loss", "image_loss")


class Stretches(NamedTuple):
    """What an update trains on. The last two are multiples of the ensemble's batch."""

    length: int
    encoded: float
    predicted: float


OF_VECTORS = Stretches(length=64, encoded=3, predicted=1)
OF_IMAGES = Stretches(length=32, encoded=2 / 3, predicted=1 / 2)  # they are slow to encode


class Prediction(NamedTuple):
    """In the units of `Scales`."""

    change: Tensor
    log_std: Tensor
    reward: Tensor
    termination_logit: Tensor


class Networks(nn.Module):
    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__()
        self.coder = Coder(spaces, generator)
        size, model = sum(self.coder.sizes), config.model
        inputs = 2 * size + spaces.action_size
        self.memory = Memory(inputs, MEMORY, generator)
        sizes = [inputs + MEMORY, *model.hidden, 2 * size + 2]
        self.ensemble = member_network(sizes, model, generator, model.members)


class LatentModel(Dynamics):
    checkpoint_keys = ("learning", "nets", "optimizer", "scales", "bounds", "terminates")
    differentiable = True
    has_members = True  # also with one, whose disagreement is 0
    burn_in = OF_VECTORS.length

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.members = config.model.members
        self.learning = Networks(spaces, config, generator).to(self.device)
        self.nets = copy.deepcopy(self.learning).requires_grad_(False)  # their running average
        self.optimizer = Soap(self.learning.parameters(), max_norm=10)
        self.size = size = sum(self.nets.coder.sizes)  # of a code
        self.state_size = 2 * size + MEMORY
        self.scales = Scales(self.nets.coder.sizes, spaces.action_size)
        # The lowest and the highest code and reward that a step may give.
        self.bounds = nn.Buffer(torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, size + 1))
        self.terminates = False  # until a real step has

    def observe(self, state: Tensor | None, action: Tensor | None, observation: Tensor) -> Tensor:
        return self._moved(state, action, self.nets.coder.encode(observation))

    def decode(self, state: Tensor) -> Tensor:
        return self.nets.coder.decode(state[:, : self.size])

    def step(
        self, state: Tensor, action: Tensor, generator: Generator, member: int | None = None
    ) -> Step:
        inputs, rows, device = self._inputs(state, action), len(state), state.device
        if member is None:  # shuffled, the rows fill an equal block for each member
            order = torch.randperm(rows + -rows % self.members, generator=generator, device=device)
            blocks = inputs.index_select(0, order % rows).unflatten(0, (self.members, -1))
            outputs = self.nets.ensemble(blocks).flatten(0, 1)
            outputs = outputs.index_select(0, order.argsort()[:rows])
        else:
            outputs = self.nets.ensemble(inputs, member=member)
        noise = torch.randn(rows, self.size, generator=generator, device=device)
        noise[:, self.scales.vector_size :] *= IMAGE_NOISE
        luck = torch.rand(rows, generator=generator, device=device)
        return self._step(state, action, self._split(outputs), noise, luck)

    def mean(self, state: Tensor, action: Tensor, member: int | None = None) -> Step:
        inputs = self._inputs(state, action)
        if member is None:
            outputs = self.nets.ensemble(inputs.expand(self.members, -1, -1)).mean(0)
        else:
            outputs = self.nets.ensemble(inputs, member=member)
        return self._step(state, action, self._split(outputs), noise=0.0, luck=0.5)

    def fit(self, fresh: Batch, replay: RealBuffer) -> Metrics:
        settings, coder, is_first = self.settings, self.learning.coder, not self.scales.reward.count
        coder.observe(fresh.observation)
        self.scales.observe(fresh, *map(coder.vector, (fresh.observation, fresh.next_observation)))
        self.terminates = not self.spaces.known_termination and bool(replay.data.terminated.any())
        updates = math.ceil(settings.updates * self.config.effort)
        updates, span = (settings.first_updates, 1) if is_first else (updates, settings.averaging)
        losses, extremes = [], []
        for update in range(updates):
            loss, code = self._losses(replay)
            rate = settings.learning_rate * (1 - 0.9 * update / updates)
            self.optimizer.step(loss.sum(), rate, settings.weight_decay)
            follow_average(self.nets, self.learning, span)
            losses.append(loss.detach())
            extremes += [code.detach().amin(0), code.detach().amax(0)]
        low, high = torch.stack(extremes).aminmax(dim=0)
        self.bounds[0, :-1] = low.lerp(high, -STATE_MARGIN)
        self.bounds[1, :-1] = high.lerp(low, -STATE_MARGIN)
        self.bounds[:, -1] = torch.stack(replay.data.reward.aminmax())
        return dict(zip(LOSSES, torch.stack(losses).mean(0), strict=True))

    def _losses(self, replay: RealBuffer) -> tuple[Tensor, Tensor]:
        """The `LOSSES` of one gradient step, and the codes that they were taken on."""
        data, generator, batch = replay.data, self.generator, self.settings.batch
        length, encoded, predicted = OF_IMAGES if self.spaces.images else OF_VECTORS
        count = math.ceil(self.members * batch * encoded / length)
        rows = self.members * math.ceil(batch * predicted)
        slots, is_first = replay.stretches(count, length, generator, self.settings.recent_share)
        state, change = self._along(data, slots, is_first)
        code = state[:, : self.size]
        self.scales.follow_images(change)

        # A stretch's first row has lost its past, so it is never drawn.
        drawn = torch.randint(count, len(state), (rows,), generator=generator, device=self.device)
        slot, change = slots.flatten()[drawn], change[drawn] / self.scales.pace
        state = embedding(drawn, state)  # indexing would sum its gradient in any order on a GPU
        inputs = self._inputs(state, data.task_action[slot])
        outputs = self.learning.ensemble(inputs.unflatten(0, (self.members, -1)))
        mean, log_std, reward, logit = self._split(outputs.flatten(0, 1))
        # Given data may lack what follows a termination, and then repeats the observation.
        ended = data.terminated[slot]
        score = (mean - change) / log_std.exp() * ~(ended[:, None] & (change == 0).all(-1, True))
        of_change = ((log_std + 0.5 * score**2) * log_std.exp().detach()).mean()  # β-NLL
        of_reward = (reward - self.scales.reward.scale(data.reward[slot])).square().mean()
        of_end = 0.25 * self.terminates * binary_cross_entropy_with_logits(logit, ended.float())
        shown = slice(math.ceil(DRAWN_SHARE * rows))
        seen, own = data.observation[slot[shown]], state[shown, : self.size]
        of_images = self.learning.coder.loss(seen, own, generator)
        return torch.stack([of_change, of_reward, of_end, of_images]), code

    def _along(self, data: Batch, slots: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        """`observe` over whole stretches at once: each row's state, and its code's next change."""
        nets, goes_on = self.learning, ~is_first[..., None]
        parts = slots.flatten().split(IMAGES_AT_ONCE if self.spaces.images else slots.numel())
        code = torch.cat([nets.coder.encode(data.observation[part]) for part in parts])
        code = code.unflatten(0, slots.shape)
        change = (code - code.roll(1, 0)) * goes_on
        inputs = self.scales(code, change, data.task_action[slots].roll(1, 0) * goes_on)
        state = torch.cat([code, change, nets.memory.along(inputs, is_first)], -1)
        with torch.no_grad():
            following, is_last = code.roll(-1, 0), is_first.roll(-1, 0)
            following[is_last] = nets.coder.encode(data.next_observation[slots[is_last]])
        return state.flatten(0, 1), (following - code.detach()).flatten(0, 1)

    def _moved(self, state: Tensor | None, action: Tensor | None, code: Tensor) -> Tensor:
        """The state once the action has led to this code."""
        if state is None or action is None:
            change, memory = torch.zeros_like(code), None
            action = code.new_zeros(code.shape[0], self.spaces.action_size)
        else:
            change, memory = code - state[:, : self.size], state[:, -MEMORY:]
        memory = self.nets.memory.update(memory, self.scales(code, change, action))
        return torch.cat([code, change, memory], -1)

    def _step(
        self,
        state: Tensor,
        action: Tensor,
        predicted: Prediction,
        noise: Tensor | float,
        luck: Tensor | float,
    ) -> Step:
        low, high = self.bounds
        change = (predicted.change + predicted.log_std.exp() * noise) * self.scales.pace
        code = (state[:, : self.size] + change).clamp(low[:-1], high[:-1])
        reward = self.scales.reward.unscale(predicted.reward).clamp(low[-1], high[-1])
        chance = predicted.termination_logit.sigmoid() * self.terminates
        return Step(self._moved(state, action, code), reward, chance > luck, chance)

    def _inputs(self, state: Tensor, action: Tensor) -> Tensor:
        code, change, memory = state.split_with_sizes([self.size, self.size, MEMORY], -1)
        return torch.cat([self.scales(code, change, action), memory], -1)

    def _split(self, outputs: Tensor) -> Prediction:
        change, raw, rest = outputs.split_with_sizes([self.size, self.size, 2], -1)
        log_std = MIN_LOG_STD + (MAX_LOG_STD - MIN_LOG_STD) * (raw + 1).sigmoid()
        return Prediction(change, log_std, rest[:, 0], rest[:, 1])
