"""The dynamics ensemble."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from mbrl.config.settings import ModelSettings
from mbrl.data import Batch, Scaler
from mbrl.data.scaler import RESOLUTION
from mbrl.dynamics.linear import LinearFit
from mbrl.nets import MLP
from mbrl.nets.gated import GatedMLP
from mbrl.nets.members import Members

MIN_LOG_STD, MAX_LOG_STD = -6.0, 1.0
STATE_MARGIN = 0.5  # how far a predicted state may leave the range seen so far, as a share of it


class Prediction(NamedTuple):
    """The centre and the scale of the scaled (state target, reward): [members, rows, ...]."""

    mean: Tensor
    log_std: Tensor | None  # None for deterministic members


def member_network(
    sizes: list[int], settings: ModelSettings, generator: Generator, members: int | None = None
) -> MLP:
    kind = GatedMLP if settings.gated else MLP
    return kind(sizes, settings.activation, generator, members=members, output_gain=0.1)


class Ensemble(nn.Module):
    """The members' networks and their scalers.

    The input scaler covers (state, action) and the output scaler (state target, reward), each
    dimension on its own. The reward is that of a step that goes on.
    """

    def __init__(
        self,
        state_size: int,
        action_size: int,
        settings: ModelSettings,
        generator: Generator,
        make_network: Callable[[int, int], nn.Module] | None = None,
        known: slice = slice(0),
    ) -> None:
        """The `known` columns of a state, such as its history, are not learned."""
        super().__init__()
        self.settings, self.known = settings, known
        self.target_size = targets = state_size + 1
        outputs = targets * (1 + settings.probabilistic)
        sizes = [state_size + action_size, *settings.hidden, outputs]

        def network(count: int) -> Any:
            if make_network is None:
                return member_network(sizes, settings, generator, count)
            return Members(make_network(sizes[0], outputs) for _ in range(count))

        self.net: MLP | Members = network(settings.members)
        self.average: MLP | Members = copy.deepcopy(self.net).requires_grad_(False).eval()
        self.elite_net: MLP | Members = network(settings.elites).requires_grad_(False).eval()
        self.input_scaler = Scaler(state_size + action_size)
        self.output_scaler = Scaler(targets, unscaled=0 if settings.scale_outputs else targets)
        # The range of (next state, reward) seen so far, and the wider one that steps are kept in.
        self.seen = nn.Buffer(torch.tensor([[torch.inf], [-torch.inf]]).repeat(1, targets))
        self.low = nn.Buffer(torch.full((targets,), -torch.inf))
        self.high = nn.Buffer(torch.full((targets,), torch.inf))
        self.linear = LinearFit(sizes[0], targets) if settings.linear else None
        self.to(generator.device)
        self.choose_elites(torch.arange(settings.elites, device=generator.device))

    def observe(self, real: Batch) -> None:
        """Updates the scalers and the plausible range."""
        self.input_scaler.update(torch.cat([real.observation, real.task_action], -1))
        reward, is_ordinary = real.reward, ~real.terminated
        if is_ordinary.any() or self.output_scaler.count:  # the others take the mean's place
            stand_in = reward[is_ordinary].mean().nan_to_num(float(self.output_scaler.mean[-1]))
            reward = reward.where(is_ordinary, stand_in)
        outcome = torch.cat([real.next_observation, reward[:, None]], -1)
        low, high = torch.cat([outcome, self.seen[:1]]), torch.cat([outcome, self.seen[1:]])
        self.seen.copy_(torch.stack([low.amin(0), high.amax(0)]))
        # A change has the rounding noise of its state, which is nothing to learn.
        rounding = torch.constant_pad_nd(RESOLUTION * self.seen[:, :-1].abs().amax(0), (0, 1))
        targets = self.targets(real.observation, real.next_observation, reward)
        self.output_scaler.update(targets, rounding)
        margin = STATE_MARGIN * (self.seen[1] - self.seen[0])
        margin[-1] = 0  # or the policy chases rewards that the task never gives
        self.low.copy_(self.seen[0] - margin)
        self.high.copy_(self.seen[1] + margin)

    def targets(self, state: Tensor, next_state: Tensor, reward: Tensor) -> Tensor:
        state_target = next_state - state if self.settings.target == "change" else next_state
        targets = torch.cat([state_target, reward[..., None]], -1)
        targets[..., self.known] = 0
        return targets

    def outcome(self, state: Tensor, scaled: Tensor) -> Tensor:
        """Scaled targets as (next state, reward), in the task's units."""
        outcome = self.output_scaler.unscale(scaled)
        if self.settings.target == "change":
            outcome = outcome.add_(torch.constant_pad_nd(state, (0, 1)))
        return outcome

    def expected_next_state(self, state: Tensor, action: Tensor) -> Tensor:
        """By the members in training, for a loss: [members, rows, ...], each on its own rows."""
        mean = self.predict(self.inputs(state, action), self.net).mean
        return self.outcome(state, mean)[..., :-1]

    def inputs(self, state: Tensor, action: Tensor) -> Tensor:
        return self.input_scaler.scale_input(torch.cat([state, action], -1))

    def _decode(self, inputs: Tensor, outputs: Tensor) -> Prediction:
        mean, raw_std = outputs.tensor_split([self.target_size], -1)
        if self.linear is not None:
            mean = mean + inputs @ self.linear.weight
        if not self.settings.probabilistic:
            return Prediction(mean, None)
        share = (raw_std + 1).sigmoid_()  # which bounds it softly
        return Prediction(mean, torch.add(MIN_LOG_STD, share, alpha=MAX_LOG_STD - MIN_LOG_STD))

    @torch.no_grad()
    def choose_elites(self, members: Tensor) -> None:
        """Copies these members' averaged weights, which then generate all rollouts."""
        self.elite_net.take_members(self.average, members)

    def predict(self, inputs: Tensor, net: nn.Module | None = None) -> Prediction:
        """Every elite's prediction for every row, or that of a net's members for their own rows."""
        if net is None:
            net, inputs = self.elite_net, inputs.expand(self.settings.elites, -1, -1)
        return self._decode(inputs, net.forward(inputs))

    def predict_routed(self, inputs: Tensor, place: Tensor, member: int | None) -> Prediction:
        """One elite's prediction for each row. At their `place`, the rows fill equal blocks."""
        if member is not None:
            return self._decode(inputs, self.elite_net.forward(inputs, member=member))
        elites = self.settings.elites
        places = -(-len(inputs) // elites) * elites
        blocks = inputs.new_zeros(places, inputs.shape[1]).index_copy_(0, place, inputs)
        outputs = self.elite_net.forward(blocks.view(elites, places // elites, -1))
        return self._decode(inputs, outputs.reshape(places, -1).index_select(0, place))
