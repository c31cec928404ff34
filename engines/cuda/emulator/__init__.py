"""Runs CUDA host code with no GPU, for a true picture and verdict but never a time.

`host` and `arrays` stand in for the driver, and send each launch to the PTX executor. `tracing`
sums up how the launches use memory.
"""
