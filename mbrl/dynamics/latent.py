"""A model with a learned state, for tasks that hide part of theirs or show images.

The state is the observation's code, the code's last change, and a memory. An ensemble predicts the
next change, the reward and the chance of terminating. An imagined code then moves the state on
just as a real one does.
"""

import copy
import math

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, hardtanh

from mbrl.config import Config
from mbrl.data import Batch, Metrics, RealBuffer, Scaler
from mbrl.data.scaler import MAX_SCALED
from mbrl.dynamics.base import Dynamics, Step
from mbrl.dynamics.ensemble import MAX_LOG_STD, MIN_LOG_STD, STATE_MARGIN, member_network
from mbrl.dynamics.latent_networks import Coder, Memory
from mbrl.nets import Soap
from mbrl.nets.averaging import follow_average
from mbrl.tasks import Spaces

MEMORY, LENGTH = 16, 64  # the memory's size, and the steps that it is trained over
VECTOR_SEQUENCES = 3  # times as many as for images, since they are cheap to encode
DRAWN_SHARE, IMAGE_WEIGHT = 0.25, 1.0  # of the decoder: the rows that it learns from, and its loss


class Networks(nn.Module):
    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__()
        self.coder = Coder(spaces, generator)
        self.size = size = sum(self.coder.sizes)
        inputs, model = 2 * size + spaces.action_size, config.model
        self.memory = Memory(inputs, MEMORY, generator)
        sizes = [inputs + MEMORY, *model.hidden, 2 * size + 2]
        self.ensemble = member_network(sizes, model, generator, model.members)


