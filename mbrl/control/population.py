"""Several agents on one real budget, for the multi-head schedule. Each is a head."""

from collections.abc import Sequence

from mbrl.control.plan import Plan
from mbrl.control.real import Collected
from mbrl.control.trainer import Round, Trainer
from mbrl.data import Metrics, Stateful


class Population(Stateful):
    """Each head takes a share of the round's real steps, and all learn from all of them."""

    def __init__(self, heads: list[Trainer]) -> None:
        self.heads, self.leading, self.rounds = heads, 0, 0

    @property
    def leader(self) -> Trainer:
        """The head that is logged, evaluated and saved."""
        return self.heads[self.leading]

    def begin(self, plans: Sequence[Plan], leader: int, progress: float) -> None:
        self.leading = leader
        for head, plan in zip(self.heads, plans, strict=True):
            head.begin([plan], 0, progress)
            if plan.copy_from is not None:
                head.agent.load_state_dict(self.heads[plan.copy_from].agent.state_dict())

    def collect(self, decisions: int, most_steps: int, progress: float) -> list[Collected | None]:
        count = len(self.heads)
        pieces: list[Collected | None] = []
        for index, head in enumerate(self.heads):
            share = (decisions + (index + self.rounds) % count) // count
            acting = self.heads[index if head.plan.act_as is None else head.plan.act_as]
            left = most_steps - sum(piece.steps for piece in pieces if piece)
            pieces += head.collect(share, left, progress, acting) if share and left else [None]
        self.rounds += 1
        return pieces

    def train(self, now: Round) -> Metrics:
        return [head.train(now) for head in self.heads][self.leading]
