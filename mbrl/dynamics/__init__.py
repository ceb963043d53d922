"""Dynamics models, the built-in ensemble, the cyber environment and checks through `step`."""

from mbrl.dynamics.base import Dynamics, Step
from mbrl.dynamics.cyber import CyberEnv
from mbrl.dynamics.ensemble import Ensemble
from mbrl.dynamics.ensemble_model import EnsembleModel
from mbrl.dynamics.fitting import Fitter

__all__ = ["CyberEnv", "Dynamics", "Ensemble", "EnsembleModel", "Fitter", "Step"]
