"""Policies, critics and the ways an agent acts in a real task."""

from mbrl.agents.agent import Agent, QAgent
from mbrl.agents.policy import Policy

__all__ = ["Agent", "Policy", "QAgent"]
