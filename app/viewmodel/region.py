"""A rectangle or a line on the pictures, and the statistics, error and profile of values there."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from kernelscope.engines.core.image import Array, Image
from kernelscope.plots.spec import Axis, Plot, Point, Series
from kernelscope.viewmodel.difference import Counterpart


class Shape(StrEnum):
    """The kinds of selection."""

    RECTANGLE = "rectangle"
    LINE = "line"


class Selection(NamedTuple):
    """A rectangle or a line between two of the input's pixels, both included."""

    shape: Shape
    row: int
    col: int
    end_row: int
    end_col: int

    def within(self, rows: int, cols: int) -> "Selection":
        """Move its ends onto an image of this size. A rectangle then starts at its top left."""
        down = [min(max(each, 0), rows - 1) for each in (self.row, self.end_row)]
        across = [min(max(each, 0), cols - 1) for each in (self.col, self.end_col)]
        if self.shape == Shape.RECTANGLE:
            down, across = sorted(down), sorted(across)
        return Selection(self.shape, down[0], across[0], down[1], across[1])

    @property
    def text(self) -> str:
        rows, cols = self.end_row - self.row, self.end_col - self.col
        if self.shape == Shape.LINE:
            return f"{math.hypot(rows, cols):,.1f} pixels long"
        return f"{cols + 1:,}×{rows + 1:,} pixels"


class Plane(NamedTuple):
    """One page of real values, with its place on the input and what it is compared with."""

    values: Array
    top: int = 0
    left: int = 0
    cell: float = 1
    """The width of one of its pixels, in input pixels."""
    other: Counterpart | None = None


class Errors(NamedTuple):
    """An output less its counterpart, over a selection."""

    mean: float
    rms: float
    largest: float
    """The difference that is furthest from zero, with its sign."""
    is_partial: bool
    """Whether some of the selection has not been checked yet, and is left out."""


class Statistics(NamedTuple):
    """A plane's values in a selection. NaN and infinity are counted, and otherwise left out."""

    mean: float
    deviation: float
    least: float
    most: float
    non_finite: int
    is_partial: bool
    """Whether the plane covers only part of the selection, as a crop may."""
    errors: Errors | None
    profile: list[Point]


def _places(selection: Selection, plane: Plane) -> tuple[tuple[slice | Array, ...], Array, bool]:
    """The selection as an index, each step's place on the profile, and whether any is left out."""
    height, width = plane.values.shape[:2]
    steps = max(abs(selection.end_row - selection.row), abs(selection.end_col - selection.col))
    count = 2 if selection.shape == Shape.RECTANGLE else steps + 1
    rows, cols = (
        ((np.rint(np.linspace(first, last, count)) + 0.5 - origin) // plane.cell).astype(int)
        for first, last, origin in (
            (selection.row, selection.end_row, plane.top),
            (selection.col, selection.end_col, plane.left),
        )
    )
    inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
    if selection.shape == Shape.LINE:
        length = math.dist(selection[1:3], selection[3:])
        return (rows[inside], cols[inside]), np.linspace(0, length, count)[inside], not inside.all()
    down, across = (slice(max(ends[0], 0), max(ends[1] + 1, 0)) for ends in (rows, cols))
    columns = plane.left + (np.arange(width)[across] + 0.5) * plane.cell - 0.5
    return (down, across), columns, not inside.all()


def _errors(plane: Plane, index: tuple[slice | Array, ...], channel: int | None) -> Errors | None:
    if plane.other is None:
        return None
    differences, is_partial = plane.other.differences(plane.values, index), False
    if plane.other.tiles is not None:
        is_checked = plane.other.hide_unchecked(np.ones(plane.values.shape[:2], bool), 0)
        differences, is_partial = differences[is_checked[index]], not is_checked[index].all()
    if channel is not None and plane.values.ndim == 3 and not plane.other.mismatches:
        differences = differences[..., channel]
    if not (flat := differences.reshape(-1)).size:
        return None
    rms = math.sqrt(np.square(flat, dtype=np.float64).mean())
    return Errors(
        float(flat.mean(dtype=np.float64)), rms, float(flat[np.abs(flat).argmax()]), is_partial
    )


def measure(selection: Selection, plane: Plane, channel: int | None = None) -> Statistics | None:
    """None if the plane lies outside the selection. By default, colour channels are pooled.

    A rectangle's profile is the mean of each column. A complex value counts as its magnitude.
    """
    index, places, is_partial = _places(selection, plane)
    if not (values := plane.values[index]).size:
        return None
    if channel is not None and plane.values.ndim == 3:
        values = values[..., channel]
    values = np.abs(values) if values.dtype.kind == "c" else values
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else values[is_finite]
    along = 1 if selection.shape == Shape.RECTANGLE else 0
    others = tuple(axis for axis in range(values.ndim) if axis != along)
    with np.errstate(invalid="ignore", over="ignore"):
        means = values.sum(others, np.float64, where=is_finite) / is_finite.sum(others)
        mean = deviation = least = most = math.nan
        if finite.size:
            mean, deviation = float(finite.mean(dtype=np.float64)), float(finite.std(dtype="f8"))
            least, most = float(finite.min()), float(finite.max())
        errors = _errors(plane, index, channel)
    pairs = zip(places.tolist(), means.tolist(), strict=True)
    profile = [Point(place, value, "dot" if len(places) == 1 else "") for place, value in pairs]
    non_finite = values.size - finite.size
    return Statistics(mean, deviation, least, most, non_finite, is_partial, errors, profile)


def profile_plot(
    selection: Selection, names: Sequence[str], found: Sequence[Statistics | None]
) -> Plot:
    """Plot the profiles. The first is the input's, and the others are the panes'."""
    series = [
        Series(name, each.profile, number if number >= 0 else None)
        for number, (name, each) in enumerate(zip(names, found, strict=True), -1)
        if each
    ]
    is_line = selection.shape == Shape.LINE
    x = Axis("Pixels along the line" if is_line else "Column", from_zero=False)
    values = [p.y for each in series for p in each.points if p.y is not None and math.isfinite(p.y)]
    low, high = min(values, default=0), max(values, default=0)
    room = 0.05 * (high - low) or 0.05 * abs(high) or 1
    y = Axis("Value" if is_line else "Column mean", span=(low - room, high + room))
    return Plot(x, y, series)


def cut_out(images: Sequence[Image], selection: Selection) -> list[Image]:
    """Crop to a rectangle those images that have the size of the first."""
    size = images[0].spatial_shape[-2:]
    _, row, col, end_row, end_col = selection.within(*size)

    def cut(image: Image) -> Image:
        index = *[slice(None)][: image.is_stack], slice(row, end_row + 1), slice(col, end_col + 1)
        pixels, clean = image.pixels[index].copy(), image.clean and cut(image.clean)
        name, unconverted = f"Part of {image.name}", image.unconverted and cut(image.unconverted)
        return replace(image, pixels=pixels, name=name, clean=clean, unconverted=unconverted)

    return [cut(each) if each.spatial_shape[-2:] == size else each for each in images]
