"""The kernels of `label`'s tuned CUDA variant.

The foreground is packed into *masks* of 16 pixels. Each run of ones in a mask is a node of a
union-find, numbered 8 × the mask's index + the run's. So nodes are in raster order, and the least
node of a component, which becomes its root, holds its first pixel.
"""

import math
from typing import Any

import numpy as np
from numpy import int32, uint32

from kernelscope.engines.core.image import Array
from kernelscope.engines.cuda.intrinsics import divide, load_volatile
from kernelscope.engines.cuda.launch import blocks_for, covering
from kernelscope.engines.cuda.limits import ALL_LANES, REGISTERS_FOR_ANY_BLOCK, WARP_SIZE
from kernelscope.engines.cuda.numba_cuda_compat import cuda

MASK_BITS = 16
LAST_BIT = MASK_BITS - 1
MOST_RUNS = MASK_BITS // 2
TURNS = 8
"""Pixels that each thread packs, so that it has several loads in flight."""
SPAN = TURNS * WARP_SIZE
PIXEL_THREADS, COUNTING_THREADS = 256, 1024
COUNTING_WARPS = COUNTING_THREADS // WARP_SIZE
MASK, ROW, COL, NOTE_WORDS = range(MOST_RUNS, MOST_RUNS + 4)
"""The fields that `_paint` stores after a mask's labels. The odd length avoids bank conflicts."""


