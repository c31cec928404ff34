"""Non-local means in CUDA, from naive to tuned.

A first kernel spreads the image into mirrored float32 planes [channel, row, col], so that the main
one has no borders to test. It takes weights from `guide` and averages `values`, which for this
filter are the same planes.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy import float32, float64, uint32, uintp

from kernelscope.engines.core.image import Array, full_scale
from kernelscope.engines.core.knobs import BLOCK
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.launch import covering
from kernelscope.engines.cuda.limits import MAX_SHARED_BYTES, REGISTERS_FOR_ANY_BLOCK
from kernelscope.engines.cuda.numba_cuda_compat import Kernel, cuda

STRIP = 4
"""Rows that one thread of `tuned` computes. More share more work, but leave too few threads."""
GROUP = 3
"""Adjacent offsets that a thread takes at once, whose patches share most of their loads."""
UNROLLED_PATCHES = 3, 5, 7
"""Patch sizes with unrolled kernels, which have half the instructions. Others share one kernel."""
TUNED_BLOCK = (BLOCK.starting_at((32, 8)),)
PLAIN_BLOCK = (32, 8)
"""The block of the kernels that only prepare the planes."""
WEIGHT_SCALE = 2.0**-14
"""Scales the widest window's weights to sum to less than 1, so that a float32 sum of the largest
values, such as no-data markers, cannot overflow."""
LARGEST = float(np.finfo(np.float32).max)


@cuda.jit(device=True)
def mirror(index: int, size: int) -> int:
    while index < 0 or index >= size:
        index = -1 - index if index < 0 else 2 * size - 1 - index
    return index


@cuda.jit
def _spread(image: Array, margin: int, planes: Array) -> None:
    col, row = cuda.grid(2)
    if row < planes.shape[1] and col < planes.shape[2]:
        y, x = mirror(row - margin, image.shape[0]), mirror(col - margin, image.shape[1])
        for channel in range(len(planes)):
            planes[channel, row, col] = image[y, x, channel]


def with_channels(array: Array) -> Array:
    return array if array.ndim == 3 else array.reshape(*array.shape, 1)


def mirrored_planes(image: Array, margin: int, tile: tuple[int, int] = (1, 1)) -> Array:
    """The image in its own units, grown to whole (x, y) tiles and then by `margin` all round.

    Spare columns on the right let the last group of offsets run past the window.
    """
    image = with_channels(image)
    across, down = covering(image.shape, tile)
    shape = down * tile[1] + 2 * margin, across * tile[0] + 2 * margin + GROUP - 1
    planes: Array = cuda.device_array((image.shape[2], *shape), np.float32)
    _spread[covering(shape, PLAIN_BLOCK), PLAIN_BLOCK](image, margin, planes)
    return planes


def _scalars(out: Array, sigma: float) -> tuple[float32, float32]:
    """The factor from a distance to an exponent, and the largest integer sample (0 for floats)."""
    scale = full_scale(out.dtype)
    falloff = -1 / (2 * (sigma * scale) ** 2 * out.shape[2])
    return float32(falloff), float32(0 if out.dtype.kind == "f" else scale)


@cuda.jit(device=True)
def _to_sample(mean: Any, ceiling: float32) -> Any:
    if ceiling > float32(0):
        return min(max(mean + float32(0.5), float32(0)), ceiling)
    # A mean of the largest floats may round past them.
    return min(max(mean, float32(-LARGEST)), float32(LARGEST))


@functools.cache
def _direct_kernel(real: type, stores_result: bool) -> Kernel:
    @cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
    def direct(
        guide: Array,
        values: Array,
        margin: int,
        radius: int,
        half: int,
        falloff: float32,
        ceiling: float32,
        out: Array,
    ) -> None:
        col, row = cuda.grid(2)
        if row >= out.shape[0] or col >= out.shape[1]:
            return
        totals = cuda.local.array(3, real)
        totals[0] = totals[1] = totals[2] = weights = real(0)
        y, x = row + margin, col + margin
        for down in range(-radius, radius + 1):
            for across in range(-radius, radius + 1):
                distance = real(0)
                for channel in range(len(guide)):
                    for v in range(y - half, y + half + 1):
                        for u in range(x - half, x + half + 1):
                            own, other = guide[channel, v, u], guide[channel, v + down, u + across]
                            gap = real(own) - real(other)
                            distance += gap * gap
                weight = math.exp(real(falloff) * distance) * real(WEIGHT_SCALE)
                weights += weight
                for channel in range(3):
                    if channel < len(values):
                        totals[channel] += weight * real(values[channel, y + down, x + across])
        for channel in range(3):
            if channel < len(values):
                mean = totals[channel] / weights if stores_result else real(100)
                out[row, col, channel] = _to_sample(mean, ceiling)

    return direct


def average_directly(
    guide: Array,
    values: Array,
    margin: int,
    out: Array,
    window: int,
    patch: int,
    sigma: float,
    block: tuple[int, int],
    real: type = float32,
    stores_result: bool = True,
) -> None:
    out = with_channels(out)
    _direct_kernel(real, stores_result)[covering(out.shape, block), block](
        guide, values, margin, window // 2, patch // 2, *_scalars(out, sigma), out
    )


def _direct(image: Array, out: Array, window: int, patch: int, *rest: Any) -> None:
    margin = window // 2 + patch // 2
    planes = mirrored_planes(image, margin)
    average_directly(planes, planes, margin, out, window, patch, *rest)


@variant("nlm", engine="cuda", name="float64")
def double(
    image: Array, out: Array, window: int, patch: int, sigma: float, block: tuple[int, int]
) -> None:
    """One thread per pixel, in float64, which most cards compute 32 or 64 times more slowly."""
    _direct(image, out, window, patch, sigma, block, float64)


@variant("nlm", engine="cuda")
def direct(
    image: Array, out: Array, window: int, patch: int, sigma: float, block: tuple[int, int]
) -> None:
    """One thread per pixel, in float32, reading every patch from global memory."""
    _direct(image, out, window, patch, sigma, block, float32)


@variant("nlm", engine="cuda", name="dead-store", pitfall=True)
def dead_store(
    image: Array, out: Array, window: int, patch: int, sigma: float, block: tuple[int, int]
) -> None:
    """Stores a constant "just for a test", so the compiler deletes the work and it looks fast."""
    _direct(image, out, window, patch, sigma, block, float32, False)


@functools.cache
def _tuned_kernel(channels: int, staged: bool, known_patch: int) -> Kernel:
    """Build the kernel for one patch size, or for any if `known_patch` is 0."""

    @cuda.jit(device=True, fastmath=True)
    def add_row(flat: Array, own: int, other: int, patch: int, squares: Array) -> None:
        """Add up one patch row's squared differences, for each offset of the group."""
        # Unsigned indices avoid the negative-index check.
        others = cuda.local.array(GROUP, float32)
        for j in range(1, GROUP):
            others[j] = flat[uintp(other + j - 1)]
        x = 0
        while x < patch:  # A `range` of unknown length costs several instructions per iteration.
            for j in range(1, GROUP):
                others[j - 1] = others[j]
            others[GROUP - 1] = flat[uintp(other + x + GROUP - 1)]
            sample = flat[uintp(own + x)]
            for j in range(GROUP):
                gap = sample - others[j]
                squares[j] += gap * gap
            x += 1

    @cuda.jit(device=True, fastmath=True)
    def strip_distances(
        flat: Array, own: int, other: int, pitch: int, plane: int, patch: int, distances: Array
    ) -> None:
        """Each row of squares is summed once, and added to every patch of the strip that has it."""
        squares = cuda.local.array(GROUP, float32)
        for k in range(STRIP):
            for j in range(GROUP):
                distances[k, j] = 0
        y = 0
        while y < patch + STRIP - 1:
            for j in range(GROUP):
                squares[j] = 0
            for channel in range(channels):
                line = channel * plane + y * pitch
                add_row(flat, own + line, other + line, patch, squares)
            for k in range(STRIP):
                if uint32(y - k) < uint32(patch):
                    for j in range(GROUP):
                        distances[k, j] += squares[j]
            y += 1

    @cuda.jit(device=True, fastmath=True)
    def average_strip(
        flat: Array,
        corner: int,
        pitch: int,
        plane: int,
        values: Array,
        margin: int,
        radius: int,
        half: int,
        falloff: float32,
        ceiling: float32,
        out: Array,
    ) -> None:
        """`corner` is where the patch of the strip's first pixel starts in `flat`."""
        col, row = cuda.grid(2)
        row *= STRIP
        if row >= out.shape[0] or col >= out.shape[1]:
            return
        patch = known_patch or 2 * half + 1
        distances = cuda.local.array((STRIP, GROUP), float32)
        weights = cuda.local.array(STRIP, float32)
        totals = cuda.local.array((STRIP, channels), float32)
        for k in range(STRIP):
            weights[k] = 0
            for channel in range(channels):
                totals[k, channel] = 0
        for down in range(-radius, radius + 1):
            for across in range(-radius, radius + 1, GROUP):
                other = corner + down * pitch + across
                strip_distances(flat, corner, other, pitch, plane, patch, distances)
                for k in range(STRIP):
                    y, x = uint32(margin + row + down + k), uint32(margin + col + across)
                    for j in range(GROUP):
                        exponent = falloff * distances[k, j]
                        weight = float32(WEIGHT_SCALE) * float32(math.exp(exponent))
                        weight = weight if across + j <= radius else float32(0)
                        weights[k] += weight
                        for channel in range(channels):
                            totals[k, channel] += weight * values[channel, y, uintp(x + j)]
        for k in range(STRIP):
            if row + k < out.shape[0]:
                for channel in range(channels):
                    mean = totals[k, channel] / weights[k]
                    out[row + k, col, channel] = _to_sample(mean, ceiling)

    @cuda.jit(fastmath=True, max_registers=REGISTERS_FOR_ANY_BLOCK)
    def from_tile(
        guide: Array,
        values: Array,
        margin: int,
        radius: int,
        half: int,
        falloff: float32,
        ceiling: float32,
        out: Array,
    ) -> None:
        tile, reach = cuda.shared.array(0, float32), radius + half
        rows, pitch = STRIP * cuda.blockDim.y + 2 * reach, cuda.blockDim.x + 2 * reach + GROUP - 1
        top = STRIP * cuda.blockIdx.y * cuda.blockDim.y + margin - reach
        left = cuda.blockIdx.x * cuda.blockDim.x + margin - reach
        for channel in range(channels):
            for y in range(cuda.threadIdx.y, rows, cuda.blockDim.y):
                for x in range(cuda.threadIdx.x, pitch, cuda.blockDim.x):
                    tile[(channel * rows + y) * pitch + x] = guide[channel, top + y, left + x]
        cuda.syncthreads()
        corner = (STRIP * cuda.threadIdx.y + radius) * pitch + cuda.threadIdx.x + radius
        average_strip(
            tile, corner, pitch, rows * pitch, values, margin, radius, half, falloff, ceiling, out
        )

    @cuda.jit(fastmath=True, max_registers=REGISTERS_FOR_ANY_BLOCK)
    def from_planes(
        flat: Array,
        values: Array,
        margin: int,
        radius: int,
        half: int,
        falloff: float32,
        ceiling: float32,
        out: Array,
    ) -> None:
        col, row = cuda.grid(2)
        _, rows, pitch = values.shape
        corner = (STRIP * row + margin - half) * pitch + col + margin - half
        average_strip(
            flat, corner, pitch, rows * pitch, values, margin, radius, half, falloff, ceiling, out
        )

    return from_tile if staged else from_planes


