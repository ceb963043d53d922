"""Planning in the model by the cross-entropy method, after iCEM (Pinneri et al., 2020)."""

from functools import partial

import torch
from torch import Generator, Tensor

from mbrl.agents.agent import Agent
from mbrl.agents.distributions import by_choice, highest, parts
from mbrl.agents.numpy_actor import Act, Actor
from mbrl.config import Config
from mbrl.data.returns import survival
from mbrl.dynamics import CyberEnv, imagine
from mbrl.dynamics.cyber import Distortion
from mbrl.dynamics.rollout import Decision, Rollout
from mbrl.nets.precision import precision
from mbrl.tasks.spaces import Array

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
    by so many of its deviations, and the critic values the last state. For a choice the
    numbers are scores, of which the highest wins.

    `ordinary` is the agent's own actor, whose noise is added to the plan to explore.
    """

    def __init__(
        self,
        env: CyberEnv,
        config: Config,
        agent: Agent | None,
        seed: int,
        ordinary: Actor | None = None,
        precision: str = "float32",
        penalty: float = 0.0,
    ) -> None:
        self.env, self.agent, self.ordinary, self.penalty = env, agent, ordinary, penalty
        self.spaces = spaces = env.model.spaces
        self.settings, self.precision = config.plan, precision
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
        horizon, rows = sequences.shape[:2]

        def decide(state: Tensor, last: Tensor | None, numbers: Tensor) -> Decision:
            now = memory.expand(rows, -1)
            if last is not None and self.agent is not None:
                now = self.agent.policy.remember(state, last, None)
            return Decision(*self._actions(state, now, numbers), numbers[:, 0], now)

        noise = self.env.model.draw_noise(horizon, rows, self.generator)
        advance = partial(self.env.step, distortion=Distortion(self.penalty))
        rollout = imagine(advance, decide, state.expand(rows, -1), sequences, noise)
        alive = survival(torch.constant_pad_nd(rollout.chance, (0, 0, 0, 1)))
        weight = alive * self.discount ** torch.arange(horizon + 1, device=self.device)[:, None]
        total = (weight[:-1] * rollout.mean_reward.where(alive[:-1] > 0, 0)).sum(0)
        if self.agent is None:
            total -= self._straying(rollout, alive[-1])
        else:
            total += weight[-1] * self.agent.value(rollout.next_state[-1]).where(alive[-1] > 0, 0)
        means = total.view(self.settings.particles, -1).mean(0)
        return means.where(means.isfinite(), -torch.inf)

    def _straying(self, rollout: Rollout, alive: Tensor) -> Tensor:
        """As far as some plans end, the others lose up to a step's reward for straying."""
        home = rollout.state[0] if self.home is None else self.home
        distance = ((rollout.next_state - home) / self.env.units()[:-1]).square().sum((0, 2))
        lasts = alive > alive.max() / 2
        order = distance.where(lasts, torch.inf).argsort().argsort()
        unit = self.env.scaler.magnitude[-1] * (alive.max() - alive.min())
        return unit * (order / lasts.sum().clamp(min=1)).clamp(max=1)

    def _actions(
        self, state: Tensor, memory: Tensor, numbers: Tensor, explored: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """As a policy would have sampled them, and as the task takes them."""
        size = len(self.centre)
        continuous, chosen = numbers[:, :size], numbers[:, size:]
        if self.agent is not None:
            gaussian, categorical = parts(self.agent.policy.distribution(state, memory))
            if gaussian is not None:
                start = gaussian.mean if explored is None else explored[:, :size]
                continuous = torch.addcmul(start, gaussian.log_std.exp(), continuous)
            if categorical is not None:
                start = categorical.log_probs.exp() if explored is None else explored[:, size:]
                chosen = chosen + start
        if self.spaces.choices:
            chosen = by_choice(highest, chosen, self.spaces.choices)
        action = torch.cat([continuous, chosen], -1)
        if self.agent is not None:
            return action, self.agent.policy.to_task(action)
        return action, torch.cat([torch.addcmul(self.centre, self.reach, continuous), chosen], -1)

    def _noise(self, count: int) -> Tensor:
        shape = (self.colouring.shape[1], count * self.spaces.action_size)
        white = torch.randn(shape, generator=self.generator, device=self.device)
        return (self.colouring @ white).view(self.settings.horizon, count, -1)

    def _row(self, values: Array) -> Tensor:
        return torch.from_numpy(values)[None].to(self.device)
