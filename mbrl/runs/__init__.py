"""Run folders, checkpoints, W&B, progress, studies and launchers."""
