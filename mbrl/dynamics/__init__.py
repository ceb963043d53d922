"""Dynamics models, the built-in ensemble, and rollouts in them."""

from mbrl.dynamics.base import Dynamics, Step
from mbrl.dynamics.cyber import CyberEnv
from mbrl.dynamics.ensemble_model import EnsembleModel
from mbrl.dynamics.latent import LatentModel
from mbrl.dynamics.rollout import imagine

__all__ = ["CyberEnv", "Dynamics", "EnsembleModel", "LatentModel", "Step", "imagine"]
