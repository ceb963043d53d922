"""Any networks, side by side."""

import torch
from torch import Tensor, nn


class Members(nn.ModuleList):
    """Stands where a batched `MLP` would: [members, rows, in] → [members, rows, out]."""

    def forward(self, values: Tensor, member: int | None = None) -> Tensor:
        if member is not None:
            outputs: Tensor = self[member](values)
            return outputs
        return torch.stack([net(rows) for net, rows in zip(self, values, strict=True)])

    def take_members(self, other: nn.Module, members: Tensor) -> None:
        nets = list(other.children())
        for net, member in zip(self, members.tolist(), strict=True):
            net.load_state_dict(nets[member].state_dict())
