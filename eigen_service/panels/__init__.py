"""Vectors in groups of sixteen, and the few kernels that all iterative numerics are written in."""
