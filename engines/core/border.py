"""The outer pixels of an output that are left out of its verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernelscope.engines.core.image import Array

MOST_CHANNELS = 4


class Border(NamedTuple):
    """A frame of `width` pixels around an output's rows and columns. A 1-D output has none."""

    width: int = 0
    has_pages: bool = False
    """Whether the rows are the second axis. Every page is judged."""
    plane: tuple[int, ...] = ()
    """The input's rows and columns, by which an output with its channels first is known."""

    def _row_axis(self, shape: Sequence[int]) -> int:
        if self.has_pages or len(shape) != 3 or not self.plane:
            return self.has_pages
        is_crop = shape[0] <= MOST_CHANNELS < min(shape[2], self.plane[0])
        return is_crop or tuple(shape[1:]) == self.plane != tuple(shape[:2])

    def applies_to(self, shape: Sequence[int]) -> bool:
        return self.width > 0 and len(shape) >= 2 + self.has_pages

    def inside(self, shape: Sequence[int]) -> tuple[slice, ...]:
        """The region that is judged."""
        if not self.applies_to(shape):
            return ()
        sides = shape[(axis := self._row_axis(shape)) :][:2]
        spans = tuple(slice(self.width, max(self.width, side - self.width)) for side in sides)
        return (slice(0, shape[0]), *spans) if axis else spans

    def covers(self, shape: Sequence[int]) -> bool:
        """Whether it leaves nothing to judge."""
        return any(span.start == span.stop for span in self.inside(shape))

    def blanked(self, array: Array) -> Array:
        """A copy with zeros on the border, or the array itself if it has no border.

        Two such arrays agree there, and keep the shape that a filter's comparison expects.
        """
        if not (inside := self.inside(array.shape)):
            return array
        copy = np.zeros(array.shape, array.dtype)
        copy[inside] = array[inside]
        return copy

    def note(self, shape: Sequence[int]) -> str:
        """What a verdict on an output of this shape must say about the border."""
        if not self.applies_to(shape):
            return ""
        pixels = f"{self.width:,} pixel{'' if self.width == 1 else 's'}"
        if self.covers(shape):
            rows, cols = shape[self._row_axis(shape) :][:2]
            return f"a border of {pixels} leaves nothing of a {cols}×{rows} output to judge"
        return f"a border of {pixels} was ignored"


NO_BORDER = Border()
