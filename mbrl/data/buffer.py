"""A bounded store of transitions."""

from typing import Any

import torch
from torch import Generator, Tensor

from mbrl.data.batch import Batch

RECENT_ROWS = 3000


class Buffer:
    """A ring that overwrites its oldest rows. Its memory grows with its contents."""

    def __init__(self, capacity: int, device: torch.device | str = "cpu") -> None:
        self.capacity = capacity
        self.device = torch.device(device)
        self.added = 0
        self._storage: Batch | None = None

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def data(self) -> Batch:
        """The stored rows by slot. A row keeps its slot until it is overwritten."""
        if self._storage is None:
            raise ValueError("The buffer is empty.")
        return self._storage.select(slice(len(self)))

    def add(self, batch: Batch) -> None:
        self.added += batch.rows
        kept = batch.select(slice(-self.capacity, None)).to(self.device)
        slots = torch.arange(self.added - kept.rows, self.added, device=self.device) % self.capacity
        for column, new in zip(self._grown(kept), kept, strict=True):
            column.index_copy_(0, slots, new)

    def newest(self, rows: int) -> Batch:
        """At most so many of the latest rows, oldest first."""
        return self.data.select(self.newest_slots(rows))

    def newest_slots(self, rows: int) -> Tensor:
        numbers = torch.arange(self.added - min(rows, len(self)), self.added, device=self.device)
        return numbers % self.capacity

    def slots(
        self, shape: tuple[int, ...], generator: Generator, newest: int | None = None
    ) -> Tensor:
        """Random slots, from all rows or from the `newest` ones."""
        span = min(len(self), newest or self.capacity)
        age = torch.randint(span, shape, generator=generator, device=self.device)
        return (self.added - 1 - age) % self.capacity

    def mixed_slots(self, shape: tuple[int, ...], generator: Generator, share: float) -> Tensor:
        """Random slots, `share` of the last dimension from the recent rows."""
        recent = round(shape[-1] * share)
        old = self.slots((*shape[:-1], shape[-1] - recent), generator)
        return torch.cat([old, self.slots((*shape[:-1], recent), generator, RECENT_ROWS)], -1)

    def sample(self, rows: int, generator: Generator) -> Batch:
        if self._storage is None:
            raise ValueError("The buffer is empty.")
        slots = self.slots((rows,), generator)
        return Batch(*(column.index_select(0, slots) for column in self._storage))

    def _grown(self, like: Batch) -> Batch:
        old = self._storage or like.select(slice(0))
        if self._storage is None or old.rows < len(self):
            extra = min(self.capacity, len(self) * 5 // 4) - old.rows
            blank = Batch(*(column.new_zeros(extra, *column.shape[1:]) for column in old))
            self._storage = Batch.join([old, blank])
        return self._storage

    def state_dict(self) -> dict[str, Any]:
        return {"added": self.added, "columns": self._storage and self._storage._asdict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added, self._storage = state["added"], None
        if state["columns"]:
            columns = state["columns"].items()
            self._storage = Batch(**{name: c.to(self.device, copy=True) for name, c in columns})
