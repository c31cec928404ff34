"""The Fourier transform in CUDA. The kernels are 1-D, so a 2-D block is flattened."""

import math
from typing import Any

import numpy as np
from numpy import complex64, float32, uint32

from kernelscope.engines.catalogue import variant
from kernelscope.engines.cuda.adapter import cuda
from kernelscope.engines.cuda.launch import blocks_for
from kernelscope.engines.cuda.limits import REGISTERS_FOR_ANY_BLOCK
from kernelscope.engines.errors import KernelError
from kernelscope.engines.image import Array
from kernelscope.engines.knobs import LINE_BLOCK

TILE = 4096
"""Complex numbers that a block holds in shared memory."""
MOST_LINES = 16


@cuda.jit
def _copy_columns(source: Array, target: Array) -> None:
    row, col = divmod(cuda.grid(1), target.shape[1])
    if row < len(target):
        target[row, col] = source[row, col]


@cuda.jit(device=True)
def _slot(index: int) -> uint32:
    """Where an element lies in the tile. Any four neighbouring bits of the index, and any four of
    its lowest five, then reach all the banks: the first for bit reversal, the second for stages."""
    bits = uint32(index)
    folded = uint32(bits ^ bits >> 5 ^ bits >> 10)
    return uint32(bits >> 4 << 4 | (folded ^ (15 if folded & 16 else 0)) & 15)


@cuda.jit(device=True, fastmath=True)
def _turn(part: int, whole: int) -> Any:
    angle = float32(-2 * math.pi) * (float32(part) / float32(whole))
    return complex(math.cos(angle), math.sin(angle))


@cuda.jit(fastmath=True, max_registers=REGISTERS_FOR_ANY_BLOCK)
def _transform(source: Array, bits: int, line_bits: int, folded: int, target: Array) -> None:
    """Along the third axis of [outer, middle, 2^bits, inner], for 2^line_bits neighbouring lines a
    block. `folded` is 0, or the length of the second half of a folded transform still to come."""
    tile, lines, size = cuda.shared.array(0, complex64), 1 << line_bits, 1 << bits
    thread, threads, width = cuda.threadIdx.x, cuda.blockDim.x, source.shape[3]
    plane, group = divmod(cuda.blockIdx.x, (width + lines - 1) >> line_bits)
    outer, middle = divmod(plane, source.shape[1])
    for at in range(thread, size * lines, threads):
        n, line = at >> line_bits, at & (lines - 1)
        place: Any = np.int64(uint32(cuda.brev(uint32(n))) >> (32 - bits))
        if width > 1:  # Rows lie apart anyway, so they are the ones taken out of order.
            n, place = place, n
        inner = min(group * lines + line, width - 1)
        tile[_slot(place * lines + line)] = source[outer, middle, n, inner]
    for stage in range(bits):
        cuda.syncthreads()
        span = 1 << stage
        for at in range(thread, size * lines // 2, threads):
            pair, line = at >> line_bits, at & (lines - 1)
            offset = pair & (span - 1)
            first = (2 * pair - offset) * lines + line
            low, high = _slot(first), _slot(first + span * lines)
            even, odd = tile[low], tile[high] * _turn(offset, 2 * span)
            tile[low], tile[high] = even + odd, even - odd
    cuda.syncthreads()
    for at in range(thread, size * lines, threads):
        k, inner, value = at >> line_bits, group * lines + (at & (lines - 1)), tile[_slot(at)]
        if inner < width:
            if folded:
                value *= _turn(k * (inner // (width // folded)), size * folded)
            # Swapping the two axes puts a folded transform's frequencies in order.
            target[outer, k, middle, inner] = value


def _launch(
    source: Array, target: Array, shape: tuple[int, ...], folded: int, threads: int
) -> None:
    outer, middle, size, inner = shape
    lines = min(MOST_LINES, TILE // size, 1 << (inner - 1).bit_length())
    _transform[outer * middle * blocks_for(inner, lines), threads, 0, 8 * max(16, size * lines)](
        source.reshape(shape),
        size.bit_length() - 1,
        lines.bit_length() - 1,
        folded,
        target.reshape(outer, size, middle, inner),
    )


def _along(data: Array, outer: int, size: int, inner: int, threads: int) -> None:
    """In place. A line too long for shared memory is folded into two shorter transforms."""
    if size > TILE**2:
        raise KernelError(f"a side of {size:,} is over this variant's limit of {TILE**2:,}")
    if size <= TILE:
        _launch(data, data, (outer, 1, size, inner), 0, threads)
        return
    first = 1 << (size.bit_length() - 1) // 2
    second, spare = size // first, cuda.device_array(data.size, np.complex64)
    _launch(data, spare, (outer, 1, first, second * inner), second, threads)
    _launch(spare, data, (outer, first, second, inner), 0, threads)


@variant("fft", engine="cuda", knobs=[LINE_BLOCK])
def tuned(image: Array, out: Array, block: tuple[int, int]) -> None:
    """A block does all the stages of a few neighbouring lines in shared memory."""
    (rows, cols), threads = image.shape, math.prod(block)
    whole = cuda.device_array(image.shape, np.complex64)
    _copy_columns[blocks_for(image.size, threads), threads](image, whole)
    _along(whole, rows, cols, 1, threads)
    _copy_columns[blocks_for(out.size, threads), threads](whole, out)
    _along(out, 1, rows, out.shape[1], threads)
