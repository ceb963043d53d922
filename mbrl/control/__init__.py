"""The controller's round, the training-process environment and the schedules."""

from mbrl.control.controller import Controller
from mbrl.control.plan import Outcome, Plan
from mbrl.control.process import TrainingProcessEnv
from mbrl.control.schedules import Schedule

__all__ = ["Controller", "Outcome", "Plan", "Schedule", "TrainingProcessEnv"]
