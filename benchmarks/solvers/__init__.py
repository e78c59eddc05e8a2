"""Our solver beside its peers: `python -m benchmarks.solvers --help`."""
