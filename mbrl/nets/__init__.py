"""The network and the optimisers that every learned part is made of."""

from mbrl.nets.mlp import MLP
from mbrl.nets.optimizer import Adam, Soap

__all__ = ["MLP", "Adam", "Soap"]
