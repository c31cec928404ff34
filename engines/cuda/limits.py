"""The limits of a kernel launch. Except for registers, they are the same on every GPU."""

import math
from collections.abc import Sequence

WARP_SIZE = 32
ALL_LANES = 0xFFFFFFFF
MAX_THREADS_PER_BLOCK = 1024
MAX_BLOCK_DEPTH = 64
MAX_GRID = (2**31 - 1, 65535, 65535)
REGISTERS_PER_SM = 65536
MAX_REGISTERS_PER_BLOCK = 65536
"""The limit on most GPUs. `Architecture.block_registers` has that of a given one."""
REGISTERS_FOR_ANY_BLOCK = MAX_REGISTERS_PER_BLOCK // MAX_THREADS_PER_BLOCK
"""The most registers per thread with which the largest block can launch."""
MAX_SHARED_BYTES = 48 * 1024
"""Newer GPUs have more, but only for a kernel that opts in."""


def block_problem(block: Sequence[int]) -> str | None:
    """Why no GPU can launch this block, if none can."""
    shape = "×".join(map(str, block))
    threads = math.prod(block)
    if min(block) < 1:
        return f"block {shape} is empty: every side needs at least 1 thread"
    if threads > MAX_THREADS_PER_BLOCK:
        return (
            f"block {shape} has {threads:,} threads, "
            f"over the limit of {MAX_THREADS_PER_BLOCK} threads per block"
        )
    if len(block) == 3 and block[2] > MAX_BLOCK_DEPTH:
        return f"block {shape} is over the limit of {MAX_BLOCK_DEPTH} threads along z"
    return None


def shared_problem(size: int) -> str | None:
    """Why a block cannot have this many bytes of shared memory, if it cannot."""
    if size <= MAX_SHARED_BYTES:
        return None
    return f"a block needs {size:,} bytes of shared memory, over the limit of {MAX_SHARED_BYTES:,}"
