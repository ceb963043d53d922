"""Several agents on one real budget, for the multi-head schedule. Each is a head."""

from collections.abc import Sequence

import torch

from mbrl.control.collector import Round
from mbrl.control.plan import Plan
from mbrl.control.real import Collected
from mbrl.control.trainer import Trainer
from mbrl.data import Metrics, Stateful


class Population(Stateful):
    """Each head takes a share of the round's real steps, and all learn from all of them."""

    unsaved = ("actors",)

    def __init__(self, heads: list[Trainer]) -> None:
        self.heads, self.leading, self.rounds = heads, 0, 0
        self.actors: list[int] = []  # whose policy took each of the round's rows

    @property
    def leader(self) -> Trainer:
        """The head that is logged, evaluated and saved."""
        return self.heads[self.leading]

    def begin(self, plans: Sequence[Plan], leader: int, progress: float) -> None:
        self.leading = leader
        for head, plan in zip(self.heads, plans, strict=True):
            head.begin([plan], 0, progress)

    def collect(self, decisions: int, most_steps: int, progress: float) -> list[Collected | None]:
        count, self.actors = len(self.heads), []
        pieces: list[Collected | None] = []
        for index, head in enumerate(self.heads):
            share = (decisions + (index + self.rounds) % count) // count
            actor = index if head.plan.act_as is None else head.plan.act_as
            left = most_steps - sum(piece.steps for piece in pieces if piece)
            [piece] = (
                head.collect(share, left, progress, self.heads[actor]) if share and left else [None]
            )
            pieces.append(piece)
            self.actors += [actor] * (piece.batch.rows if piece else 0)
        self.rounds += 1
        return pieces

    def train(self, now: Round) -> Metrics:
        for head in self.heads:
            if head.plan.copy_from is not None:
                head.take_over(self.heads[head.plan.copy_from])
        actors = torch.tensor(self.actors or [-1], device=now.real.reward.device)
        trained = []
        for index, head in enumerate(self.heads):  # another policy's rows are not on-policy
            real = now.real._replace(on_policy=now.real.on_policy & (actors == index))
            trained.append(head.train(now._replace(real=real)))
        return trained[self.leading]
