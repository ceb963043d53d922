"""Policies, critics and the ways an agent acts in a real task."""

from mbrl.agents.agent import Agent, QAgent
from mbrl.agents.distributions import Categorical, Gaussian, Mixed
from mbrl.agents.policy import DeterministicPolicy, Policy

__all__ = ["Agent", "Categorical", "DeterministicPolicy", "Gaussian", "Mixed", "Policy", "QAgent"]
