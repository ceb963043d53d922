"""The real side: making, checking, stepping and snapshotting a task."""

from mbrl.tasks.spaces import Spaces

__all__ = ["Spaces"]
