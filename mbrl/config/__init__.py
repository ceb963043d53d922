"""Typed, frozen settings and their presets. Imports no torch."""

from mbrl.config.resolve import resolve
from mbrl.config.settings import Config
from mbrl.config.values import annealed

__all__ = ["Config", "annealed", "resolve"]
