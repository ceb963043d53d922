"""What is done to the value gradient where it passes from the model into an action."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mbrl.agents import Policy
from mbrl.dynamics.rollout import Decision

MAX_PULL = 2.0  # times the mean row's


def bounded(gradient: Tensor, reach: Tensor) -> Tensor:
    """At a contact, a row's gradient can be twenty times the usual, and would drown the others."""
    pull: Tensor = (gradient[:, : len(reach)] * reach).norm(dim=-1, keepdim=True)
    return gradient * (MAX_PULL * pull.mean() / pull.clamp(min=1e-30)).clamp(max=1)


def inverted(descent: Tensor, action: Tensor) -> Tensor:
    """Gradient inversion: a move fades towards the bound ±1, and turns back beyond it."""
    return descent * torch.where(descent < 0, 1 - action, action + 1) / 2


class _Backward(torch.autograd.Function):
    """The identity, with the gradient `change(gradient, given)`. A hook would not compile."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, change: Callable[..., Tensor], given: Tensor) -> Tensor:
        ctx.change = change
        ctx.save_for_backward(given)
        return values.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.change(gradient, *ctx.saved_tensors), None, None


_with_gradient: Callable[..., Tensor] = _Backward.apply


class Differentiated:
    """A policy whose actions take a bounded gradient, which is also inverted if asked."""

    def __init__(self, policy: Policy, invert: bool) -> None:
        self.policy, self.invert, self.draw_noise = policy, invert, policy.draw_noise

    def decide(self, observation: Tensor, memory: Tensor | None, generator: Any) -> Decision:
        decision = self.policy.decide(observation, memory, generator)
        action = decision.task_action
        if self.invert:
            raw = decision.action.detach()
            clipped = decision.action - raw + raw.clamp(-1, 1)  # clipping would hide the gradient
            action = self.policy.to_task(_with_gradient(clipped, inverted, raw))
        return decision._replace(task_action=_with_gradient(action, bounded, self.policy.reach))
