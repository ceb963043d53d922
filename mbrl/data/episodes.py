"""The real buffer, which knows each row's episode."""

from typing import Any

import torch
from torch import Generator, Tensor

from mbrl.data.batch import Batch
from mbrl.data.buffer import Buffer
from mbrl.errors import RunError


class RealBuffer(Buffer):
    """A batch's last row is marked as truncated, though its episode may go on in a later batch.

    Each copy of the task is a stream, with at most one episode going on.
    """

    def __init__(self, capacity: int, device: torch.device | str = "cpu") -> None:
        super().__init__(capacity, device)
        self.episode = torch.empty(0, dtype=torch.long)  # of each stored row, oldest first
        self.episodes = 0
        self.going_on: dict[int, int] = {}  # by stream
        self._order: tuple[Tensor, Tensor] | None = None

    def add(
        self, batch: Batch, stream: int = -1, continues: bool = False, goes_on: bool = False
    ) -> None:
        """The batch `continues` its stream's episode, and its last episode `goes_on`."""
        super().add(batch)
        self._order = None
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
        rows = self._rows_at(torch.arange(len(self)), self.data).to(torch.device("cpu"))
        return rows, self._episode_numbers()

    def sequences(self, count: int, length: int, generator: Generator) -> Batch:
        """Random stretches of successive rows, [length, count, ...], each within one episode."""
        episode = self._in_order()[1]
        firsts = (episode[: max(0, len(self) - length + 1)] == episode[length - 1 :]).nonzero()
        if not len(firsts):
            longest = int(episode.unique(return_counts=True)[1].max())
            raise RunError(
                f"Sequences of {length} rows were asked for, but the longest episode has {longest}."
            )
        drawn = torch.randint(len(firsts), (count,), generator=generator, device=generator.device)
        return self._rows_at(firsts[drawn.cpu(), 0] + torch.arange(length)[:, None], self.data)

    def stretches(
        self, count: int, length: int, generator: Generator, recent_share: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """The slots of successive rows, [length, count], and where no earlier one leads up to them.

        They run on from one episode into the next, so short episodes and ends get their share.
        """
        order, episode = self._in_order()
        middles = self._places(self.mixed_slots((count,), generator, recent_share))
        places = (middles + torch.arange(length)[:, None] - length // 2) % len(self)
        is_first = (episode[places] != episode[places - 1]) | (places == 0)
        is_first[0] = True
        return order[places].to(self.device), is_first.to(self.device)

    def chains(self, slots: Tensor, burn_in: int) -> tuple[Tensor, Tensor]:
        """Successive slots, [time, chains], with `burn_in` or more before each of the given ones.

        Neighbours share a chain, and an episode's first row fills the time before it. Also gives
        where each slot lies in the flattened chains.
        """
        order, episode = self._in_order()
        places, given = self._places(slots).unique(return_inverse=True)  # sorted
        rank = torch.arange(len(places))
        is_apart = (places != places.roll(1) + 1) | (episode[places] != episode[places - 1])
        is_apart[0] = True
        offset = (rank - (rank * is_apart).cummax(0).values) % max(1, burn_in)
        starts = places[offset == 0]
        first = torch.searchsorted(episode, episode[starts])
        chains = starts + torch.arange(-burn_in, int(offset.max()) + 1)[:, None]
        chains = chains.maximum(first).clamp(max=len(self) - 1)
        found = (burn_in + offset) * len(starts) + (offset == 0).cumsum(0) - 1
        return order[chains].to(self.device), found[given].to(self.device)

    def latest_slot(self, stream: int) -> Tensor:
        """Of the episode that is going on there: one, or none where it has no stored row."""
        order, episode = self._in_order()
        return order[episode == self.going_on.get(stream, -1)][-1:].to(self.device)

    def _in_order(self) -> tuple[Tensor, Tensor]:
        """The slots with each episode's together and oldest first, and their episodes."""
        if self._order is None:
            episode, age = self.episode.sort(stable=True)
            self._order = self.newest_slots(len(self)).cpu()[age], episode
        return self._order

    def _places(self, slots: Tensor) -> Tensor:
        """Of these slots in that order."""
        order, _ = self._in_order()
        return torch.empty_like(order).index_copy_(0, order, torch.arange(len(order)))[slots.cpu()]

    def _episode_numbers(self) -> Tensor:
        numbers: Tensor = self._in_order()[1].unique(return_inverse=True)[1]
        return numbers

    def _rows_at(self, places: Tensor, data: Batch) -> Batch:
        order, episode = self._in_order()
        rows, own = data.select(order[places].to(self.device)), episode[places]
        is_last = torch.cat([episode, torch.tensor([-1])])[places + 1] != own
        is_over = ~torch.isin(own, torch.tensor(list(self.going_on.values()), dtype=torch.long))
        return rows._replace(truncated=(is_last & is_over).to(self.device) & ~rows.terminated)

    def state_dict(self) -> dict[str, Any]:
        episodes = {"episode": self.episode, "episodes": self.episodes, "going_on": self.going_on}
        return super().state_dict() | episodes

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.episode, self.episodes = state["episode"].clone(), state["episodes"]
        self.going_on, self._order = dict(state["going_on"]), None
