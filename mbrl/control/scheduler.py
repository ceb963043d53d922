"""Between a schedule and the rounds: the plans in force, and what is logged of them."""

from mbrl.config import annealed
from mbrl.control.plan import Outcome, Plan
from mbrl.control.schedules import Schedule
from mbrl.control.world import World
from mbrl.data import Stateful


class Scheduler(Stateful):
    checkpoint_keys = ("schedule", "latest")

    def __init__(self, schedule: Schedule, world: World) -> None:
        self.schedule, self.world = schedule, world
        self.latest: list[Plan] = []  # whose outcome the next real steps will show
        self.is_new = False  # the first plans, which have no outcome yet
        self.metrics: dict[str, float] = {}

    @property
    def leader(self) -> int:
        return self.schedule.leader

    @property
    def plans(self) -> list[Plan]:
        if not self.latest:
            self.latest, self.is_new = self.schedule.plan(self.world.progress), True
        return self.latest

    def replan(self, outcome: Outcome) -> list[Plan]:
        """Tells the schedule what came of its plans, and gives those for this round's training."""
        config, progress, observed = self.world.config, self.world.round_progress, {}
        if not self.is_new:
            told = outcome._replace(metrics=self.world.learned | outcome.metrics)
            observed = self.schedule.observe(told)
            self.latest = self.schedule.plan(progress)
        if config.model.enabled and config.has_agent:
            plan = self.latest[self.leader]
            observed = {
                "guided_resets": plan.guided_resets,
                "stored_starts": plan.stored_starts,
                "real_share": plan.real_share,
                "horizon": plan.horizon or round(annealed(config.cyber.horizon, progress)),
                "reward": outcome.reward,
            } | observed
        self.is_new = False
        self.metrics = {f"schedule/{name}": float(value) for name, value in observed.items()}
        return self.latest
