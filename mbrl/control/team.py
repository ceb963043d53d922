"""Several agents on one real budget, for the multi-head schedule."""

import copy

import torch

from mbrl.control.controller import Controller
from mbrl.control.real import Collected
from mbrl.control.scheduler import Scheduler


class Team:
    """Each head takes a share of the round's real steps, and all learn from all of them."""

    def __init__(self, heads: list[Controller]) -> None:
        self.heads, self.world = heads, heads[0].world

    def round(self, scheduler: Scheduler) -> dict[str, float]:
        world, heads = self.world, self.heads
        with world.settled("act"):
            for head in heads:
                head.prepare()
            pieces, actors = self._collect(scheduler)
            outcome = heads[scheduler.leader].examine(pieces)
        plans = scheduler.replan(outcome)
        with world.settled("learn"):
            fit, real, trained = world.fit_model(), world.fresh_states(), []
            for head, plan in zip(heads, plans, strict=True):
                if plan.copy_from is not None:
                    take_over(head, heads[plan.copy_from])
            acted = torch.tensor(actors[-real.rows :] or [-1], device=world.device)
            for index, (head, plan) in enumerate(zip(heads, plans, strict=True)):
                own = real._replace(on_policy=real.on_policy & (acted == index))
                trained.append(head.train(plan, own))
            return outcome.metrics | world.end_round(fit | trained[scheduler.leader])

    def _collect(self, scheduler: Scheduler) -> tuple[list[Collected | None], list[int]]:
        """Each head's rows, and whose policy took each row."""
        world, count, actors = self.world, len(self.heads), []
        pieces: list[Collected | None] = []
        for index, (head, plan) in enumerate(zip(self.heads, scheduler.plans, strict=True)):
            share = (world.decisions_due + (index + world.rounds) % count) // count
            left = world.steps_left - sum(piece.steps for piece in pieces if piece)
            actor = index if plan.act_as is None else plan.act_as
            pieces.append(piece := head.collect(plan, share, left, self.heads[actor].agent))
            actors += [actor] * (piece.batch.rows if piece else 0)
        return pieces, actors


def take_over(head: Controller, other: Controller) -> None:
    """Copies the other's agent, with its optimisers but not its random numbers."""
    for name in ("learner", "value_gradient", "replay_critic", "averaged_policy"):
        if (own := getattr(head, name)) is not None:
            state = copy.deepcopy(getattr(other, name).state_dict())
            is_random = [k for k, v in state.items() if isinstance(v, dict) and "random" in v]
            own.load_state_dict({k: v for k, v in state.items() if k not in is_random})
