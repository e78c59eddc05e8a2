"""Vectors in panels of sixteen, their kernels for the CPU and for CUDA, and where a job keeps them."""
