"""Maps values to display colours: levels and a colour map, bars, or the filter's own colours."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from kernelscope.case import Case
from kernelscope.engines.core.filter import Region
from kernelscope.engines.core.image import Array
from kernelscope.plots.palette import VIRIDIS
from kernelscope.viewmodel.levels import Levels, levels_for, strips, to_bytes

BAR_GREY, UNCHECKED_GREY = 220, 72
MOST_BAR_ROWS = 256
BYTES = Levels(0, 255)

Paint: TypeAlias = Callable[[Array, Region | None], Array]
"""Converts one page, given the input region that it covers, to 8-bit grey or RGB."""


def _table(stops: Sequence[Sequence[int]], length: int = 256) -> Array:
    places = np.linspace(0, length - 1, len(stops))
    channels = [np.interp(range(length), places, each) for each in zip(*stops, strict=True)]
    return np.stack(channels, axis=1).round().astype(np.uint8)


class ColourMap(StrEnum):
    """The colours that a grey picture is shown in."""

    GREY = "grey"
    INVERTED = "inverted"
    VIRIDIS = "viridis"
    HEAT = "heat"


TABLES = {
    ColourMap.INVERTED: _table([(255, 255, 255), (0, 0, 0)]),
    ColourMap.VIRIDIS: _table(VIRIDIS),
    ColourMap.HEAT: _table(
        [(0, 0, 0), (70, 20, 130), (205, 60, 90), (250, 160, 30), (255, 255, 200)]
    ),
}
"""The colour of each 8-bit level. Grey needs no table."""

BELOW = (0, 0, 0), (30, 90, 220), (150, 220, 255)
ABOVE = (0, 0, 0), (215, 70, 20), (255, 225, 130)
"""The colours of negative and of positive differences, from zero to the end of the scale."""
SIGNED_TABLE = np.stack([_table(BELOW, 128), _table(ABOVE, 128)], axis=1).reshape(256, 3)
SIGNED_TABLE[0] = UNCHECKED_GREY


class Display(NamedTuple):
    """How all panes show their values. It never changes a value."""

    levels: Levels | None = None
    """On the input's scale, or None for automatic ones."""
    gamma: float = 1
    colour_map: ColourMap = ColourMap.GREY


def signed_codes(differences: Array, scale: float) -> Array:
    """Index `SIGNED_TABLE`. A larger difference has a larger code, and code 0 is never used."""
    codes = np.empty(differences.shape, np.uint8)
    for strip in strips(differences):
        part = differences[strip]
        with np.errstate(over="ignore"):
            sizes = np.fmin(np.abs(part) / scale * 127 + 0.5, 127).astype(np.uint8)
        codes[strip] = 2 * sizes + ((part > 0) | (sizes == 0))
    return codes


def _bars(line: Array, aspect: float) -> Array:
    """A 1-D output as a bar chart, in which each bar's pixels hold its value."""
    height = min(max(round(len(line) * aspect), 2), MOST_BAR_ROWS)
    values = np.nan_to_num(line.astype(np.float64), posinf=0, neginf=0)
    steps = np.linspace(1, 0, height, endpoint=False)
    steps[-1] = 0  # Every bar has a foot, so that its value can be read out.
    is_in_bar = np.abs(values) >= np.abs(values).max() * steps[:, np.newaxis]
    return np.where(is_in_bar, line, 0).astype(line.dtype)


def unfolded(case: Case, output: Array) -> Array:
    """Rearrange an output for display: a 1-D one as bars, and others by the filter's `unfold`."""
    if output.ndim == 1:
        rows, cols = case.spatial_shape[-2:]
        return _bars(output, rows / cols)  # So that the chart fills the input's frame.
    return case.filter.unfold(output) if case.filter.unfold else output


def sets_own_levels(case: Case, output: Array) -> bool:
    """Whether the display range depends on the output, which must then finish before it shows."""
    definition = case.filter
    is_own_type = output.dtype != case.inputs.arrays[0].dtype and not definition.colours
    return bool(definition.rescales or definition.maps or output.ndim == 1 or is_own_type)


def table_for(case: Case, display: Display) -> Array | None:
    """The colour table for a case's grey pictures. A set of maps is never plain grey."""
    return TABLES.get(display.colour_map, TABLES[ColourMap.HEAT] if case.filter.maps else None)


def paint_for(case: Case, output: Array, page: int, automatic: Levels, display: Display) -> Paint:
    """Choose one mapping for an output and its counterpart. `automatic` are the input's levels.

    An output on another scale has levels of its own, narrowed as the user narrowed the input's.
    """
    if output.ndim == 1:
        return lambda array, _: np.where(array != 0, np.uint8(BAR_GREY), np.uint8(0))
    colours, own = case.filter.colours, automatic
    if case.filter.maps:
        own = Levels(0, max(levels_for(output[page].astype(np.float32)).white, 1e-30))
    elif colours:
        own = BYTES
    elif sets_own_levels(case, output):
        own = levels_for(output)
    levels = display.levels.rescaled(automatic, own) if display.levels else own

    def paint(array: Array, crop: Region | None) -> Array:
        if colours:
            array = colours(array, (crop[0].start, crop[1].start) if crop else (0, 0))
            if array.ndim == 3:
                return array  # These colours name things, such as components, and have no scale.
        return to_bytes(array, levels, display.gamma)

    return paint
