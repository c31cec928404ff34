"""What a pane's output is compared with, and where the two differ."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.core.filter import Region
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.tolerance import pixel_errors
from kernelscope.scheduler.state import JobState


class Against(StrEnum):
    """What an output is compared with: the reference, or the baseline pane."""

    REFERENCE = "reference"
    BASELINE = "baseline"


class Counterpart(NamedTuple):
    """The array that an output is compared with."""

    name: Against
    array: Array
    crop: Region | None
    tiles: Sequence[Region] | None = None
    """The regions in which `array` was computed, or None for all of it."""
    mismatches: Callable[[Array, Array], Array] | None = None

    def errors(self, output: Array, axes: int = 2) -> Array:
        if self.mismatches:
            judged = (self.hide_unchecked(each, 0) for each in (output, self.array))
            return self.mismatches(*judged).astype(np.float32)
        return self.hide_unchecked(pixel_errors(output, self.array, axes), 0)

    def differences(self, output: Array, index: Any = ...) -> Array:
        """The output less this array, as floats. Where they only agree or not, 0 or 1.

        A NaN that was not expected gives NaN. Complex values give their distance, signed by
        which is larger.
        """
        if self.mismatches:
            return np.asarray(self.errors(output)[index])
        ours, theirs = output[index], self.array[index]
        with np.errstate(invalid="ignore", over="ignore"):
            gaps: Array = np.subtract(ours, theirs, dtype=np.result_type(ours, theirs, np.float32))
            if gaps.dtype.kind == "c":
                gaps = np.copysign(np.abs(gaps), np.abs(ours) - np.abs(theirs))
        if ours.dtype.kind in "fc":
            gaps[(ours == theirs) | (np.isnan(ours) & np.isnan(theirs))] = 0
        return gaps

    def hide_unchecked(self, array: Array, filler: int) -> Array:
        if self.tiles is None:
            return array
        hidden = np.full_like(array, filler) if filler else np.zeros(array.shape, array.dtype)
        for tile in self.tiles:
            hidden[tile] = array[tile]
        return hidden

    def page(self, page: int) -> "Counterpart | None":
        if (flat := page_of(self.array, self.crop, page)) is None:
            return None
        within = page - (self.crop[0].start if self.crop else 0)
        tiles = self.tiles and [t[1:] for t in self.tiles if t[0].start <= within < t[0].stop]
        return self._replace(array=flat[0], crop=flat[1], tiles=tiles)


class Worst(NamedTuple):
    """The position and size of the largest difference."""

    page: int | None
    row: int
    col: int
    amount: float


def _judged(
    state: JobState, shape: Sequence[int], tiles: Sequence[Region] | None
) -> Sequence[Region] | None:
    """Cut the ignored border off the tiles, where the output is drawn as it lies."""
    definition, inside = state.case.filter, state.case.ignored.inside(shape)
    if not inside or definition.maps or definition.unfold:
        return tiles
    return [
        tuple(
            slice(max(a.start, b.start), min(a.stop, b.stop))
            for a, b in zip(tile, inside, strict=True)
        )
        for tile in tiles or [inside]
    ]


def counterpart(state: JobState, against: Against, baseline: JobState | None) -> Counterpart | None:
    """The array to compare a pane's output with, or None until it has been computed."""
    mismatches = state.case.filter.mismatches
    if against == Against.BASELINE:
        if baseline is None or baseline.output is None or not baseline.has_picture:
            return None
        tiles = _judged(state, baseline.output.shape, None)
        return Counterpart(against, baseline.output, baseline.crop, tiles, mismatches)
    if (reference := state.reference) is None:
        return None
    checked = None if reference.share == 1 else reference.tiles
    tiles = _judged(state, reference.expected.array.shape, checked)
    return Counterpart(against, reference.expected.array, state.crop, tiles, mismatches)


def page_of(array: Array, crop: Region | None, page: int) -> tuple[Array, Region | None] | None:
    """One page of a stack and its 2-D crop, or None if the crop excludes that page."""
    if crop is None:
        return array[page], None
    return (array[page - crop[0].start], crop[1:]) if crop[0].start <= page < crop[0].stop else None


def worst_pixel(output: Array, other: Counterpart, cell: float = 1, paged: bool = False) -> Worst:
    """Find the largest difference, in input coordinates. Both arrays must have the same crop."""
    errors = other.errors(output, 2 + paged)
    place = np.unravel_index(errors.argmax(), errors.shape)
    corner = ([0] * len(place) + [span.start for span in other.crop or ()])[-len(place) :]
    page = int(corner[0] + place[0]) if len(place) == 3 else None
    row, col = (int(corner[axis] + (place[axis] + 0.5) * cell) for axis in (-2, -1))
    return Worst(page, row, col, float(errors[place]))
