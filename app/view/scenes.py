"""What one pane draws: its output, its difference from another, or the two side by side."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from kernelscope.compute.report import Report
from kernelscope.engines.filter import Region
from kernelscope.engines.image import Array
from kernelscope.engines.tolerance import amount_text, pixel_errors
from kernelscope.measure.checking import FIRST_POISON, poisoned
from kernelscope.measure.cropping import extent
from kernelscope.view.pictures import Levels, Picture, levels_for, to_bytes

UNCHECKED_GREY, BAR_GREY = 72, 220
MOST_BAR_ROWS = 256
LEAST_FULL_SCALE = 4
"""Levels. So that a rounding difference does not glow like a fault."""
_HEAT_STOPS = (0, 0, 0), (70, 20, 130), (205, 60, 90), (250, 160, 30), (255, 255, 200)
_HEAT = np.stack(
    [
        np.interp(range(256), np.linspace(0, 255, len(stops)), stops)
        for stops in zip(*_HEAT_STOPS, strict=True)
    ],
    axis=1,
).astype(np.uint8)


class Mode(StrEnum):
    OUTPUT = "output"
    DIFFERENCE = "difference"
    WIPE = "wipe"


class Against(StrEnum):
    REFERENCE = "reference"
    BASELINE = "baseline"


@dataclass(frozen=True, eq=False)
class Scene:
    picture: Picture | None = None
    other: Picture | None = None
    """Shown to the right of the wipe."""
    caption: str = ""
    is_whole: bool = False
    """Whether it stands for all of the input, and not a crop or the first rows."""


class Counterpart(NamedTuple):
    """What an output is held against."""

    name: Against
    array: Array
    crop: Region | None
    tiles: Sequence[Region] | None = None
    """Where `array` is known, if not everywhere."""
    mismatches: Callable[[Array, Array], Array] | None = None


class Worst(NamedTuple):
    page: int | None
    row: int
    col: int
    amount: float


def counterpart(report: Report, against: Against, baseline: Report | None) -> Counterpart | None:
    """None until it has been worked out."""
    mismatches = report.case.filter.mismatches
    if against == Against.BASELINE:
        if baseline is None or baseline.output is None or not baseline.has_picture:
            return None
        return Counterpart(against, baseline.output, baseline.crop, None, mismatches)
    if (reference := report.reference) is None:
        return None
    tiles = None if reference.share == 1 else reference.tiles
    return Counterpart(against, reference.expected.array, report.crop, tiles, mismatches)


def _hide_unchecked(array: Array, other: Counterpart, filler: int) -> Array:
    if other.tiles is None:
        return array
    hidden = np.full_like(array, filler)
    for tile in other.tiles:
        hidden[tile] = array[tile]
    return hidden


def _errors(output: Array, other: Counterpart, axes: int = 2) -> Array:
    if other.mismatches:
        return other.mismatches(output, other.array).astype(np.float32)
    return _hide_unchecked(pixel_errors(output, other.array, axes), other, 0)


def worst_pixel(output: Array, other: Counterpart, cell: float = 1, paged: bool = False) -> Worst:
    """On the input's coordinates. The two must be of the same crop."""
    errors = _errors(output, other, 2 + paged)
    place = np.unravel_index(errors.argmax(), errors.shape)
    corner = ([0] * len(place) + [span.start for span in other.crop or ()])[-len(place) :]
    page = [int(corner[0] + place[0])] if len(place) == 3 else []
    row, col = (int(corner[axis] + (place[axis] + 0.5) * cell) for axis in (-2, -1))
    return Worst(page[0] if page else None, row, col, float(errors[place]))


def _page_of(array: Array, crop: Region | None, page: int) -> tuple[Array, Region | None] | None:
    """One page of a stack, unless its crop does not reach that page."""
    if crop is None:
        return array[page], None
    return (array[page - crop[0].start], crop[1:]) if crop[0].start <= page < crop[0].stop else None


def _counterpart_page(other: Counterpart | None, page: int) -> Counterpart | None:
    if other is None or (flat := _page_of(other.array, other.crop, page)) is None:
        return None
    within = page - (other.crop[0].start if other.crop else 0)
    tiles = other.tiles and [
        tile[1:] for tile in other.tiles if tile[0].start <= within < tile[0].stop
    ]
    return other._replace(array=flat[0], crop=flat[1], tiles=tiles)


def _difference(output: Array, other: Counterpart) -> Scene:
    errors = _errors(output, other)
    largest = float(errors.max())
    finite = (
        largest if np.isfinite(largest) else float(errors.max(where=np.isfinite(errors), initial=0))
    )
    scale = (finite or 1) if errors.dtype.kind == "f" else max(finite, LEAST_FULL_SCALE)
    heat = _hide_unchecked(_heat(errors, scale), other, UNCHECKED_GREY)
    caption = f"Same as the {other.name}"
    if largest and other.mismatches:
        caption = f"{np.count_nonzero(errors):,} pixels disagree with the {other.name}"
    elif largest:
        caption = f"Up to {amount_text(largest, output)} from the {other.name}"
    if other.tiles is not None:
        caption += "; grey is unchecked"
    return Scene(Picture.of(heat, errors, other.crop, peaks=True), caption=caption)


