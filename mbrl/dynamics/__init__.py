"""The learned ensemble, its fitting, the cyber environment and checks of both."""

from mbrl.dynamics.cyber import CyberEnv
from mbrl.dynamics.ensemble import Ensemble
from mbrl.dynamics.fitting import Fitter

__all__ = ["CyberEnv", "Ensemble", "Fitter"]
