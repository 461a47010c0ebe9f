"""Fused CPU kernels, which numba compiles on first use and then caches.

Each has a plain torch counterpart, which is its oracle in the tests and the path for CUDA.
"""
