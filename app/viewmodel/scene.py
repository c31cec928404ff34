"""What one pane draws: its output, its difference from another, or the two side by side."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.core.filter import Region
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.tolerance import amount_text
from kernelscope.measure.crop import extent
from kernelscope.measure.poison import FIRST_POISON, poisoned
from kernelscope.scheduler.state import JobState
from kernelscope.viewmodel import colormaps
from kernelscope.viewmodel.colormaps import Display, Paint, sets_own_levels, unfolded
from kernelscope.viewmodel.difference import Against, Counterpart, Worst, page_of, worst_pixel
from kernelscope.viewmodel.levels import Levels, strips
from kernelscope.viewmodel.pyramid import Picture
from kernelscope.viewmodel.region import Plane

LEAST_FULL_SCALE = 4
"""A difference's minimum scale, in levels, so that a rounding difference stays dark."""


class Mode(StrEnum):
    """What the panes show: the output, a difference map, or a wipe between two images."""

    OUTPUT = "output"
    DIFFERENCE = "difference"
    WIPE = "wipe"


class Viewing(NamedTuple):
    """The display settings that all panes share."""

    automatic: Levels
    """The input's automatic levels."""
    display: Display
    page: int
    mode: Mode
    against: Against


@dataclass(frozen=True, eq=False)
class Scene:
    """The pictures and the caption that one pane draws."""

    picture: Picture | None = None
    other: Picture | None = None
    """Shown to the right of the wipe."""
    caption: str = ""
    is_whole: bool = False
    """Whether it covers all of the input, and not a crop or the first rows."""
    scale: float | None = None
    """For a difference, the size that has the brightest colour."""


class _Page(NamedTuple):
    """The displayed page of an output, with the same page of its counterpart."""

    output: Array
    crop: Region | None
    other: Counterpart | None


def scene_key(state: JobState, viewing: Viewing, other: Counterpart | None) -> Hashable:
    """A cache key that changes whenever `compose` would give a different scene."""
    filling = None if state.has_picture else round(20 * (state.progress or 0))
    compared = viewing.mode != Mode.OUTPUT and (viewing.against, other and id(other.array))
    return (
        state.case,
        id(state.output),
        filling,
        viewing.mode,
        viewing.page,
        viewing.display,
        compared,
    )


def compose(state: JobState, viewing: Viewing, other: Counterpart | None) -> Scene:
    """Build a pane's scene. Slow for a large image: keep it off the UI thread."""
    case, output = state.case, state.output
    if output is None or (sets_own_levels(case, output) and not state.has_picture):
        return Scene()
    if output.shape[2 + case.has_pages :] not in ((), (3,)):
        return Scene(caption=f"An output of shape {output.shape} is no picture")
    if (page := _page(state, output, other, viewing.page)) is None:
        return Scene(caption="It did not run on this slice")
    if not state.has_picture:
        page = page._replace(output=_written_rows(page.output))
        viewing = viewing._replace(mode=Mode.OUTPUT)
    if page.output.size == 0:
        return Scene()
    paint = colormaps.paint_for(case, output, viewing.page, viewing.automatic, viewing.display)
    scene = _drawn(page, paint, colormaps.table_for(case, viewing.display), viewing)
    own, second = (
        each and replace(each, cell=_cell_size(state, each.values.shape))
        for each in (scene.picture, scene.other)
    )
    return replace(scene, picture=own, other=second, is_whole=state.has_picture and not state.crop)


def plane_of(state: JobState, other: Counterpart | None, page: int) -> Plane | None:
    """The real values behind a pane's finished picture, or None if it has none on this page."""
    output = state.result.output
    if output is None or output.shape[2 + state.case.has_pages :] not in ((), (3,)):
        return None
    if (shown := _page(state, output, other, page)) is None:
        return None
    top, left = (span.start for span in shown.crop) if shown.crop else (0, 0)
    other = shown.other if shown.other and shown.other.crop == shown.crop else None
    return Plane(shown.output, top, left, _cell_size(state, shown.output.shape), other)


