"""A model of your own: linear dynamics and a quadratic reward, by ridge regression.

mbrl train InvertedPendulum-v5 --model.kind examples.my_model:Linear --steps 4000
"""

import torch
from torch import Generator, Tensor

from mbrl.data import Batch, Buffer, Metrics
from mbrl.dynamics import Dynamics, Step


def features(state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    linear = torch.cat([state, action, torch.ones_like(state[:, :1])], -1)
    return linear, torch.cat([linear, linear[:, :-1] ** 2], -1)


def ridge(inputs: Tensor, targets: Tensor, weight: float) -> Tensor:
    inputs, eye = inputs.double(), torch.eye(inputs.shape[1], device=inputs.device)
    return torch.linalg.solve(inputs.T @ inputs + weight * eye, inputs.T @ targets.double()).float()


class Linear(Dynamics):
    def fit(self, fresh: Batch, replay: Buffer) -> Metrics:
        rows, weight = replay.data, self.settings.args.get("ridge", 1e-3)
        linear, quadratic = features(rows.observation, rows.task_action)
        change = rows.next_observation - rows.observation
        self.motion = ridge(linear, change, weight)
        self.reward = ridge(quadratic, rows.reward, weight)
        self.noise = (linear @ self.motion - change).std(0)
        return {"noise": self.noise.mean()}

    def step(
        self, state: Tensor, action: Tensor, generator: Generator, member: int | None = None
    ) -> Step:
        linear, quadratic = features(state, action)
        noise = torch.randn(state.shape, generator=generator, device=state.device)
        following = state + linear @ self.motion + self.noise * noise
        never = torch.zeros(len(state), dtype=torch.bool, device=state.device)
        return Step(following, quadratic @ self.reward, never)
