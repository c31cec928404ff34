"""Connected components on the CPU, from naive to tuned."""

from typing import Any

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import kernel
from kernelscope.engines.cpu.parallel_for import ALONE, Team, rows_per_call
from kernelscope.engines.cpu.thread_limits import opencv_on
from kernelscope.engines.filters.label import runs
from kernelscope.engines.filters.label.definition import SCANS, foreground_range, scanning_work
from kernelscope.engines.filters.label.together import label_together

SHARED_PIXELS = 1 << 19
"""Below this, waking threads for each of `tuned`'s passes costs more than they save."""
PAIRED_PIXELS = 1 << 17
"""From this size up to that, two threads share all the passes within one parallel loop."""


@kernel
def _seed(start: int, stop: int, image: Array, low: Any, high: Any, labels: Array) -> None:
    """Every foreground pixel starts with a label of its own: 1 + its index."""
    for row in range(start, stop):
        for col in range(image.shape[1]):
            is_foreground = low <= image[row, col] <= high
            labels[row, col] = row * image.shape[1] + col + 1 if is_foreground else 0


def _seeded(image: Array, threshold: float, invert: bool, labels: Array, team: Team) -> None:
    limits, band = foreground_range(image.dtype, threshold, invert), rows_per_call(image.shape[1])
    team.parallel_for(_seed, len(image), image, *limits, labels, max_rows=band)


@kernel
def _spread(start: int, stop: int, labels: Array, corners: bool, changed: Array) -> None:
    """Each pixel takes the least label around it, in place, while other threads do the same."""
    rows, cols = labels.shape
    for row in range(start, stop):
        for col in range(cols):
            least = labels[row, col]
            if least:
                for y in range(max(row - 1, 0), min(row + 2, rows)):
                    for x in range(max(col - 1, 0), min(col + 2, cols)):
                        other = labels[y, x]
                        if 0 < other < least and (corners or y == row or x == col):
                            least = other
                if least < labels[row, col]:
                    labels[row, col], changed[0] = least, True


def _scan(labels: Array, connectivity: int, team: Team) -> bool:
    changed, band = np.zeros(1, bool), rows_per_call(labels.shape[1])
    team.parallel_for(_spread, len(labels), labels, connectivity == 8, changed, max_rows=band)
    return bool(changed[0])


@variant("label", engine=CPU_ENGINES, name="fixed-scans", knobs=[SCANS], pitfall=True)
def fixed_scans(
    image: Array,
    out: Array,
    threshold: float,
    invert: bool,
    connectivity: int,
    scans: int,
    team: Team,
) -> None:
    """Spreads the least label a fixed number of times: enough for the images it was tried on."""
    _seeded(image, threshold, invert, out, team)
    for _ in range(scans):
        _scan(out, connectivity, team)


@variant("label", engine=CPU_ENGINES, name="until-stable", operations=scanning_work)
def until_stable(
    image: Array,
    out: Array,
    threshold: float,
    invert: bool,
    connectivity: int,
    team: Team,
    figures: dict[str, int],
) -> None:
    """Spreads the least label until a scan changes nothing, however many that takes."""
    _seeded(image, threshold, invert, out, team)
    figures["scans"] = 1
    while _scan(out, connectivity, team):
        figures["scans"] += 1


@kernel
def _join_pixels(
    start: int, stop: int, seeds: Array, corners: bool, parents: Array, seams: Array, at_seams: bool
) -> None:
    """Join pixels to their earlier neighbours: first within each band, then across the seams."""
    cols = seeds.shape[1]
    seams[start] |= not at_seams
    for row in range(start, stop):
        for col in range(cols if seams[row] or not at_seams else 0):
            own = seeds[row, col]
            if own:
                if col and seeds[row, col - 1]:
                    runs.unite(parents, own, own - 1)
                if row and seams[row] == at_seams:
                    for x in range(max(col - corners, 0), min(col + corners + 1, cols)):
                        if seeds[row - 1, x]:
                            runs.unite(parents, own, seeds[row - 1, x])


@kernel
def _take_roots(start: int, stop: int, parents: Array, labels: Array) -> None:
    for row in range(start, stop):
        for col in range(labels.shape[1]):
            node = labels[row, col]
            while parents[node] != node:
                node = parents[node]
            parents[labels[row, col]] = labels[row, col] = node


@variant("label", engine=CPU_ENGINES, name="union-find")
def union_find(
    image: Array, out: Array, threshold: float, invert: bool, connectivity: int, team: Team
) -> None:
    """Joins neighbouring pixels into trees, so two passes serve for any shape."""
    _seeded(image, threshold, invert, out, team)
    rows, band = len(out), rows_per_call(out.shape[1])
    forest = out, connectivity == 8, np.arange(out.size + 1, dtype=np.int32), np.zeros(rows, bool)
    team.parallel_for(_join_pixels, rows, *forest, False, max_rows=band)
    ALONE.parallel_for(_join_pixels, rows, *forest, True, max_rows=rows)
    team.parallel_for(_take_roots, rows, forest[2], out, max_rows=band)


@variant("label", engine=CPU_ENGINES)
def library(
    image: Array, out: Array, threshold: float, invert: bool, connectivity: int, threads: int
) -> None:
    """OpenCV's `connectedComponents`, after a threshold in NumPy."""
    low, high = foreground_range(image.dtype, threshold, invert)
    foreground = (low <= image) & (image <= high)
    with opencv_on(threads) as cv2:
        cv2.connectedComponents(foreground.view(np.uint8), out, connectivity)


@variant("label", engine=CPU_ENGINES)
def tuned(
    image: Array, out: Array, threshold: float, invert: bool, connectivity: int, team: Team
) -> None:
    """Joins runs found in 64-pixel bit masks, on fewer threads if the image is small."""
    limits = foreground_range(image.dtype, threshold, invert)
    if image.size < SHARED_PIXELS and not team.chunk:
        is_shared = (team.threads or 1) > 1 and image.size >= PAIRED_PIXELS and len(image) > 1
        (label_together if is_shared else runs.label_alone)(image, *limits, connectivity == 8, out)
        return
    (rows, cols), band = image.shape, rows_per_call(image.shape[1])
    masks, before = np.empty((rows, cols // runs.WORD + 1), np.uint64), np.zeros(rows + 1, np.int64)
    team.parallel_for(runs.find_masks, rows, image, *limits, masks, before, max_rows=band)
    before.cumsum(out=before)
    parents = np.empty(before[-1] + runs.LANES, np.int32)
    forest = masks, before, connectivity == 8, parents, np.zeros(rows, bool)
    team.parallel_for(runs.join_bands, rows, *forest, max_rows=band)
    runs.join_seams(1, rows, *forest)
    team.parallel_for(runs.write_labels, rows, masks, before, parents, out, max_rows=band)