class LatentModel(Dynamics):
    checkpoint_keys = ("learning", "nets", "optimizer", "scalers", "scales", "bounds", "terminates")
    differentiable = True
    has_members = True
    burn_in = LENGTH

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.members = config.model.members
        self.learning = Networks(spaces, config, generator).to(self.device)
        self.nets = copy.deepcopy(self.learning).requires_grad_(False)  # their running average
        self.optimizer = Soap(self.learning.parameters(), max_norm=10)
        size, vector = self.nets.size, self.nets.coder.sizes[0]
        self.state_size = 2 * size + MEMORY
        # Of the vector part, its change, the action and the reward, side by side.
        self.sizes = [vector, vector, spaces.action_size, 1]
        self.scalers = Scaler(sum(self.sizes))
        self.scales = nn.Buffer(torch.tensor([[0.0], [1], [1]]).repeat(1, size))  # see `_inputs`
        self.bounds = nn.Buffer(torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, size + 1))
        self.terminates = False  # until a real step has

    def observe(self, state: Tensor | None, action: Tensor | None, observation: Tensor) -> Tensor:
        return self._moved(state, action, self.nets.coder.encode(observation))

    def decode(self, state: Tensor) -> Tensor:
        return self.nets.coder.decode(state[:, : self.nets.size])

    def step(
        self, state: Tensor, action: Tensor, generator: Generator, member: int | None = None
    ) -> Step:
        inputs, rows, device = self._ensemble_inputs(state, action), len(state), state.device
        if member is None:  # shuffled, the rows fill an equal block for each member
            order = torch.randperm(rows + -rows % self.members, generator=generator, device=device)
            blocks = inputs.index_select(0, order % rows).unflatten(0, (self.members, -1))
            outputs = (
                self.nets.ensemble(blocks).flatten(0, 1).index_select(0, order.argsort()[:rows])
            )
        else:
            outputs = self.nets.ensemble(inputs, member=member)
        change, log_std, reward, logit = self._split(outputs)
        noise = torch.randn(change.shape, generator=generator, device=device)
        luck = torch.rand(rows, generator=generator, device=device)
        return self._step(state, action, change + log_std.exp() * noise, reward, logit, luck)

    def mean(self, state: Tensor, action: Tensor, member: int | None = None) -> Step:
        inputs, members = self._ensemble_inputs(state, action), self.members
        if member is None:
            outputs = self.nets.ensemble(inputs.expand(members, -1, -1)).mean(0)
        else:
            outputs = self.nets.ensemble(inputs, member=member)
        change, _, reward, logit = self._split(outputs)
        return self._step(state, action, change, reward, logit, 0.5)

    def fit(self, fresh: Batch, replay: RealBuffer) -> Metrics:
        settings, is_first_fit = self.settings, not self.scalers.count
        self._scale(fresh, replay)
        updates = (
            settings.first_updates
            if is_first_fit
            else math.ceil(settings.updates * self.config.effort)
        )
        losses, codes = [], []
        for update in range(updates):
            loss, code = self._losses(replay)
            rate = settings.learning_rate * (1 - 0.9 * update / updates)
            self.optimizer.step(loss.sum(), rate, settings.weight_decay)
            follow_average(self.nets, self.learning, 1 if is_first_fit else settings.averaging)
            losses.append(loss.detach())
            codes.append(torch.stack(code.detach().aminmax(dim=0)))
        low, high = torch.cat(codes).aminmax(dim=0)
        margins = torch.stack([low.lerp(high, -STATE_MARGIN), high.lerp(low, -STATE_MARGIN)])
        self.bounds.copy_(
            torch.cat([margins, torch.stack(replay.data.reward.aminmax())[:, None]], 1)
        )
        names = ("change_loss", "reward_loss", "termination_loss", "image_loss")
        return dict(zip(names, torch.stack(losses).mean(0), strict=True))

    def _losses(self, replay: RealBuffer) -> tuple[Tensor, Tensor]:
        """Of one gradient step, and the codes that they were taken on."""
        nets, settings, data, generator = self.learning, self.settings, replay.data, self.generator
        rows = self.members * settings.batch
        count = math.ceil(rows / LENGTH) * (1 if self.spaces.images else VECTOR_SEQUENCES)
        slots, is_first = replay.stretches(count, LENGTH, generator, settings.recent_share)
        seen = data.observation[slots.flatten()]
        code, action = nets.coder.encode(seen).unflatten(0, slots.shape), data.task_action[slots]
        goes_on = ~is_first[..., None]
        change = (code - code.roll(1, 0)) * goes_on
        memory = nets.memory.along(
            self._inputs(code, change, action.roll(1, 0) * goes_on), is_first
        )
        with torch.no_grad():
            following, is_last = code.roll(-1, 0), is_first.roll(-1, 0)
            following[is_last] = nets.coder.encode(data.next_observation[slots[is_last]])
            self._pace_images(following - code)

        # A stretch's first row has lost its past, unlike an episode's.
        drawn = torch.randint(
            count, slots.numel(), (rows,), generator=generator, device=self.device
        )
        state, action, truth, slot = (
            each.flatten(0, 1).index_select(0, drawn).unflatten(0, (self.members, -1))
            for each in (
                torch.cat([code, change, memory], -1),
                action,
                following - code.detach(),
                slots,
            )
        )
        mean, log_std, reward, logit = self._split(
            nets.ensemble(self._ensemble_inputs(state, action))
        )
        score = (mean - truth / self.scales[2]) / log_std.exp()
        of_change = ((log_std + 0.5 * score**2) * log_std.exp().detach()).mean()  # β-NLL
        paid = (data.reward[slot] - self.scalers.mean[-1]) / self.scalers.std[-1]
        of_end = binary_cross_entropy_with_logits(logit, data.terminated[slot].float())
        shown, code = drawn[: math.ceil(DRAWN_SHARE * rows)], code.flatten(0, 1)
        of_images = IMAGE_WEIGHT * nets.coder.loss(seen[shown], code[shown], generator)
        losses = [
            of_change,
            (reward - paid).square().mean(),
            0.25 * self.terminates * of_end,
            of_images,
        ]
        return torch.stack(losses), code

    @torch.no_grad()
    def _scale(self, fresh: Batch, replay: RealBuffer) -> None:
        vector, following = map(self.nets.coder.vector, (fresh.observation, fresh.next_observation))
        columns = [vector, following - vector, fresh.task_action, fresh.reward[:, None]]
        self.scalers.update(torch.cat(columns, -1))
        size, scalers = self.sizes[0], self.scalers
        pace = scalers.magnitude[size : 2 * size]
        self.scales[:, :size] = torch.stack([scalers.mean[:size], scalers.std[:size], pace])
        for coder, average in zip(self.learning.coder.images, self.nets.coder.images, strict=True):
            coder.observe(fresh.observation)
            average.scaler.load_state_dict(coder.scaler.state_dict())
        self.terminates = not self.spaces.known_termination and bool(replay.data.terminated.any())

    def _pace_images(self, change: Tensor) -> None:
        """An image's code is learned, and so how far it moves in a step keeps changing."""
        if self.spaces.images:
            pace = change[..., self.sizes[0] :].square().mean().sqrt().clamp(min=1e-3)
            self.scales[2, self.sizes[0] :].lerp_(pace, 0.05)

    def _inputs(self, code: Tensor, change: Tensor, action: Tensor) -> Tensor:
        centre, spread, pace = self.scales.clone()
        actions = slice(2 * self.sizes[0], -1)
        action = (action - self.scalers.mean[actions]) / self.scalers.std[actions]
        scaled = torch.cat([(code - centre) / spread, change / pace, action], -1)
        return hardtanh(scaled, -MAX_SCALED, MAX_SCALED)

    def _ensemble_inputs(self, state: Tensor, action: Tensor) -> Tensor:
        code, change, memory = state.split_with_sizes([self.nets.size, self.nets.size, MEMORY], -1)
        return torch.cat([self._inputs(code, change, action), memory], -1)

    def _split(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The scaled change with its log deviation, the scaled reward, and the end's logit."""
        change, raw, rest = outputs.split_with_sizes([self.nets.size, self.nets.size, 2], -1)
        log_std = MIN_LOG_STD + (MAX_LOG_STD - MIN_LOG_STD) * (raw + 1).sigmoid()
        return change, log_std, rest[..., 0], rest[..., 1]

    def _step(
        self,
        state: Tensor,
        action: Tensor,
        change: Tensor,
        reward: Tensor,
        logit: Tensor,
        luck: Tensor | float,
    ) -> Step:
        (low, high), code = self.bounds, state[:, : self.nets.size]
        code = (code + change * self.scales[2]).clamp(low[:-1], high[:-1])
        reward = (reward * self.scalers.std[-1] + self.scalers.mean[-1]).clamp(low[-1], high[-1])
        chance = logit.sigmoid() * self.terminates
        return Step(self._moved(state, action, code), reward, chance > luck, chance)

    def _moved(self, state: Tensor | None, action: Tensor | None, code: Tensor) -> Tensor:
        """The state once the action has led to this code."""
        if state is None or action is None:
            change, memory = torch.zeros_like(code), None
            action = code.new_zeros(code.shape[0], self.spaces.action_size)
        else:
            change, memory = code - state[:, : self.nets.size], state[:, -MEMORY:]
        memory = self.nets.memory.update(memory, self._inputs(code, change, action))
        return torch.cat([code, change, memory], -1)
