"""The real buffer of a task with images, which stores each frame once, in bytes."""

import hashlib
from bisect import bisect_right
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mbrl.data.batch import Batch
from mbrl.data.episodes import RealBuffer


class Chunk(NamedTuple):
    """The frames of one `add`. It never changes, so copies share it and a run writes it once."""

    first: int  # the number of its first frame
    name: str  # from its contents
    contents: bytes


class FrameBuffer(RealBuffer):
    """Its rows hold the numbers of their observations, and whoever selects rows gets them whole."""

    def __init__(
        self, capacity: int, device: torch.device | str, is_byte: NDArray[np.bool_]
    ) -> None:
        """`is_byte` marks the observation's entries that are whole numbers from 0 to 255."""
        super().__init__(capacity, device)
        self.is_byte = is_byte
        sizes = int(is_byte.sum()), int((~is_byte).sum())
        self.record = np.dtype([("bytes", np.uint8, sizes[:1]), ("floats", np.float32, sizes[1:])])
        self.chunks: list[Chunk] = []
        self.frame_count = 0

    @property
    def data(self) -> Batch:
        rows = super().data
        seen, following = (_Frames(self, x) for x in (rows.observation, rows.next_observation))
        return rows._replace(
            observation=cast(Tensor, seen), next_observation=cast(Tensor, following)
        )

    def add(
        self, batch: Batch, stream: int = -1, continues: bool = False, goes_on: bool = False
    ) -> None:
        is_new = (batch.observation != batch.next_observation.roll(1, 0)).any(-1)
        is_new[0] = True
        following = (1 + is_new).cumsum(0) - 1
        records = np.empty(int(following[-1]) + 1, self.record)
        for places, frames in (
            ((following - 1)[is_new], batch.observation[is_new]),
            (following, batch.next_observation),
        ):
            values, at = frames.cpu().numpy(), places.cpu().numpy()
            records["bytes"][at] = values[:, self.is_byte]
            records["floats"][at] = values[:, ~self.is_byte]
        contents, following = records.tobytes(), following + self.frame_count
        self.chunks.append(
            Chunk(self.frame_count, hashlib.sha256(contents).hexdigest()[:24], contents)
        )
        self.frame_count += len(records)
        numbered = batch._replace(observation=following - 1, next_observation=following)
        super().add(numbered, stream, continues, goes_on)
        del self.chunks[: self._chunk_of(int(super().data.observation.min()))]

    def stored(self, numbers: Tensor) -> Tensor:
        """Those frames, [*numbers.shape, size]: as bytes if that is all they hold, else floats."""
        records = np.empty(numbers.numel(), self.record)
        raw = records.view(np.uint8).reshape(-1, self.record.itemsize)
        for row, number in enumerate(numbers.flatten().tolist()):
            first, _, contents = self.chunks[self._chunk_of(number)]
            raw[row] = np.frombuffer(
                contents, np.uint8, raw.shape[1], (number - first) * raw.shape[1]
            )
        values = records["bytes"]
        if not self.is_byte.all():
            values = np.empty((len(records), len(self.is_byte)), np.float32)
            values[:, self.is_byte], values[:, ~self.is_byte] = records["bytes"], records["floats"]
        return torch.from_numpy(values).view(*numbers.shape, len(self.is_byte))

    def sample(self, rows: int, generator: torch.Generator) -> Batch:
        return self.data.select(self.slots((rows,), generator))

    def by_episode(self) -> tuple[Batch, Tensor]:
        """With the frames as they are stored, since floats would take four times the memory."""
        rows = self._rows_at(torch.arange(len(self)), super().data).to(torch.device("cpu"))
        seen, following = self.stored(rows.observation), self.stored(rows.next_observation)
        return rows._replace(observation=seen, next_observation=following), self._episode_numbers()

    def _chunk_of(self, number: int) -> int:
        return bisect_right(self.chunks, number, key=lambda chunk: chunk.first) - 1

    def state_dict(self) -> dict[str, Any]:
        chunks = [(first, name) for first, name, _ in self.chunks]
        frames = {name: contents for _, name, contents in self.chunks}
        return super().state_dict() | {
            "chunks": chunks,
            "frames": frames,
            "count": self.frame_count,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.chunks = [Chunk(first, name, state["frames"][name]) for first, name in state["chunks"]]
        self.frame_count = state["count"]


class _Frames:
    """Stands for a column of observations. A slice stays packed, and other rows are floats."""

    def __init__(self, buffer: FrameBuffer, numbers: Tensor) -> None:
        self.buffer, self.numbers = buffer, numbers
        self.shape = torch.Size((len(numbers), len(buffer.is_byte)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return _Frames(self.buffer, self.numbers[rows])
        return self.buffer.stored(self.numbers[rows]).to(self.buffer.device).float()
