"""Kernels written in Python for numba: their arguments, and their builds for the emulator."""
