"""Trust-region policy optimisation (Schulman et al., 2015)."""

from collections.abc import Callable, Sequence

import torch
from torch import Generator, Tensor

from mbrl.agents.distributions import frozen, mean_kl
from mbrl.config import Config, annealed
from mbrl.data import Batch, Buffer, Metrics
from mbrl.data.returns import explained_variance
from mbrl.learners.base import Learner, probability_ratio
from mbrl.nets.optimizer import gradients
from mbrl.nets.precision import precision
from mbrl.tasks import Spaces

Product = Callable[[Tensor], Tensor]
FISHER_ROWS = 2048  # the curvature needs fewer rows than the gradient
CONJUGATE_STEPS, BACKTRACKS, SHRINK = 10, 10, 0.8


def conjugate_gradients(product: Product, target: Tensor, iterations: int) -> Tensor:
    """Solves Ax = target, given v ↦ Av."""
    solution, residual, direction = torch.zeros_like(target), target, target
    error = residual @ residual
    for _ in range(iterations):
        mapped = product(direction)
        length = (error / (direction @ mapped)).nan_to_num(0, 0, 0)  # 0/0 once it has converged
        solution, residual = solution + length * direction, residual - length * mapped
        error, last_error = residual @ residual, error
        direction = residual + (error / last_error).nan_to_num(0, 0, 0) * direction
    return solution


def fisher_product(kl: Tensor, weights: Sequence[Tensor], damping: float) -> Product:
    """v ↦ (F + damping·I)v. F is the Hessian of the KL from the present policy."""
    slopes = torch.autograd.grad(kl, weights, create_graph=True, materialize_grads=True)
    slope = torch.cat([part.reshape(-1) for part in slopes])
    return lambda vector: gradients(slope @ vector, weights, keep_graph=True) + damping * vector


class TRPO(Learner):
    checkpoint_keys = ("critic_optimizer",)

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.critic_optimizer = self.make_optimizer(self.agent.critic)

    def update(self, batch: Batch, replay: Buffer, progress: float) -> Metrics:
        value, advantage, target = self.estimate(batch)
        surrogate = self.surrogate(batch, advantage)
        entropy_weight = annealed(self.settings.entropy, progress)

        def with_entropy() -> Tensor:
            entropy = self.agent.policy.distribution(batch.observation, batch.memory).entropy()
            return surrogate() + entropy_weight * entropy.mean()

        return self.ascend(with_entropy if entropy_weight else surrogate, batch, progress) | {
            "critic_loss": self.fit_critic(self.critic_optimizer, batch, target, progress),
            "explained_variance": explained_variance(value, target),
        }

    def surrogate(self, batch: Batch, advantage: Tensor) -> Callable[[], Tensor]:
        """θ ↦ mean(ρA)."""
        weight = self.policy_weights(advantage, batch.on_policy)

        def surrogate() -> Tensor:
            now = self.agent.policy.distribution(batch.observation, batch.memory)
            return (probability_ratio(now.log_prob(batch.action), batch.log_prob) * weight).mean()

        return surrogate

    @precision("float32")  # conjugate gradients need a product that is linear to many digits
    def ascend(self, surrogate: Callable[[], Tensor], batch: Batch, progress: float) -> Metrics:
        """One natural-gradient step within the KL bound, or no change at all."""
        policy, settings = self.agent.policy, self.config.trpo
        weights = self.agent.trainable(policy)
        max_kl = annealed(self.settings.max_kl, progress)
        objective = surrogate()
        gradient = gradients(objective, weights)
        few = batch.spread(FISHER_ROWS)
        probe = policy.distribution(few.observation, few.memory)
        product = fisher_product(mean_kl(frozen(probe), probe), weights, settings.damping)
        direction = conjugate_gradients(product, gradient, CONJUGATE_STEPS)
        curvature = direction @ product(direction)
        metrics: Metrics = {"policy_loss": -objective.detach(), "kl": 0.0, "accepted": 0.0}
        if not curvature > 0:
            return metrics

        with torch.no_grad():
            before = frozen(policy.distribution(batch.observation, batch.memory))
            start = torch.cat([weight.flatten() for weight in weights])
            step = direction * (2 * max_kl / curvature).sqrt()
            for tried in range(BACKTRACKS):
                _assign(weights, start + SHRINK**tried * step)
                kl = mean_kl(before, policy.distribution(batch.observation, batch.memory))
                if kl <= max_kl and surrogate() > objective:
                    return metrics | {"kl": kl, "accepted": 1.0}
            _assign(weights, start)
        return metrics


def _assign(weights: Sequence[Tensor], vector: Tensor) -> None:
    parts = vector.split_with_sizes([weight.numel() for weight in weights])
    for weight, part in zip(weights, parts, strict=True):
        weight.copy_(part.view_as(weight))