def worst_of(state: JobState, output: Array, other: Counterpart) -> Worst:
    """Find the largest difference, at the position where the window displays it."""
    case = state.case
    output, other = unfolded(case, output), other._replace(array=unfolded(case, other.array))
    cell = _cell_size(state, output.shape[case.has_pages :])
    return worst_pixel(output, other, cell, case.has_pages)


def _page(state: JobState, output: Array, other: Counterpart | None, page: int) -> _Page | None:
    case = state.case
    output = unfolded(case, output)
    other = other and other._replace(array=unfolded(case, other.array))
    if case.filter.maps:
        return _Page(output[page], state.crop, other and other._replace(array=other.array[page]))
    if not case.inputs.is_stack:
        return _Page(output, state.crop, other)
    flat = page_of(output, state.crop, page)
    return flat and _Page(*flat, other and other.page(page))


def _written_rows(output: Array) -> Array:
    """The top of an output that is still being filled in, down to the last finished row."""
    untouched: Any = poisoned(output[:, -1:], FIRST_POISON).reshape(len(output), -1).all(axis=1)
    return output[: len(output) - int(np.argmin([*untouched[::-1], False]))].copy()


def _drawn(page: _Page, paint: Paint, table: Array | None, viewing: Viewing) -> Scene:
    output, crop, other = page
    if viewing.mode == Mode.DIFFERENCE and other and other.crop == crop:
        return _difference(output, other)
    own = Picture.of(paint(output, crop), output, crop, table)
    if viewing.mode == Mode.OUTPUT:
        return Scene(own)
    if other is None:
        return Scene(own, caption=f"Output only: the {viewing.against} is not ready")
    if viewing.mode == Mode.DIFFERENCE:
        return Scene(own, caption="Output only: the baseline ran on another part")
    shown = other.hide_unchecked(paint(other.array, other.crop), colormaps.UNCHECKED_GREY)
    return Scene(own, Picture.of(shown, other.array, other.crop, table), f"output | {other.name}")


def _furthest_channel(differences: Array) -> Array:
    """Of each pixel's channels, the difference that is furthest from zero."""
    if differences.ndim == 2:
        return differences
    red, green, blue = np.moveaxis(differences, 2, 0)
    most = np.maximum(np.maximum(red, green), blue)
    least = np.minimum(np.minimum(red, green), blue)
    furthest: Array = np.where(-least > most, least, most)
    return furthest


def _difference(output: Array, other: Counterpart) -> Scene:
    # A filter's own comparison needs the whole output.
    parts = [slice(None)] if other.mismatches else strips(output)
    errors = np.concatenate([_furthest_channel(other.differences(output, each)) for each in parts])
    errors = other.hide_unchecked(errors, 0)
    finite = largest = float(np.maximum(errors.max(), -errors.min()))
    if not np.isfinite(largest):
        finite = float(np.abs(errors).max(where=np.isfinite(errors), initial=0))
    is_in_levels = output.dtype.kind in "ui" and not other.mismatches
    scale = max(finite, LEAST_FULL_SCALE) if is_in_levels else finite or 1
    shown = other.hide_unchecked(colormaps.signed_codes(errors, scale), 0)
    caption = f"Same as the {other.name}"
    if largest and other.mismatches:
        caption = f"{np.count_nonzero(errors):,} pixels disagree with the {other.name}"
    elif largest != finite:
        caption = f"{np.count_nonzero(~np.isfinite(errors)):,} differences are NaN or infinite"
    elif largest:
        caption = f"Up to {amount_text(largest, output)} from the {other.name}"
    if other.tiles is not None:
        caption += "; grey is unchecked"
    picture = Picture.of(shown, errors, other.crop, colormaps.SIGNED_TABLE, peaks=True)
    return Scene(picture, caption=caption, scale=scale if finite and not other.mismatches else None)


def _cell_size(state: JobState, shape: tuple[int, ...]) -> float:
    """The width of one pixel of a picture of this shape, in input pixels."""
    rows, cols = (extent(state.crop) if state.crop else state.case.spatial_shape)[-2:]
    if state.output is not None and state.output.ndim > 1:  # The picture may be only its top.
        shape = state.output.shape[state.case.has_pages :]
    return float(state.case.filter.cell or min(rows / shape[0], cols / shape[1]))
