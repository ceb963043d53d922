"""The real buffer, which knows each row's episode."""

from typing import Any

import torch
from torch import Tensor

from mbrl.data.batch import Batch
from mbrl.data.buffer import Buffer


class RealBuffer(Buffer):
    """A batch's last row is marked as truncated, though its episode may go on in a later batch.

    Each copy of the task is a stream, with at most one episode going on.
    """

    def __init__(self, capacity: int, device: torch.device | str = "cpu") -> None:
        super().__init__(capacity, device)
        self.episode = torch.empty(0, dtype=torch.long)  # of each stored row, oldest first
        self.episodes = 0
        self.going_on: dict[int, int] = {}  # by stream

    def add(
        self, batch: Batch, stream: int = -1, continues: bool = False, goes_on: bool = False
    ) -> None:
        """The batch `continues` its stream's episode, and its last episode `goes_on`."""
        super().add(batch)
        starts = batch.ended.roll(1).cpu()
        starts[0] = not (continues and stream in self.going_on)
        begun = starts.cumsum(0)
        episode = (self.episodes - 1 + begun).where(begun > 0, self.going_on.pop(stream, 0))
        self.episodes += int(begun[-1])
        self.episode = torch.cat([self.episode, episode])[-self.capacity :]
        if goes_on:
            self.going_on[stream] = int(episode[-1])

    def by_episode(self) -> tuple[Batch, Tensor]:
        """Each episode's rows together, truncated only where it ended, and their numbers from 0."""
        episode, order = self.episode.sort(stable=True)
        rows = self.newest(len(self)).to(torch.device("cpu")).select(order)
        is_last = torch.cat([episode[1:] != episode[:-1], torch.tensor([True])])
        is_over = ~torch.isin(episode, torch.tensor(list(self.going_on.values()), dtype=torch.long))
        rows = rows._replace(truncated=is_last & is_over & ~rows.terminated)
        return rows, episode.unique(return_inverse=True)[1]

    def state_dict(self) -> dict[str, Any]:
        episodes = {"episode": self.episode, "episodes": self.episodes, "going_on": self.going_on}
        return super().state_dict() | episodes

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.episode, self.episodes = state["episode"].clone(), state["episodes"]
        self.going_on = dict(state["going_on"])
