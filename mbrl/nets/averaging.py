"""A running average of weights, which is steadier than the latest of them."""

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


@torch.no_grad()
def follow_average(average: nn.Module, latest: nn.Module, span: float) -> None:
    """Takes the latest weights into a copy of their module that spans so many of these calls."""
    weights = [list(module.parameters()) for module in (average, latest)]
    get_ema_multi_avg_fn(1 - 1 / max(1, span))(*weights, None)
    for own, new in zip(average.buffers(), latest.buffers(), strict=True):
        own.copy_(new)
