"""Schedules choose each round's plan. The learning ones are the Intelligent Trainer's."""

from mbrl.config import Config
from mbrl.config.values import import_subclass
from mbrl.control.schedules.adaptive import Adaptive
from mbrl.control.schedules.base import Schedule
from mbrl.control.schedules.dqn import DQN
from mbrl.control.schedules.multi_head import MultiHead
from mbrl.control.schedules.reinforce import Reinforce
from mbrl.control.schedules.simple import Fixed, NoCyber, Random

__all__ = ["DQN", "Adaptive", "Fixed", "MultiHead", "NoCyber", "Random", "Reinforce", "Schedule"]

_BUILT_IN: dict[str, type[Schedule]] = {
    "fixed": Fixed,
    "no-cyber": NoCyber,
    "random": Random,
    "dqn": DQN,
    "reinforce": Reinforce,
    "multi-head": MultiHead,
    "adaptive": Adaptive,
}


def make_schedule(config: Config) -> Schedule:
    kind = config.schedule.kind
    schedule_class: type[Schedule] = _BUILT_IN.get(kind) or import_subclass(kind, Schedule)
    return schedule_class(config)
