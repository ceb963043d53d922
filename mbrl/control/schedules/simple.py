"""Schedules that do not learn."""

from mbrl.config import annealed
from mbrl.control.plan import Plan
from mbrl.control.schedules.base import Schedule, corners

NO_CYBER = Plan(guided_resets=0, stored_starts=0, real_share=1)


class Fixed(Schedule):
    """The plan in the settings: constant, or a ramp."""

    def plan(self, progress: float) -> list[Plan]:
        settings = self.config.schedule
        ramps = (settings.guided_resets, settings.stored_starts, settings.real_share)
        a0, a1, a2 = (annealed(ramp, progress) for ramp in ramps)
        return [Plan(a0, a1, a2 if self.config.model.enabled else 1.0)]


class NoCyber(Schedule):
    def plan(self, progress: float) -> list[Plan]:
        return [NO_CYBER]


class Random(Schedule):
    def plan(self, progress: float) -> list[Plan]:
        return [corners(self.config)[self.random.integers(8)]]