def _written_rows(output: Array) -> Array:
    """The top of an output that is still being filled in, down to the last finished row."""
    untouched: Any = poisoned(output[:, -1:], FIRST_POISON).reshape(len(output), -1).all(axis=1)
    return output[: len(output) - int(np.argmin([*untouched[::-1], False]))].copy()


def scene_key(report: Report, mode: Mode, other: Counterpart | None) -> Hashable:
    """Changes whenever `compose` would give another scene."""
    filling = None if report.has_picture else round(20 * (report.progress or 0))
    compared = mode != Mode.OUTPUT and (other and (other.name, id(other.array)),)
    return report.case, id(report.output), filling, mode, compared


def _bars(line: Array) -> Array:
    """A 1-D output as a bar chart, in which each bar's pixels hold its value."""
    values = np.nan_to_num(line.astype(np.float64), posinf=0, neginf=0)
    steps = np.linspace(1, 0, min(max(len(line) * 2 // 3, 2), MOST_BAR_ROWS), endpoint=False)
    steps[-1] = 0  # Every bar has a foot, so that its value can be read out.
    is_in_bar = np.abs(values) >= np.abs(values).max() * steps[:, np.newaxis]
    return np.where(is_in_bar, line, 0).astype(line.dtype)


def _unfolded(
    report: Report, output: Array, other: Counterpart | None
) -> tuple[Array, Counterpart | None]:
    if unfold := _bars if output.ndim == 1 else report.case.filter.unfold:
        return unfold(output), other and other._replace(array=unfold(other.array))
    return output, other


def worst_of(report: Report, output: Array, other: Counterpart) -> Worst:
    """Where the window shows it."""
    (output, unfolded), paged = _unfolded(report, output, other), report.case.has_pages
    return worst_pixel(output, unfolded or other, _cell_size(report, output.shape[paged:]), paged)


def _cell_size(report: Report, shape: tuple[int, ...]) -> float:
    """The input pixels across one element of a picture of this shape."""
    rows, cols = (extent(report.crop) if report.crop else report.case.spatial_shape)[-2:]
    if report.output is not None and report.output.ndim > 1:  # The picture may be only its top.
        shape = report.output.shape[report.case.has_pages :]
    return float(report.case.filter.cell or min(rows / shape[0], cols / shape[1]))


def compose(
    report: Report,
    levels: Levels,
    page: int,
    mode: Mode,
    against: Against,
    other: Counterpart | None,
) -> Scene:
    scene = _compose(report, levels, page, mode, against, other)
    own, second = (
        each and replace(each, cell=_cell_size(report, each.values.shape))
        for each in (scene.picture, scene.other)
    )
    return Scene(
        own, second, scene.caption, is_whole=bool(own and report.has_picture and not report.crop)
    )


def _heat(array: Array, largest: float) -> Array:
    return _HEAT[to_bytes(array, Levels(0, largest or 1))]


def _compose(
    report: Report,
    levels: Levels,
    page: int,
    mode: Mode,
    against: Against,
    other: Counterpart | None,
) -> Scene:
    output, crop, definition = report.output, report.crop, report.case.filter
    if output is None:
        return Scene()
    is_line, is_own_type = output.ndim == 1, output.dtype != report.case.inputs.arrays[0].dtype
    rescales = definition.rescales or (is_own_type and not definition.colours)
    if (rescales or definition.maps or is_line) and not report.has_picture:
        return Scene()  # Its levels are not known until it is finished.
    if output.shape[2 + report.case.has_pages :] not in ((), (3,)):
        return Scene(caption=f"An output of shape {output.shape} is no picture")
    output, other = _unfolded(report, output, other)
    if rescales and not (definition.colours or definition.maps):
        levels = levels_for(output)
    if definition.maps:
        output, other = output[page], other and other._replace(array=other.array[page])
    elif report.case.inputs.is_stack:
        if (flat := _page_of(output, crop, page)) is None:
            return Scene(caption="It did not run on this slice")
        (output, crop), other = flat, _counterpart_page(other, page)
    if not report.has_picture:
        output, mode = _written_rows(output), Mode.OUTPUT
    if output.size == 0:
        return Scene()
    if mode == Mode.DIFFERENCE and other and other.crop == crop:
        return _difference(output, other)

    def as_bytes(array: Array, part: Region | None) -> Array:
        if definition.maps:
            return _heat(array, levels_for(output.astype(np.float32)).white)
        if is_line:
            return np.where(array != 0, np.uint8(BAR_GREY), np.uint8(0))
        if definition.colours:
            return definition.colours(array, (part[0].start, part[1].start) if part else (0, 0))
        return to_bytes(array, levels)

    own = Picture.of(as_bytes(output, crop), output, crop)
    if mode == Mode.OUTPUT:
        return Scene(own)
    if other is None:
        return Scene(own, caption=f"Output only: the {against} is not ready")
    if mode == Mode.DIFFERENCE:
        return Scene(own, caption="Output only: the baseline ran on another part")
    shown = _hide_unchecked(as_bytes(other.array, other.crop), other, UNCHECKED_GREY)
    return Scene(own, Picture.of(shown, other.array, other.crop), f"◂ output     {other.name} ▸")
