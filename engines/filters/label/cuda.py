"""Connected components in CUDA, from naive to tuned. A label starts as 1 + its pixel's index."""

from typing import Any

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.launch import covering
from kernelscope.engines.cuda.numba_cuda_compat import cuda
from kernelscope.engines.filters.label.cuda_runs import label_runs
from kernelscope.engines.filters.label.definition import SCANS, foreground_range, scanning_work

FULL_OCCUPANCY_REGISTERS = 32
"""The registers per thread that allow full occupancy on every GPU."""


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
    """Initialise the labels in `out`, and return `_spread`'s launcher and its flag."""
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
    """Launches scans until one changes nothing, reading a flag back after each."""
    spread, changed = _seeded(image, threshold, invert, out, block)
    figures["scans"] = 0
    while figures["scans"] == 0 or changed.copy_to_host()[0]:
        changed.copy_to_device(np.zeros(1, np.int32))
        spread(out, connectivity == 8, 1, changed)
        figures["scans"] += 1


@variant("label", engine="cuda")
def tuned(
    image: Array,
    out: Array,
    threshold: float,
    invert: bool,
    connectivity: int,
    block: tuple[int, int],
) -> None:
    """Union-find over runs of pixels: in shared memory within each block, then along borders."""
    limits = foreground_range(image.dtype, threshold, invert)
    label_runs(image, limits, connectivity == 8, block, out)
