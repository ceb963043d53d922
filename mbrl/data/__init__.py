"""The one batch type, buffers, scalers, return estimators and saved state."""

from mbrl.data.batch import Batch, Metrics
from mbrl.data.buffer import Buffer
from mbrl.data.episodes import RealBuffer
from mbrl.data.returns import advantages, lambda_returns
from mbrl.data.scaler import Scaler
from mbrl.data.state import Stateful

__all__ = [
    "Batch",
    "Buffer",
    "Metrics",
    "RealBuffer",
    "Scaler",
    "Stateful",
    "advantages",
    "lambda_returns",
]
