"""TIFF's many layouts, brought to [page, row, col, channel]."""

import logging
from typing import Any, BinaryIO, Self

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from kernelscope.engines.errors import InputError
from kernelscope.engines.image import Array

# It logs what it also raises, and a bad file should give one line.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


class TiffContents:
    """The first run of like pages in a file."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._name = name
        self._tiff = tifffile.TiffFile(file)
        self._first = self._tiff.pages.first
        # Pages that were appended one by one each form a series of their own.
        self._parts = [each for each in self._tiff.series if each.keyframe.hash == self._first.hash]
        self.pixel_count = sum(each.size for each in self._parts) // self._first.samplesperpixel
        self.orientation = int(self._first.tags.valueof("Orientation", 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_details: object) -> None:
        self._tiff.close()

    def read(self) -> tuple[Array, tuple[str, ...]]:
        """The pages, and notes of what was dropped or converted."""
        planes, _, rows, cols, interleaved = self._first.shaped
        parts = [
            each.asarray().reshape(-1, planes, rows, cols, interleaved) for each in self._parts
        ]
        stored = parts[0] if len(parts) == 1 else np.concatenate(parts)
        pages = np.moveaxis(stored, 1, 3).reshape(-1, rows, cols, planes * interleaved)
        pages, notes = self._interpret(pages)
        if others := len(self._tiff.series) - len(self._parts):
            notes += (f"{others} more image{'s' * (others > 1)} of another size or type ignored.",)
        return pages, notes

    def _interpret(self, pages: Array) -> tuple[Array, tuple[str, ...]]:
        first: Any = self._first
        kind, bits = first.photometric, first.bitspersample
        if pages.dtype == bool:
            pages = pages.astype(np.uint8)
        if kind == PHOTOMETRIC.PALETTE:
            colours = first.colormap.T
            # Some writers store 8-bit colours in these 16-bit entries.
            colours = colours >> 8 if colours.max() > 255 else colours
            return colours.astype(np.uint8)[pages[..., 0]], ()
        white = 1.0 if pages.dtype.kind == "f" else np.iinfo(pages.dtype).max
        if isinstance(bits, int) and bits < 8:
            pages = (pages * (255 / (2**bits - 1))).round().astype(np.uint8)
        if kind == PHOTOMETRIC.SEPARATED and pages.shape[3] >= 4:
            unprinted = white - pages.astype(np.float32)
            rgb = unprinted[..., :3] * (unprinted[..., 3:4] / white)
            return (rgb if white == 1.0 else rgb.round()).astype(pages.dtype), ("CMYK became RGB.",)
        if kind == PHOTOMETRIC.MINISWHITE:
            pages = np.concatenate([white - pages[..., :1], pages[..., 1:]], axis=3)
        elif kind not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and not self._decoded_to_rgb():
            raise InputError(f"{self._name} is in the {kind.name} colour space: save it as RGB")
        return pages, ()

    def _decoded_to_rgb(self) -> bool:
        is_jpeg = self._first.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
        return self._first.photometric == PHOTOMETRIC.YCBCR and is_jpeg