@cuda.jit
def _pack(image: Array, low: Any, high: Any, mask_pairs: Array) -> None:
    """Pack the foreground into masks, with a warp ballot over a span of one row."""
    (rows, cols), lane = image.shape, cuda.laneid
    row, span = divide(cuda.grid(1) // WARP_SIZE, (cols + SPAN - 1) // SPAN)
    first = uint32(span * SPAN)
    if row >= rows:
        return
    samples, own = cuda.local.array(TURNS, image.dtype), uint32(0)
    for turn in range(TURNS):
        col = uint32(first + turn * WARP_SIZE + lane)
        samples[turn] = image[row, col] if col < uint32(cols) else low
    for turn in range(TURNS):
        is_inside = uint32(first + turn * WARP_SIZE + lane) < uint32(cols)
        is_foreground = is_inside & (low <= samples[turn]) & (samples[turn] <= high)
        votes = uint32(cuda.ballot_sync(ALL_LANES, is_foreground))
        own = votes if lane == turn else own
    if lane < TURNS and first + lane * WARP_SIZE < cols:
        mask_pairs[row, uint32(first // WARP_SIZE + lane)] = own


@cuda.jit(device=True)
def _starts(mask: int) -> uint32:
    return uint32(mask & ~(mask << 1))


@cuda.jit(device=True)
def _runs(mask: int) -> int32:
    return int32(cuda.popc(_starts(mask)))


@cuda.jit(device=True)
def _node(index: int, mask: int, bit: int) -> int32:
    """The run that holds this bit of the mask at `index`."""
    return int32(index * MOST_RUNS + _runs(mask & ((2 << bit) - 1)) - 1)


@cuda.jit(device=True)
def _place(nodes: Array, node: int) -> uint32:
    """A node's storage index: all first runs, then all second ones. Most masks have only one."""
    unsigned = uint32(node)
    return uint32(unsigned % MOST_RUNS * (len(nodes) // MOST_RUNS) + unsigned // MOST_RUNS)


@cuda.jit(device=True)
def _root(parents: Array, node: int) -> int32:
    """Find a node's root, compressing the path so that a tall component is no long chain."""
    here = int32(node)
    above = load_volatile(parents, _place(parents, here))
    while above != here:
        further = load_volatile(parents, _place(parents, above))
        if further != above:
            cuda.atomic.min(parents, _place(parents, here), further)
        here, above = above, further
    return here


@cuda.jit(device=True)
def _unite(parents: Array, one: int32, other: int32) -> None:
    """Link the greater root to the lesser, retrying if another thread got there first.

    A stale value only costs an iteration, since parents never grow.
    """
    one, other = _root(parents, one), _root(parents, other)
    while one != other:
        low, high = min(one, other), max(one, other)
        found = cuda.atomic.min(parents, _place(parents, high), low)
        one, other = low, (low if found == high else found)


@cuda.jit(device=True)
def _join_above(parents: Array, index: int, own: int, pitch: int, up: int, corners: bool) -> None:
    """Unite each run of a mask with those of the mask above that it touches, once each."""
    for side in range(-1 if corners else 0, 2 if corners else 1):
        if side == 0:
            touches = _starts(own & up)
        else:  # A corner matters only where neither pixel beside it is foreground.
            crossed = up & ~own
            touches = uint32(own & ~up & (crossed << 1 if side < 0 else crossed >> 1))
        while touches:
            bit = int32(cuda.ffs(touches)) - 1
            _unite(parents, _node(index, own, bit), _node(index - pitch, up, bit + side))
            touches = uint32(touches & (touches - 1))


@cuda.jit(device=True)
def _mask_at(masks: Array, row: int, col: int) -> int32:
    is_inside = 0 <= row < len(masks) and 0 <= col < masks.shape[1]
    return int32(masks[uint32(row), uint32(col)] if is_inside else 0)


@cuda.jit(device=True)
def _join(
    masks: Array, own: int, parents: Array, index: int, pitch: int, corners: bool, within: bool
) -> None:
    """Unite this thread's runs with earlier ones: those `within` its block, or else the others."""
    col, row = cuda.grid(2)
    has_left, has_up = cuda.threadIdx.x > 0, cuda.threadIdx.y > 0
    has_right = cuda.threadIdx.x + 1 < cuda.blockDim.x
    up = _mask_at(masks, row - 1, col)
    if has_up == within:
        _join_above(parents, index, own, pitch, up, corners)
    joins_left, joins_corner = has_left == within, corners and (has_up and has_left) == within
    if own & 1 and (joins_left or joins_corner):
        first = _node(index, own, 0)
        left, up_left = _mask_at(masks, row, col - 1), _mask_at(masks, row - 1, col - 1)
        if left >> LAST_BIT:
            # Where the row above crosses the same border, it makes this link.
            if joins_left and not up & up_left >> LAST_BIT:
                _unite(parents, first, _node(index - 1, left, LAST_BIT))
        elif joins_corner and ~up & up_left >> LAST_BIT:
            _unite(parents, first, _node(index - pitch - 1, up_left, LAST_BIT))
    if corners and (own & ~up) >> LAST_BIT and (has_up and has_right) == within:
        up_right = _mask_at(masks, row - 1, col + 1)
        if up_right & 1:
            _unite(parents, _node(index, own, LAST_BIT), _node(index - pitch + 1, up_right, 0))


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _join_within_blocks(masks: Array, corners: bool, parents: Array) -> None:
    tile = cuda.shared.array(0, int32)
    col, row = cuda.grid(2)
    x, y, width, pitch = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x, masks.shape[1]
    index, own = y * width + x, _mask_at(masks, row, col)
    runs = _runs(own)
    for node in range(index * MOST_RUNS, index * MOST_RUNS + runs):
        tile[_place(tile, node)] = node
    cuda.syncthreads()
    if runs:
        _join(masks, own, tile, index, width, corners, True)
    cuda.syncthreads()
    for run in range(runs):
        root = uint32(_root(tile, index * MOST_RUNS + run))
        down, across = divide(root // MOST_RUNS, width)
        holder_in_image = (row - y + down) * pitch + col - x + across
        place = _place(parents, (row * pitch + col) * MOST_RUNS + run)
        parents[place] = holder_in_image * MOST_RUNS + root % MOST_RUNS


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _join_across_blocks(masks: Array, corners: bool, parents: Array) -> None:
    col, row = cuda.grid(2)
    is_inner = cuda.threadIdx.y > 0 and 0 < cuda.threadIdx.x < cuda.blockDim.x - 1
    own = int32(0) if is_inner else _mask_at(masks, row, col)
    if own:
        _join(masks, own, parents, row * masks.shape[1] + col, masks.shape[1], corners, False)


@cuda.jit(device=True)
def _sum_before(own: int32, warp_sums: Array) -> tuple[int32, int32]:
    """The exclusive prefix sum of `own` over the block's threads, and the total."""
    lane, warp, running = cuda.laneid, cuda.threadIdx.x // WARP_SIZE, own
    for step in range(5):
        lower = cuda.shfl_up_sync(ALL_LANES, running, 1 << step)
        running = int32(running + lower) if lane >= 1 << step else running
    if lane == WARP_SIZE - 1:
        warp_sums[warp] = running
    cuda.syncthreads()
    before, total = int32(running - own), int32(0)
    for other in range(COUNTING_WARPS):
        before = int32(before + (warp_sums[other] if other < warp else 0))
        total = int32(total + warp_sums[other])
    cuda.syncthreads()
    return before, total


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _rank_roots(masks: Array, parents: Array, ranks: Array, counts: Array) -> None:
    """Each block numbers the roots of its masks from 1, and notes how many it has."""
    warp_sums, index = cuda.shared.array(COUNTING_WARPS, int32), cuda.grid(1)
    first, runs = index * MOST_RUNS, _runs(masks[index]) if index < len(masks) else int32(0)
    roots = uint32(0)  # A bit for each run.
    for run in range(MOST_RUNS):  # With a fixed count, a warp's loads stay together when unrolled.
        if run < runs:
            roots = uint32(roots | (parents[_place(parents, first + run)] == first + run) << run)
    rank, total = _sum_before(int32(cuda.popc(roots)), warp_sums)
    for run in range(runs):
        if roots >> run & 1:
            rank = int32(rank + 1)
            ranks[_place(ranks, first + run)] = rank
    if cuda.threadIdx.x == 0:
        counts[cuda.blockIdx.x] = total


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _count_before(counts: Array) -> None:
    """Turn each block's count of roots into an exclusive prefix sum, in one block."""
    warp_sums, earlier = cuda.shared.array(COUNTING_WARPS, int32), 0
    for first in range(0, len(counts), COUNTING_THREADS):
        at = first + cuda.threadIdx.x
        before, total = _sum_before(counts[at] if at < len(counts) else int32(0), warp_sums)
        if at < len(counts):
            counts[at] = earlier + before
        earlier += total


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _paint(masks: Array, parents: Array, ranks: Array, before: Array, out: Array) -> None:
    """Write the labels: each thread looks up one mask's, then the block stores them coalesced."""
    notes = cuda.shared.array((PIXEL_THREADS, NOTE_WORDS), int32)
    thread, index = uint32(cuda.threadIdx.x), uint32(cuda.grid(1))
    row, across = divide(index, masks.shape[1])
    mask = int32(masks[row, across] if row < len(masks) else 0)
    notes[thread, MASK], notes[thread, ROW], notes[thread, COL] = mask, row, across * MASK_BITS
    for run in range(_runs(mask)):
        root = uint32(_root(parents, index * MOST_RUNS + run))
        earlier = before[root // (MOST_RUNS * COUNTING_THREADS)]
        notes[thread, run] = earlier + ranks[_place(ranks, root)]
    cuda.syncthreads()
    bit = thread % MASK_BITS
    for turn in range(MASK_BITS):
        owner = uint32(turn * (PIXEL_THREADS // MASK_BITS) + thread // MASK_BITS)
        y, x, bits = uint32(notes[owner, ROW]), uint32(notes[owner, COL] + bit), notes[owner, MASK]
        if y < uint32(out.shape[0]) and x < uint32(out.shape[1]):
            out[y, x] = notes[owner, uint32(_node(0, bits, bit))] if bits >> bit & 1 else 0


def label_runs(
    image: Array, limits: tuple[Any, Any], corners: bool, block: tuple[int, int], out: Array
) -> None:
    """Label the pixels within `limits`. With `corners`, they connect diagonally too."""
    rows, cols = out.shape
    mask_pairs = cuda.device_array((rows, blocks_for(cols, WARP_SIZE)), np.uint32)
    flat = mask_pairs.ravel().view(np.uint16)
    masks = flat.reshape(rows, flat.size // rows)
    stretches = blocks_for(flat.size, COUNTING_THREADS)
    parents, ranks = (cuda.device_array(MOST_RUNS * flat.size, np.int32) for _ in range(2))
    counts = cuda.device_array(stretches, np.int32)
    packers = rows * blocks_for(cols, SPAN) * WARP_SIZE
    grid, shared = covering(masks.shape, block), 4 * MOST_RUNS * math.prod(block)
    _pack[blocks_for(packers, PIXEL_THREADS), PIXEL_THREADS](image, *limits, mask_pairs)
    _join_within_blocks[grid, block, 0, shared](masks, corners, parents)
    _join_across_blocks[grid, block](masks, corners, parents)
    _rank_roots[stretches, COUNTING_THREADS](flat, parents, ranks, counts)
    _count_before[1, COUNTING_THREADS](counts)
    _paint[blocks_for(flat.size, PIXEL_THREADS), PIXEL_THREADS](masks, parents, ranks, counts, out)
