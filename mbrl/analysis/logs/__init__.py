"""Other programs' logs, as curves."""
