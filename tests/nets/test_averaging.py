import torch
from torch import nn

from mbrl.nets.averaging import follow_average


def test_weights_are_averaged_and_buffers_are_the_latest():
    average, latest = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    for bias, expected in ((4, 1), (8, 2.75)):
        latest.bias.data.fill_(bias)
        latest.running_mean.fill_(bias)
        follow_average(average, latest, 4)
        assert (average.bias.item(), average.running_mean.item()) == (expected, bias)
    assert torch.equal(latest.bias, torch.tensor([8.0]))
