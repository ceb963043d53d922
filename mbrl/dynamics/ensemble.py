"""The dynamics ensemble."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from mbrl.aliases import formerly
from mbrl.config.settings import ModelSettings
from mbrl.data import Batch, Scaler
from mbrl.dynamics.base import Step
from mbrl.nets import MLP
from mbrl.nets.gated import GatedMLP
from mbrl.nets.members import Members

MIN_LOG_STD, MAX_LOG_STD = -6.0, 1.0
STATE_MARGIN = 0.5  # how far a predicted state may leave the range seen so far, as a share of it
_ONE, _MIN_LOG_STD = torch.tensor([1, MIN_LOG_STD], dtype=torch.float32)  # quicker than floats


class Prediction(NamedTuple):
    """A Gaussian over the scaled (state target, reward), for each member: [members, rows, ...]."""

    mean: Tensor
    log_std: Tensor | None  # None for deterministic members
    termination_logit: Tensor | None  # None where termination is known


def member_network(
    sizes: list[int], settings: ModelSettings, generator: Generator, members: int | None = None
) -> MLP:
    kind = GatedMLP if settings.gated else MLP
    return kind(sizes, settings.activation, generator, members=members, output_gain=0.1)


class Ensemble(nn.Module):
    """Predicts the next state and the reward in the task's units; its scalers are inside.

    The input scaler covers (state, action) and the output scaler (state target, reward), each
    dimension on its own.
    """

    noise_scale = 1.0  # of a step's predicted deviation; another only while the agent trains

    def __init__(
        self,
        state_size: int,
        action_size: int,
        settings: ModelSettings,
        generator: Generator,
        learn_termination: bool = False,
        make_network: Callable[[int, int], nn.Module] | None = None,
    ) -> None:
        super().__init__()
        self.settings, self.learn_termination = settings, learn_termination
        self.members = settings.elites  # as `step` numbers them
        self.target_size = targets = state_size + 1
        outputs = targets * (1 + settings.probabilistic) + learn_termination
        sizes = [state_size + action_size, *settings.hidden, outputs]

        def network(count: int) -> Any:
            if make_network is None:
                return member_network(sizes, settings, generator, count)
            return Members(make_network(sizes[0], outputs) for _ in range(count))

        self.net: MLP | Members = network(settings.members)
        self.elite_net: MLP | Members = network(settings.elites).requires_grad_(False).eval()
        self.input_scaler = Scaler(state_size + action_size)
        self.output_scaler = Scaler(targets, unscaled=0 if settings.scale_outputs else targets)
        # The range of (next state, reward) seen so far, and the wider one that steps are kept in.
        self.seen = nn.Buffer(torch.tensor([[torch.inf], [-torch.inf]]).repeat(1, targets))
        self.low = nn.Buffer(torch.full((targets,), -torch.inf))
        self.high = nn.Buffer(torch.full((targets,), torch.inf))
        self.mixing = nn.Buffer(torch.eye(targets)) if settings.joint_noise else None
        self.to(generator.device)
        self.choose_elites(torch.arange(settings.elites, device=generator.device))

    def observe(self, real: Batch) -> None:
        """Updates the scalers and the plausible range."""
        self.input_scaler.update(torch.cat([real.observation, real.task_action], -1))
        self.output_scaler.update(
            self.targets(real.observation, real.next_observation, real.reward)
        )
        outcome = torch.cat([real.next_observation, real.reward[:, None]], -1)
        low, high = torch.cat([outcome, self.seen[:1]]), torch.cat([outcome, self.seen[1:]])
        self.seen.copy_(torch.stack([low.amin(0), high.amax(0)]))
        span = self.seen[1] - self.seen[0]
        margin = torch.cat([STATE_MARGIN * span[:-1], self.settings.reward_margin * span[-1:]])
        self.low.copy_(self.seen[0] - margin)
        self.high.copy_(self.seen[1] + margin)

    def targets(self, state: Tensor, next_state: Tensor, reward: Tensor) -> Tensor:
        state_target = next_state - state if self.settings.target == "change" else next_state
        return torch.cat([state_target, reward[..., None]], -1)

    def outcome(self, state: Tensor, scaled: Tensor) -> Tensor:
        """Scaled targets as (next state, reward), in the task's units."""
        outcome = self.output_scaler.unscale(scaled)
        if self.settings.target == "change":
            outcome = outcome.add_(torch.constant_pad_nd(state, (0, 1)))
        return outcome

    def expected_next_state(self, state: Tensor, action: Tensor) -> Tensor:
        """By the members in training, for a loss: [members, rows, ...], each on its own rows."""
        mean = self.decode(self.net.forward(self.inputs(state, action))).mean
        return self.outcome(state, mean)[..., :-1]

    def inputs(self, state: Tensor, action: Tensor) -> Tensor:
        return self.input_scaler.scale_input(torch.cat([state, action], -1))

    def decode(self, outputs: Tensor) -> Prediction:
        size = self.target_size
        spread = size * self.settings.probabilistic
        mean, raw_std, logit = outputs.split_with_sizes(
            [size, spread, int(self.learn_termination)], -1
        )
        log_std = None
        if spread:  # a sigmoid bounds it softly
            share = (raw_std + _ONE).sigmoid_()
            log_std = torch.add(_MIN_LOG_STD, share, alpha=MAX_LOG_STD - MIN_LOG_STD)
        return Prediction(mean, log_std, logit[..., 0] if self.learn_termination else None)

    @torch.no_grad()
    def choose_elites(self, members: Tensor) -> None:
        """Copies these members' weights, which then generate all rollouts."""
        self.elite_net.take_members(self.net, members)

    def predict(self, state: Tensor, action: Tensor) -> Prediction:
        """Every elite's prediction for every row."""
        inputs = self.inputs(state, action)
        return self.decode(self.elite_net.forward(inputs.expand(self.settings.elites, -1, -1)))

    def disagreement(self, state: Tensor, action: Tensor) -> Tensor:
        """The deviation between the elites' means, in scaled units, [rows]."""
        mean = self.predict(state, action).mean
        return (mean - mean.mean(0)).square().mean((0, 2)).sqrt()

    @formerly(elite="member")
    def step(
        self, state: Tensor, action: Tensor, generator: Generator, member: int | None = None
    ) -> Step:
        """A differentiable sample, [rows, ...], from a random elite per row or the given one."""
        mean, log_std, logit = self.decode(
            self._route(self.inputs(state, action), generator, member)
        )
        if log_std is not None:
            noise = torch.randn(mean.shape, generator=generator, device=mean.device)
            noise = noise if self.mixing is None else noise @ self.mixing
            mean = torch.addcmul(mean, log_std.exp(), noise, value=self.noise_scale)
        outcome = self.outcome(state, mean).clamp(self.low, self.high)
        next_state, reward = outcome.split_with_sizes([self.target_size - 1, 1], -1)
        reward = reward.squeeze(-1)
        terminated = torch.zeros_like(reward, dtype=torch.bool) if logit is None else logit > 0
        return Step(next_state, reward, terminated)

    def _route(self, inputs: Tensor, generator: Generator, member: int | None) -> Tensor:
        """Each row goes through one member only: shuffled, the rows fill equal blocks."""
        if member is not None:
            return self.elite_net.forward(inputs, member=member)
        rows, elites = len(inputs), self.settings.elites
        places = -(-rows // elites) * elites
        place = torch.randperm(places, generator=generator, device=inputs.device)[:rows]
        blocks = inputs.new_zeros(places, inputs.shape[1]).index_copy_(0, place, inputs)
        outputs = self.elite_net.forward(blocks.view(elites, places // elites, -1))
        return outputs.reshape(places, -1).index_select(0, place)
