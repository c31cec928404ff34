"""Connected components in CUDA, from naive to tuned. A label starts as 1 + its pixel's index."""

from typing import Any

import numpy as np
from numpy import int32, uint32

from kernelscope.engines.catalogue import variant
from kernelscope.engines.cuda.adapter import cuda
from kernelscope.engines.cuda.launch import blocks_for, covering
from kernelscope.engines.cuda.limits import ALL_LANES, REGISTERS_FOR_ANY_BLOCK, WARP_SIZE
from kernelscope.engines.cuda.wide import load_fresh
from kernelscope.engines.filters.label.definition import SCANS, foreground_range, scanning_work
from kernelscope.engines.image import Array

FULL_OCCUPANCY_REGISTERS = 32
"""With so few, every card can fill all its warp slots."""
STRETCH = 1024
"""Pixels whose roots one warp counts."""
LINE_THREADS = 256


@cuda.jit
def _seed(image: Array, low: Any, high: Any, labels: Array) -> None:
    col, row = cuda.grid(2)
    if row < image.shape[0] and col < image.shape[1]:
        labels[row, col] = row * image.shape[1] + col + 1 if low <= image[row, col] <= high else 0


@cuda.jit(max_registers=FULL_OCCUPANCY_REGISTERS)
def _spread(labels: Array, corners: bool, scans: int, changed: Array) -> None:
    col, row = cuda.grid(2)
    rows, cols = labels.shape
    if row >= rows or col >= cols or labels[row, col] == 0:
        return
    for _ in range(scans):
        least = labels[row, col]
        for y in range(max(row - 1, 0), min(row + 2, rows)):
            for x in range(max(col - 1, 0), min(col + 2, cols)):
                if labels[y, x] and (corners or y == row or x == col):
                    least = min(least, labels[y, x])
        if least < labels[row, col]:
            labels[row, col] = least
            changed[0] = 1


def _seeded(
    image: Array, threshold: float, invert: bool, out: Array, block: tuple[int, int]
) -> tuple[Any, Any]:
    """Seed `out`, and give `_spread`'s launcher and its flag."""
    grid = covering(out.shape, block)
    _seed[grid, block](image, *foreground_range(image.dtype, threshold, invert), out)
    return _spread[grid, block], cuda.device_array(1, np.int32)


@variant("label", engine="cuda", name="fixed-scans", knobs=[SCANS], pitfall=True)
def fixed_scans(
    image: Array,
    out: Array,
    threshold: float,
    invert: bool,
    connectivity: int,
    scans: int,
    block: tuple[int, int],
) -> None:
    """Spreads the least label a fixed number of times, with a launch for each scan."""
    spread, changed = _seeded(image, threshold, invert, out, block)
    for _ in range(scans):
        spread(out, connectivity == 8, 1, changed)


@variant("label", engine="cuda", name="one-launch", knobs=[SCANS], pitfall=True)
def one_launch(
    image: Array,
    out: Array,
    threshold: float,
    invert: bool,
    connectivity: int,
    scans: int,
    block: tuple[int, int],
) -> None:
    """Puts all the scans in one launch, where a block may finish before its neighbour starts."""
    spread, changed = _seeded(image, threshold, invert, out, block)
    spread(out, connectivity == 8, scans, changed)


@variant("label", engine="cuda", name="until-stable", operations=scanning_work)
def until_stable(
    image: Array,
    out: Array,
    threshold: float,
    invert: bool,
    connectivity: int,
    block: tuple[int, int],
    figures: dict[str, int],
) -> None:
    """Launches scans until one changes nothing, asking the device after each."""
    spread, changed = _seeded(image, threshold, invert, out, block)
    figures["scans"] = 0
    while figures["scans"] == 0 or changed.copy_to_host()[0]:
        changed.copy_to_device(np.zeros(1, np.int32))
        spread(out, connectivity == 8, 1, changed)
        figures["scans"] += 1


@cuda.jit(device=True)
def _root(parents: Array, node: int32) -> int32:
    above = load_fresh(parents, node)
    while above != node:
        node, above = above, load_fresh(parents, above)
    return node


@cuda.jit(device=True)
def _unite(parents: Array, one: int32, other: int32) -> None:
    """Hang the greater root under the lesser. If another thread got there first, go on from what
    it stored. A value that is overtaken only costs a turn, since parents never grow."""
    one, other = _root(parents, one), _root(parents, other)
    while one != other:
        low, high = min(one, other), max(one, other)
        found = cuda.atomic.min(parents, high, low)
        one, other = low, (low if found == high else found)


