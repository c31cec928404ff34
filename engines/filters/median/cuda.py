"""The median filter in CUDA, from naive to tuned."""

import functools
from typing import Any

import numpy as np
from numpy import uint32, uintp

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import BLOCK
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.intrinsics import divide
from kernelscope.engines.cuda.launch import blocks_for, covering
from kernelscope.engines.cuda.limits import MAX_SHARED_BYTES, REGISTERS_FOR_ANY_BLOCK
from kernelscope.engines.cuda.numba_cuda_compat import Kernel, cuda
from kernelscope.engines.filters.median.definition import WIDEST
from kernelscope.engines.filters.nlm.cuda import mirror, with_channels

MOST_VALUES = WIDEST**2
STRIP = 8
"""The rows that one thread walks down, for a window of 3."""
SIGN = 1 << 31


@cuda.jit
def _inserting(image: Array, window: int, out: Array) -> None:
    values = cuda.local.array(MOST_VALUES, np.float32)
    col, row = cuda.grid(2)
    (rows, cols, channels), radius = image.shape, window // 2
    if row < rows and col < cols:
        for channel in range(channels):
            count = 0
            for y in range(row - radius, row + radius + 1):
                for x in range(col - radius, col + radius + 1):
                    value, at = np.float32(image[mirror(y, rows), mirror(x, cols), channel]), count
                    while at > 0 and values[at - 1] > value:
                        values[at] = values[at - 1]
                        at -= 1
                    values[at] = value
                    count += 1
            out[row, col, channel] = values[count // 2]


@variant("median", engine="cuda", knobs=[BLOCK.starting_at((32, 8))])
def insertion(image: Array, out: Array, window: int, block: tuple[int, int]) -> None:
    """An insertion sort in local memory. A warp diverges, and waits for its slowest thread."""
    _inserting[covering(out.shape, block), block](with_channels(image), window, with_channels(out))


@cuda.jit(device=True)
def _middle(a: Any, b: Any, c: Any) -> Any:
    return max(min(a, b), min(max(a, b), c))


@cuda.jit(device=True)
def _sorted_three(samples: Array, start: int, left: int, col: int, right: int) -> tuple[Any, ...]:
    a, b = samples[uintp(start + left)], samples[uintp(start + col)]
    c = samples[uintp(start + right)]
    return min(min(a, b), c), _middle(a, b, c), max(max(a, b), c)


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _network(samples: Array, rows: int, width: int, channels: int, out: Array) -> None:
    """Each row's three values are sorted once, and serve three windows."""
    col, strip = cuda.grid(2)
    top = STRIP * strip
    if top >= rows or col >= width:
        return
    left = col - channels if col >= channels else col
    right = col + channels if col + channels < width else col
    above = _sorted_three(samples, max(top - 1, 0) * width, left, col, right)
    own = _sorted_three(samples, top * width, left, col, right)
    for step in range(STRIP):
        row = top + step
        below = _sorted_three(samples, min(row + 1, rows - 1) * width, left, col, right)
        low, high = max(max(above[0], own[0]), below[0]), min(min(above[2], own[2]), below[2])
        if row < rows:
            out[uintp(row * width + col)] = _middle(low, _middle(above[1], own[1], below[1]), high)
        above, own = own, below


@functools.cache
def _radix_kernel(window: int, channels: int, bits: int) -> Kernel:
    """Build a kernel for one window, so that its loops unroll. 32 bits are those of a float."""
    radius, half, is_float = window // 2, window**2 // 2, bits == 32

    @cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
    def radix_select(samples: Array, rows: int, cols: int, out: Array) -> None:
        """A thread takes one value, and not one pixel, so that a warp's loads are coalesced."""
        tile = cuda.shared.array(0, uint32)
        x, y, width, height = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x, cuda.blockDim.y
        left, top = cuda.blockIdx.x * width, cuda.blockIdx.y * height
        pitch, place = width + 2 * radius * channels, y * width + x
        while place < pitch * (height + 2 * radius):
            down, across = divide(place, pitch)
            col, channel = divide(left + across, channels)
            pixel = mirror(top + down - radius, rows) * cols + mirror(col - radius, cols)
            value = uint32(samples[uintp(pixel * channels + channel)])
            # Flipping these bits gives keys that order as floats do.
            tile[uintp(place)] = value ^ (-1 if value & SIGN else SIGN) if is_float else value
            place += width * height
        cuda.syncthreads()
        if top + y >= rows or left + x >= cols * channels:
            return
        found, bit = uint32(0), uint32(1 << bits - 1)
        while bit:
            trial, below = uint32(found | bit), uint32(0)
            for down in range(window):
                start = uintp((y + down) * pitch + x)
                for across in range(window):
                    below = uint32(below + uint32(tile[start + uintp(across * channels)] < trial))
            found, bit = trial if below <= half else found, uint32(bit >> 1)
        if is_float:
            found = uint32(found ^ (SIGN if found & SIGN else -1))
        out[uintp((top + y) * cols * channels + left + x)] = found

    return radix_select


@variant("median", engine="cuda", knobs=[BLOCK.starting_at((64, 4))])
def tuned(image: Array, out: Array, window: int, block: tuple[int, int]) -> None:
    """No divergence: a sorting network for 3, and above that a radix select in shared memory."""
    (rows, cols, channels), samples, medians = with_channels(out).shape, image.ravel(), out.ravel()
    if window == 3:
        grid = covering((blocks_for(rows, STRIP), cols * channels), block)
        _network[grid, block](samples, rows, cols * channels, channels, medians)
        return
    shared = 4 * (block[0] + (window - 1) * channels) * (block[1] + window - 1)
    if shared > MAX_SHARED_BYTES:  # A long, thin block's tile is nearly all halo.
        tuned(image, out, window, (32, block[0] * block[1] // 32))
        return
    launch, size = (covering((rows, cols * channels), block), block, 0, shared), out.dtype.itemsize
    select = _radix_kernel(window, channels, 8 * size)
    select[launch](samples.view(f"u{size}"), rows, cols, medians.view(f"u{size}"))
