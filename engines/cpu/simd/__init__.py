"""Explicit SIMD for tuned kernels, as generic LLVM vectors that build for AVX2, AVX-512 and NEON.

A vector keeps its element type: unlike numba's scalars, two `uint16` vectors add up to a `uint16`
one. Operators take two vectors of one type, or a vector and a scalar, which is cast to match.
`lanes` and other shapes must be constants. Nothing here checks bounds or wraps a negative index.
"""

from kernelscope.engines.cpu.simd.arithmetic import (
    bits_within,
    convert,
    maximum,
    minimum,
    multiply_add,
    multiply_high,
    ones_in_lanes,
    running_sums,
    sad,
    square_root,
    weigh_triples,
    where_less,
)
from kernelscope.engines.cpu.simd.memory import (
    LINE,
    STREAMING_BYTES,
    aligned_empty,
    copy_bytes,
    finish_streaming,
    load,
    prefetch,
    store,
    stream,
)
from kernelscope.engines.cpu.simd.shuffles import (
    backwards,
    every,
    interleave,
    paired,
    permuted,
    reinterpret,
    splat,
    transpose_square,
    transpose_tile,
)
from kernelscope.engines.cpu.simd.vector import (
    PERMUTES_BYTES,
    REGISTER_FLOATS,
    TARGET,
    TARGET_FEATURES,
    Vector,
)

__all__ = [
    "LINE",
    "PERMUTES_BYTES",
    "REGISTER_FLOATS",
    "STREAMING_BYTES",
    "TARGET",
    "TARGET_FEATURES",
    "Vector",
    "aligned_empty",
    "backwards",
    "bits_within",
    "convert",
    "copy_bytes",
    "every",
    "finish_streaming",
    "interleave",
    "load",
    "maximum",
    "minimum",
    "multiply_add",
    "multiply_high",
    "ones_in_lanes",
    "paired",
    "permuted",
    "prefetch",
    "reinterpret",
    "running_sums",
    "sad",
    "splat",
    "square_root",
    "store",
    "stream",
    "transpose_square",
    "transpose_tile",
    "weigh_triples",
    "where_less",
]
