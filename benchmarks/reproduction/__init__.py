"""Our versions of the papers' tables. See `python -m benchmarks.reproduction --help`."""
