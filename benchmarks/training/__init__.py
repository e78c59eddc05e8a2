"""Benchmarks of the trainer. Run each as `python -m benchmarks.training.NAME --help`."""
