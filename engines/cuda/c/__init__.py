"""Kernels written in CUDA C, in files that may hold a whole program."""