def tile_of(block: tuple[int, int]) -> tuple[int, int]:
    """The pixels (x, y) that one block of `tuned` computes."""
    return block[0], STRIP * block[1]


def average_tiles(
    guide: Array,
    values: Array,
    margin: int,
    out: Array,
    window: int,
    patch: int,
    sigma: float,
    block: tuple[int, int],
) -> None:
    """Run the tuned kernel. A tile too large for shared memory is read from global memory."""
    out, tile = with_channels(out), tile_of(block)
    cols, rows = (side + window + patch - 2 for side in tile)
    shared = 4 * len(guide) * rows * (cols + GROUP - 1)
    staged = shared <= MAX_SHARED_BYTES
    kernel = _tuned_kernel(len(guide), staged, patch if patch in UNROLLED_PATCHES else 0)
    launch = kernel[covering(out.shape, tile), block, 0, shared if staged else 0]
    source = guide if staged else guide.ravel()
    launch(source, values, margin, window // 2, patch // 2, *_scalars(out, sigma), out)


@variant("nlm", engine="cuda", knobs=TUNED_BLOCK)
def tuned(
    image: Array, out: Array, window: int, patch: int, sigma: float, block: tuple[int, int]
) -> None:
    """A tile in shared memory, and four rows and three offsets at once, which share their work."""
    margin = window // 2 + patch // 2
    planes = mirrored_planes(image, margin, tile_of(block))
    average_tiles(planes, planes, margin, out, window, patch, sigma, block)
