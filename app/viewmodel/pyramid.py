"""Image pyramids (mipmaps): 8-bit copies at halved sizes, so that zooming out does not alias."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kernelscope.engines.core.filter import Region
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.tolerance import largest_channel
from kernelscope.viewmodel.levels import strips

SMALLEST_SIDE = 128
"""Halving stops once the longer side is at most twice this."""
NAN_COLOUR, INFINITY_COLOUR = (255, 0, 255), (0, 255, 255)
_FLAW_COLOURS = np.array([(0, 0, 0), INFINITY_COLOUR, NAN_COLOUR], np.uint8)


@dataclass(frozen=True, eq=False)
class Picture:
    """An 8-bit image pyramid, with the original values and its position on the input."""

    copies: list[Array]
    """Contiguous `uint8`, grey or RGB. Each is half the size of the one before."""
    values: Array
    """The original values, shown for the pixel under the pointer."""
    top: int = 0
    left: int = 0
    """`top` and `left` are its offset on the input, in pixels."""
    cell: float = 1
    """The width of one of its pixels, in input pixels."""
    table: Array | None = None
    """The colour of each level of a grey picture."""
    flaws: list[Array] | None = None
    """For each copy: 1 where a value is infinite and 2 where it is NaN. None if all are finite."""

    @property
    def extent(self) -> tuple[float, float]:
        """The rows and columns of the input that it covers."""
        return self.cell * self.values.shape[0], self.cell * self.values.shape[1]

    @classmethod
    def of(
        cls,
        shown: Array,
        values: Array,
        crop: Region | None = None,
        table: Array | None = None,
        peaks: bool = False,
    ) -> "Picture":
        """Build the pyramid. `peaks` uses max pooling, so that one wrong pixel stays visible."""
        copies, flaws = _pyramid(shown, _halved_to_peaks if peaks else _halved), None
        if values.dtype.kind in "fc" and not all(
            np.isfinite(values[each]).all() for each in strips(values)
        ):
            codes = np.isinf(values).view(np.uint8) | np.isnan(values).view(np.uint8) << 1
            flaws = _pyramid(np.minimum(largest_channel(codes), 2), _halved_to_peaks)
        top, left = (span.start for span in crop) if crop else (0, 0)
        return cls(copies, values, top, left, 1, table if shown.ndim == 2 else None, flaws)

    def pixels(self, level: int, part: Region, size: tuple[int, int] | None = None) -> Array:
        """A part of one copy in its final colours, resampled to `size` (width, height)."""
        shown = self.copies[level][part]
        if self.table is not None:
            shown = self.table.take(shown, axis=0)
        if self.flaws and (codes := self.flaws[level][part]).any():
            shown = np.dstack([shown] * 3) if shown.ndim == 2 else shown.copy()
            shown[codes > 0] = _FLAW_COLOURS[codes[codes > 0]]
        return _resized(shown, size) if size else np.ascontiguousarray(shown)

    def read_out(self, row: int, col: int) -> str:
        """The value at an input position as text, or "" outside this picture."""
        row, col = int((row - self.top) // self.cell), int((col - self.left) // self.cell)
        if not (0 <= row < self.values.shape[0] and 0 <= col < self.values.shape[1]):
            return ""
        samples = np.atleast_1d(self.values[row, col]).tolist()
        return ", ".join(f"{sample:.6g}" for sample in samples)


def _pyramid(picture: Array, halve: Callable[[Array], Array]) -> list[Array]:
    copies = [np.ascontiguousarray(picture)]
    while max(copies[-1].shape[:2]) > 2 * SMALLEST_SIDE:
        copies.append(halve(copies[-1]))
    return copies


def _resized(picture: Array, size: tuple[int, int]) -> Array:
    """Bilinear resampling. Halving a picture thus takes the mean of each four pixels."""
    import cv2  # The window appears sooner without it.

    return cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)


def _halved(picture: Array) -> Array:
    """An odd last row or column is left out, and takes the colours of its neighbour."""
    rows, cols = (max(1, side // 2) for side in picture.shape[:2])
    halved = _resized(picture[: 2 * rows, : 2 * cols], (cols, rows))
    missing = np.subtract(picture[::2, ::2].shape, halved.shape)
    return np.pad(halved, [(0, each) for each in missing], "edge") if missing.any() else halved


def _halved_to_peaks(picture: Array) -> Array:
    peaks = picture[::2, ::2].copy()
    for others in picture[1::2, ::2], picture[::2, 1::2], picture[1::2, 1::2]:
        part = peaks[: others.shape[0], : others.shape[1]]
        np.maximum(part, others, out=part)
    return peaks
