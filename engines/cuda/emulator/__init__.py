"""Runs CUDA kernels on the CPU, compiled, for a true picture and verdict but never a time.

`translate` rewrites a kernel for numba's CPU target, `runtime` is what the rewritten code calls,
`grid` runs its blocks, and `device` stands in for the host side. For a memory trace, `noting`
rewrites it further, to write in a `ledger` that `tracing` sums up.
"""
