"""A policy of your own: a linear controller, with a small network that corrects it.

mbrl train InvertedPendulum-v5 --agent.policy examples.my_policy:Residual --steps 4000
"""

from torch import Generator, Tensor, nn

from mbrl.agents import Policy


class LinearPlusNetwork(nn.Module):
    def __init__(self, inputs: int, outputs: int, network: nn.Module) -> None:
        super().__init__()
        self.gain, self.network = nn.Linear(inputs, outputs, bias=False), network
        nn.init.zeros_(self.gain.weight)

    def forward(self, observation: Tensor) -> Tensor:
        return self.gain(observation) + self.network(observation)


class Residual(Policy):
    def make_network(self, inputs: int, outputs: int, generator: Generator) -> nn.Module:
        return LinearPlusNetwork(inputs, outputs, super().make_network(inputs, outputs, generator))
