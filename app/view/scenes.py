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

UNCHECKED_GREY = 72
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


def worst_of(report: Report, output: Array, other: Counterpart) -> Worst:
    """Where the window shows it."""
    if unfold := report.case.filter.unfold:
        output, other = unfold(output), other._replace(array=unfold(other.array))
    return worst_pixel(output, other, cell_size(report), report.case.has_pages)


def cell_size(report: Report) -> float:
    """The input pixels across one element of the output."""
    case, output = report.case, report.output
    rows, cols = (extent(report.crop) if report.crop else case.spatial_shape)[-2:]
    shape = output.shape[case.has_pages :] if output is not None else (rows, cols)
    return float(case.filter.cell or min(rows / shape[0], cols / shape[1]))


def compose(
    report: Report,
    levels: Levels,
    page: int,
    mode: Mode,
    against: Against,
    other: Counterpart | None,
) -> Scene:
    scene, cell = _compose(report, levels, page, mode, against, other), cell_size(report)
    own, second = (each and replace(each, cell=cell) for each in (scene.picture, scene.other))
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
    if (definition.rescales or definition.maps) and not report.has_picture:
        return Scene()  # Its levels are not known until it is finished.
    if unfold := definition.unfold:
        output, other = unfold(output), other and other._replace(array=unfold(other.array))
    elif definition.rescales:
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
