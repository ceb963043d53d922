"""The network and the optimiser that every learned part is made of."""

from mbrl.nets.mlp import MLP
from mbrl.nets.optimizer import Optimizer

__all__ = ["MLP", "Optimizer"]
