"""Showing a run's log as it grows: progress, Weights & Biases and TensorBoard."""
