"""One run: training it, resuming it and evaluating it."""
