"""The network and the optimisers that every learned part is made of."""

from mbrl.nets.mlp import MLP
from mbrl.nets.optimizer import Adam, Soap

Optimizer = Adam  # its released name

__all__ = ["MLP", "Adam", "Optimizer", "Soap"]
