"""An experiment: does a model's five-step error say how well the agent learns in it?

python -m examples.compare_models
"""

from typing import Any

import torch
from torch import nn

import mbrl
from examples.my_loss import MultiStep
from mbrl.dynamics import EnsembleModel


class Shallow(EnsembleModel):
    def make_network(self, inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, outputs))


@torch.no_grad()
def five_step_error(training: Any, row: dict[str, float]) -> None:
    """Replays the round's real actions in the model, wherever five steps share an episode."""
    real = training.fresh
    state, inside = real.observation[:-4], True
    for step in range(5):
        rows = slice(step, real.rows - 4 + step)
        state = training.model.mean(state, real.task_action[rows]).next_state
        inside = inside & ~real.ended[rows]
    spread = training.real_buffer.data.observation.std(0) + 1e-6
    row["mine/error"] = ((state - real.next_observation[4:]) / spread)[inside].square().mean()


def main(seeds: int = 3, settings: dict[str, Any] | None = None) -> None:
    models = {"ensemble": EnsembleModel, "shallow": Shallow, "multi-step": MultiStep}
    shared = {"callbacks": [five_step_error], "settings": settings or {"steps": 4000}}
    runs = [
        mbrl.train(task, seed=seed, label=label, model=model, **shared)
        for task in ("Pendulum-v1", "Reacher-v5")
        for label, model in models.items()
        for seed in range(seeds)
    ]
    mbrl.analysis.plot_curves(mbrl.analysis.load_curves(runs)).savefig("return.pdf")
    mbrl.analysis.plot_curves(mbrl.analysis.load_metrics(runs), y="mine/error").savefig("error.pdf")


if __name__ == "__main__":
    main()
