"""A run: its folder, checkpoints, results and predictions."""
