"""Planning in the model by the cross-entropy method, after iCEM (Pinneri et al., 2020)."""

import torch
from torch import Generator, Tensor

from mbrl.agents.agent import Agent
from mbrl.agents.distributions import Categorical, Gaussian
from mbrl.agents.numpy_actor import Act, Actor
from mbrl.config import Config
from mbrl.dynamics import CyberEnv
from mbrl.nets.precision import precision
from mbrl.process_state import float32_by_default
from mbrl.tasks.spaces import Array, Spaces

MOMENTUM = 0.1  # the share of its last mean and deviation that an iteration keeps


def colouring(horizon: int, exponent: float) -> Tensor:
    """The matrix that turns white noise into noise of variance 1 with a power of 1/f^exponent."""
    frequency = torch.fft.fftfreq(2 * horizon).abs().clamp(min=1 / horizon)
    kernel = torch.fft.ifft(frequency ** (-exponent / 2)).real
    lag = torch.arange(horizon)[:, None] - torch.arange(2 * horizon)
    matrix: Tensor = kernel[lag] / kernel.norm()  # [horizon, 2·horizon], so that it does not wrap
    return matrix


class Planner:
    """An actor that searches over sequences of numbers, [horizon, candidates, actions].

    Alone, a number is the action itself, from −1 to 1. With an agent it moves the policy's action
    by so many of its deviations, and the critic values the last state. For discrete actions the
    numbers are scores, of which the highest wins.

    `ordinary` is the agent's own actor, whose noise is added to the plan to explore.
    """

    def __init__(
        self,
        env: CyberEnv,
        spaces: Spaces,
        config: Config,
        agent: Agent | None,
        seed: int,
        ordinary: Actor | None = None,
        precision: str = "float32",
    ) -> None:
        self.env, self.spaces, self.agent, self.ordinary = env, spaces, agent, ordinary
        self.settings, self.seed, self.precision = config.plan, seed, precision
        self.discount = agent.discount if agent else config.discount
        self.device = device = env.model.device
        self.generator = Generator(device).manual_seed(seed)
        self.colouring = colouring(config.plan.horizon, config.plan.noise_exponent).to(device)
        low, high = (torch.tensor(bound, device=device) for bound in (spaces.low, spaces.high))
        self.centre, self.reach = (high + low) / 2, (high - low) / 2
        self.restart()

    def restart(self) -> None:
        self.mean = torch.zeros(
            self.settings.horizon, 1, self.spaces.action_size, device=self.device
        )
        self.kept = self.mean[:, :0]
        self.home: Tensor | None = None  # the first state of the episode that it has seen

    @float32_by_default()
    @torch.no_grad()
    def __call__(self, observation: Array, memory: Array | None) -> Act:
        if memory is None:
            self.restart()
        state = torch.from_numpy(observation)[None].to(self.device)
        self.home = state if self.home is None else self.home
        remembered, explored = state[:, :0], None
        if self.ordinary is not None:
            sampled = self.ordinary(observation, memory)
            explored, remembered = (self._row(x) for x in (sampled.action, sampled.memory))
        elif self.agent is not None:
            last = None if memory is None else self._row(memory)
            remembered = self.agent.policy.remember(state, last, None)
        with precision(self.precision):
            first = self.search(state, remembered)
        chosen = (*self._actions(state, remembered, first, explored), remembered)
        action, task_action, kept = (each[0].cpu().numpy() for each in chosen)
        return Act(action, task_action, 0.0, kept, on_policy=False)

    def search(self, state: Tensor, memory: Tensor) -> Tensor:
        """The first step of the best plan, [1, actions]. The rest starts the next search."""
        settings, mean, kept = self.settings, self.mean, self.kept
        std = torch.full_like(mean, settings.initial_std)
        for _ in range(settings.iterations):
            drawn = max(1, settings.candidates - kept.shape[1] - 1)
            candidates = torch.cat([mean, kept, mean + std * self._noise(drawn)], 1)
            if self.agent is None:
                candidates = candidates.clamp(-1, 1)
            best = self.returns(state, memory, candidates).topk(settings.elites).indices
            elites = candidates[:, best]
            spread, centre = torch.std_mean(elites, 1, correction=0, keepdim=True)
            mean, std = centre.lerp(mean, MOMENTUM), spread.lerp(std, MOMENTUM)
            kept = elites[:, : round(settings.kept_share * settings.elites)]
        self.mean, self.kept = (torch.cat([x[1:], torch.zeros_like(x[:1])]) for x in (mean, kept))
        return mean[0]

    def returns(self, state: Tensor, memory: Tensor, candidates: Tensor) -> Tensor:
        """Each candidate's mean return over the particles. A step draws a member for each row."""
        sequences = candidates.repeat(1, self.settings.particles, 1)
        state, memory = (x.expand(sequences.shape[1], -1) for x in (state, memory))
        total, weight = torch.zeros_like(state[:, 0]), torch.ones_like(state[:, 0])
        home = state if self.home is None else self.home
        distance, spread = torch.zeros_like(total), self.env.scaler.std[:-1]
        for numbers in sequences:
            _, action = self._actions(state, memory, numbers)
            state, reward, terminated = self.env.step(state, action, self.generator)
            if self.agent is None:
                distance += ((state - home) / spread).square_().mean(1)
            total = total.addcmul_(weight, reward.where(weight > 0, 0))
            weight = weight.mul_(self.discount).masked_fill_(terminated, 0)
        if self.agent is not None:
            total = total.addcmul_(weight, self.agent.value(state).where(weight > 0, 0))
        else:  # where some plans end, the others lose up to a step's reward, by how far they stray
            unit = self.env.scaler.magnitude[-1] * (weight == 0).any()
            order = distance.where(weight > 0, torch.inf).argsort().argsort()
            total -= unit * (order / (weight > 0).sum().clamp(min=1)).clamp(max=1)
        means = total.view(self.settings.particles, -1).mean(0)
        return means.where(means.isfinite(), -torch.inf)

    def _actions(
        self, state: Tensor, memory: Tensor, numbers: Tensor, explored: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """As a policy would have sampled them, and as the task takes them."""
        if self.agent is None and not self.spaces.discrete:
            return numbers, torch.addcmul(self.centre, self.reach, numbers)
        if self.agent is not None:
            policy = self.agent.policy
            proposal = policy.distribution(state, memory)
            if isinstance(proposal, Gaussian):
                start = proposal.mean if explored is None else explored
                action = torch.addcmul(start, proposal.log_std.exp(), numbers)
                return action, policy.to_task(action)
            numbers = numbers + (proposal.log_probs.exp() if explored is None else explored)
        one_hot = Categorical(numbers).mode()
        return one_hot, one_hot

    def _noise(self, count: int) -> Tensor:
        shape = (self.colouring.shape[1], count * self.spaces.action_size)
        white = torch.randn(shape, generator=self.generator, device=self.device)
        return (self.colouring @ white).view(self.settings.horizon, count, -1)

    def _row(self, values: Array) -> Tensor:
        return torch.from_numpy(values)[None].to(self.device)


def repeatable(planner: Planner) -> Actor:
    """For evaluation: every episode draws the same random numbers."""

    def act(observation: Array, memory: Array | None) -> Act:
        if memory is None:
            planner.generator.manual_seed(planner.seed)
        return planner(observation, memory)

    return act