@cuda.jit(device=True)
def _join(parents: Array, node: int, other: int) -> None:
    if load_fresh(parents, other) >= 0:
        _unite(parents, int32(node), int32(other))


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _label_tiles(image: Array, low: Any, high: Any, corners: bool, parents: Array) -> None:
    """Union-find within each block, in shared memory. A parent is an index; −1 is background."""
    tile = cuda.shared.array(0, int32)
    col, row = cuda.grid(2)
    x, y, width = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x
    node, inside = y * width + x, row < image.shape[0] and col < image.shape[1]
    is_foreground = inside and low <= image[row, col] <= high
    tile[node] = node if is_foreground else -1
    cuda.syncthreads()
    if is_foreground:
        if x > 0:
            _join(tile, node, node - 1)
        if y > 0:
            _join(tile, node, node - width)
            # With the pixel above in the foreground, the corners are joined through it.
            if corners and load_fresh(tile, node - width) < 0:
                if x > 0:
                    _join(tile, node, node - width - 1)
                if x + 1 < width:
                    _join(tile, node, node - width + 1)
    cuda.syncthreads()
    if is_foreground:
        root = uint32(_root(tile, int32(node)))
        down, across = int32(root // uint32(width)), int32(root % uint32(width))
        parents[row * image.shape[1] + col] = (row - y + down) * image.shape[1] + col - x + across
    elif inside:
        parents[row * image.shape[1] + col] = -1


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _join_tiles(parents: Array, rows: int, cols: int, corners: bool) -> None:
    col, row = cuda.grid(2)
    left, top = cuda.threadIdx.x == 0, cuda.threadIdx.y == 0
    right, node = cuda.threadIdx.x + 1 == cuda.blockDim.x, row * cols + col
    if not (left or top or right) or row >= rows or col >= cols or load_fresh(parents, node) < 0:
        return
    if left and col > 0:
        _join(parents, node, node - 1)
    if top and row > 0:
        _join(parents, node, node - cols)
    if corners and row > 0:
        if (top or left) and col > 0:
            _join(parents, node, node - cols - 1)
        if (top or right) and col + 1 < cols:
            _join(parents, node, node - cols + 1)


@cuda.jit
def _rank_roots(parents: Array, labels: Array, counts: Array) -> None:
    """Each warp numbers the roots of its stretch from 1, and notes how many it has."""
    stretch, lane, seen = cuda.grid(1) // WARP_SIZE, cuda.laneid, int32(0)
    if stretch >= len(counts):
        return
    for first in range(stretch * STRETCH, min((stretch + 1) * STRETCH, len(parents)), WARP_SIZE):
        node = first + lane
        is_root = node < len(parents) and parents[node] == node
        roots = uint32(cuda.ballot_sync(ALL_LANES, is_root))
        if is_root:
            labels[node] = seen + int32(cuda.popc(uint32(roots << (WARP_SIZE - 1 - lane))))
        seen = int32(seen + int32(cuda.popc(roots)))
    if lane == 0:
        counts[stretch] = seen


@cuda.jit
def _count_before(counts: Array) -> None:
    """One warp turns the counts into the number of roots before each stretch."""
    lane, before = cuda.laneid, int32(0)
    for first in range(0, len(counts), WARP_SIZE):
        own = counts[first + lane] if first + lane < len(counts) else int32(0)
        total, distance = own, 1
        while distance < WARP_SIZE:
            lower = cuda.shfl_up_sync(ALL_LANES, total, distance)
            total = int32(total + lower) if lane >= distance else total
            distance *= 2
        if first + lane < len(counts):
            counts[first + lane] = before + total - own
        before = int32(before + cuda.shfl_sync(ALL_LANES, total, WARP_SIZE - 1))


@cuda.jit
def _write_labels(parents: Array, ranks: Array, before: Array, labels: Array) -> None:
    node = cuda.grid(1)
    if node < len(parents):
        if parents[node] < 0:
            labels[node] = 0
        else:
            root = uint32(_root(parents, int32(node)))
            labels[node] = before[root // uint32(STRETCH)] + ranks[root]


@variant("label", engine="cuda")
def tuned(
    image: Array,
    out: Array,
    threshold: float,
    invert: bool,
    connectivity: int,
    block: tuple[int, int],
) -> None:
    """Union-find in shared memory within each block, then only along the blocks' borders."""
    grid, corners = covering(out.shape, block), connectivity == 8
    parents, ranks = cuda.device_array(out.size, np.int32), cuda.device_array(out.size, np.int32)
    counts = cuda.device_array(blocks_for(out.size, STRETCH), np.int32)
    limits = foreground_range(image.dtype, threshold, invert)
    _label_tiles[grid, block, 0, 4 * block[0] * block[1]](image, *limits, corners, parents)
    _join_tiles[grid, block](parents, *out.shape, corners)
    _rank_roots[blocks_for(counts.size * WARP_SIZE, LINE_THREADS), LINE_THREADS](
        parents, ranks, counts
    )
    _count_before[1, WARP_SIZE](counts)
    _write_labels[blocks_for(out.size, LINE_THREADS), LINE_THREADS](
        parents, ranks, counts, out.ravel()
    )
