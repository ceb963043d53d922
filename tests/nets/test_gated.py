import pytest
import torch

from mbrl.nets import MLP, Soap
from mbrl.nets.gated import GatedMLP


@pytest.mark.parametrize("hidden", [[8], [8, 8, 8], [8, 3, 5]])
def test_a_member_alone_answers_as_it_does_among_the_others(hidden, generator):
    net = GatedMLP([4, *hidden, 2], "hardswish", generator, members=3)
    inputs = torch.randn(3, 7, 4, generator=generator)
    alone = torch.stack([net(rows, member=member) for member, rows in enumerate(inputs)])
    assert alone.shape == (3, 7, 2)
    torch.testing.assert_close(alone, net(inputs))


def test_a_linear_map_passes_the_narrowest_layers(generator):
    inputs = torch.randn(200, 4, generator=generator)

    def error(kind):
        net = kind([4, 1, 1, 4], "hardswish", generator)
        optimizer = Soap(net.parameters())
        for _ in range(200):
            optimizer.step(loss := (net(inputs) - inputs.flip(1)).square().mean(), 0.02)
        return loss

    assert error(GatedMLP) < 0.01 and error(MLP) > 0.5
