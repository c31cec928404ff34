"""An input in one of the layouts and sample types that filters accept."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kernelscope.engines.core.errors import InputError

Array: TypeAlias = NDArray[Any]

_PIECE = 1 << 17
_WIDEST_KEPT = 8
"""In bytes. A long double is always converted, since neither numba nor CUDA has that type."""

SAMPLE_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))


@dataclass(frozen=True, eq=False)
class Image:
    """Contiguous samples, indexed [page,] row, col[, RGB].

    They are `uint8`, `uint16` or `float32`, except for a filter that keeps its input's type.
    """

    pixels: Array
    is_stack: bool = False
    name: str = "the array"
    notes: tuple[str, ...] = ()
    """What was dropped or converted on the way here."""
    converted_from: np.dtype[Any] | None = None
    """The original type, if the values were converted to a supported one."""
    clean: "Image | None" = None
    """The same picture without its noise, which outputs are rated against."""
    unconverted: "Image | None" = None
    """The same picture in its original type, if it was converted."""

    @classmethod
    def from_array(
        cls,
        array: object,
        *,
        is_stack: bool | None = None,
        name: str = "the array",
        notes: tuple[str, ...] = (),
        keep_type: bool = False,
    ) -> Self:
        """Wrap an array. By default, a 3-D one is colour if its last axis has length 3 or 4."""
        pixels = np.asarray(array)
        is_picture = pixels.ndim == 2 or (pixels.shape[2:] == (3,) and not is_stack)
        if is_picture and pixels.size and pixels.dtype in SAMPLE_TYPES:  # The usual case.
            return cls(np.ascontiguousarray(pixels), bool(is_stack), name, notes)
        if pixels.dtype.kind not in "buif":
            raise InputError(f"{name} holds {pixels.dtype.name} values, not real numbers")
        if not 1 <= pixels.ndim <= 4 or pixels.size == 0:
            raise InputError(f"{name} has shape {pixels.shape}, which is not an image or a stack")
        if pixels.ndim == 1:
            pixels = pixels[np.newaxis]
        if is_stack is None:
            is_stack = pixels.ndim == 4 or (pixels.ndim == 3 and pixels.shape[2] not in (3, 4))
        if pixels.ndim == 3 + is_stack:
            channels = pixels.shape[-1]
            if channels > 4:
                raise InputError(f"{name} has {channels} channels, and only grey or RGB is read")
            if channels in (2, 4):
                notes += ("Alpha is ignored.",)
            pixels = pixels[..., :3] if channels > 2 else pixels[..., 0]
        native = pixels.dtype.newbyteorder("=")
        image = cls(np.ascontiguousarray(pixels, native), is_stack, name, notes)
        return image if keep_type and native.itemsize <= _WIDEST_KEPT else image.in_sample_type()

    def in_sample_type(self) -> Self:
        """The picture in the narrowest sample type that keeps its values."""
        if (dtype := self.pixels.dtype) in SAMPLE_TYPES:
            return self
        pixels, conversion = _to_sample_type(self.pixels)
        unconverted = self if dtype.itemsize <= _WIDEST_KEPT else None
        return replace(
            self,
            pixels=pixels,
            notes=self.notes + conversion,
            converted_from=dtype,
            unconverted=unconverted,
        )

    def in_own_type(self) -> "Image":
        """The picture as it was before any conversion to a sample type."""
        return replace(self.unconverted or self, clean=self.clean and self.clean.in_own_type())

    @property
    def is_colour(self) -> bool:
        return self.pixels.ndim == 3 + self.is_stack

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        return self.pixels.shape[: 2 + self.is_stack]

    def first_page(self) -> Self:
        """This image, or the first page of a stack with a note that says so."""
        if not self.is_stack:
            return self
        pages = len(self.pixels)
        note = (f"Only the first of {pages} pages is used.",) if pages > 1 else ()
        unconverted = self.unconverted and self.unconverted.first_page()
        return replace(
            self,
            pixels=self.pixels[0],
            is_stack=False,
            notes=self.notes + note,
            unconverted=unconverted,
        )

    def as_float(self) -> Self:
        return replace(self, pixels=self.pixels.astype(np.float32, copy=False))

    def count_non_finite(self) -> int:
        if self.pixels.dtype.kind != "f":
            return 0
        # Scan in cache-sized chunks, to avoid a mask of the whole image.
        flat = self.pixels.reshape(-1)
        pieces = (flat[at : at + _PIECE] for at in range(0, flat.size, _PIECE))
        # The extremes are NaN or infinite if any value is, and are quicker to find than a count.
        spoilt = (each for each in pieces if not -math.inf < each.min() <= each.max() < math.inf)
        return sum(each.size - int(np.count_nonzero(np.isfinite(each))) for each in spoilt)

    @property
    def title(self) -> str:
        return f"{self.name} ({self.describe()})"

    def describe(self) -> str:
        """The size and type as text, such as "512×512 8-bit grey"."""
        rows, cols = self.pixels.shape[self.is_stack :][:2]
        depth = "float" if self.pixels.dtype.kind == "f" else f"{8 * self.pixels.itemsize}-bit"
        if self.pixels.dtype not in SAMPLE_TYPES:
            depth = self.pixels.dtype.name
        count = len(self.pixels)
        pages = f", {count} page{'s' if count > 1 else ''}" if self.is_stack else ""
        return f"{cols}×{rows} {depth} {'RGB' if self.is_colour else 'grey'}{pages}"


def _to_sample_type(pixels: Array) -> tuple[Array, tuple[str, ...]]:
    """The narrowest sample type that keeps the values, and a note of the change."""
    native = pixels.dtype
    if native.kind == "b":
        return pixels.astype(np.uint8) * np.uint8(255), ("True and False became 255 and 0.",)
    target: np.dtype[Any] = np.dtype(np.float32)
    if native.kind in "iu" and pixels.min() >= 0:
        largest = int(pixels.max())
        target = next((t for t in SAMPLE_TYPES[:2] if largest <= np.iinfo(t).max), target)
    with np.errstate(over="ignore"):
        return pixels.astype(target), (f"{native.name} samples became {target.name}.",)


def mirrored_part(image: Array, region: tuple[slice, ...], margin: int) -> Array:
    """A region with a margin, mirrored at the image's borders with the edge pixel repeated."""
    rows, cols = (
        np.arange(span.start - margin, span.stop + margin) % (2 * size)
        for span, size in zip(region, image.shape[:2], strict=False)
    )
    height, width = image.shape[:2]
    rows, cols = np.minimum(rows, 2 * height - 1 - rows), np.minimum(cols, 2 * width - 1 - cols)
    return np.asarray(image[np.ix_(rows, cols)])


def full_scale(dtype: np.dtype[Any]) -> float:
    """The value of white: the type's largest integer, or 1 for floats."""
    if dtype.kind in "fb":
        return 1.0
    return float(2 ** (8 * dtype.itemsize - (dtype.kind == "i")) - 1)
