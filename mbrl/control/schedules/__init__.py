"""Schedules choose each round's plan. The learning ones are the Intelligent Trainer's."""

from mbrl.config import Config
from mbrl.config.parts import find_class
from mbrl.control.schedules.adaptive import Adaptive
from mbrl.control.schedules.base import Schedule
from mbrl.control.schedules.dqn import DQN
from mbrl.control.schedules.multi_head import MultiHead
from mbrl.control.schedules.reinforce import Reinforce
from mbrl.control.schedules.simple import Fixed, NoCyber, Random

__all__ = ["DQN", "Adaptive", "Fixed", "MultiHead", "NoCyber", "Random", "Reinforce", "Schedule"]


def make_schedule(config: Config) -> Schedule:
    schedule: Schedule = find_class("schedule.kind", config.schedule.kind, Schedule)(config)
    return schedule
