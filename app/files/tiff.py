"""TIFF's many layouts, brought to [page, row, col, channel]."""

import logging
import struct
from typing import Any, BinaryIO, Self

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from kernelscope.engines.errors import InputError
from kernelscope.engines.image import Array

# A bad file should give one line, and _check_whole finds what it would only log.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
_CHANNELS: dict[int, int] = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3, PHOTOMETRIC.SEPARATED: 4}


def _kind_of(page: Any) -> object:
    return page.shaped, page.dtype, page.bitspersample, page.photometric


class TiffContents:
    """The pages that are like the first which is no thumbnail."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._name = name
        self._tiff: Any = tifffile.TiffFile(file)
        self._all = [page.aspage() for page in self._tiff.pages]
        self._first = next((page for page in self._all if not page.is_reduced), self._all[0])
        self._pages = [page for page in self._all if _kind_of(page) == _kind_of(self._first)]
        # ImageJ and tifffile may describe only the first page of a large stack.
        series = self._tiff.series[0] if len(self._all) == 1 else None
        self._implied = series if series and series.size > self._first.size else None
        samples = self._implied.size if self._implied else len(self._pages) * self._first.size
        self.pixel_count = samples // self._first.samplesperpixel
        self.orientation = int(self._first.tags.valueof("Orientation", 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_details: object) -> None:
        self._tiff.close()

    def _check_whole(self) -> None:
        file, layout = self._tiff.filehandle, self._tiff.tiff
        for number, page in enumerate(self._pages, 1):
            if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > file.size:
                raise ValueError(f"it ends within page {number}")
        file.seek(self._all[-1].offset)
        (tags,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
        file.seek(tags * layout.tagsize, 1)
        has_more = any(file.read(layout.offsetsize))
        promised = (self._tiff.imagej_metadata or {}).get("images", 1)
        if has_more or (promised > len(self._all) and not self._implied):
            raise ValueError(f"the pages after page {len(self._all)} are missing")

    def read(self) -> tuple[Array, tuple[str, ...]]:
        """The pages, and notes of what was dropped or converted."""
        self._check_whole()
        planes, _, rows, cols, interleaved = self._first.shaped
        parts = []
        for part in [self._implied] if self._implied else self._pages:
            stored = part.asarray().reshape(-1, planes, rows, cols, interleaved)
            samples = np.moveaxis(stored, 1, 3).reshape(-1, rows, cols, planes * interleaved)
            parts.append(self._interpret(samples, part.keyframe))
        return parts[0] if len(parts) == 1 else np.concatenate(parts), self._notes()

    def _notes(self) -> tuple[str, ...]:
        kind, others = self._first.photometric, len(self._all) - len(self._pages)
        extra = self._first.samplesperpixel - _CHANNELS.get(kind, 1)
        notes = {
            "CMYK became RGB.": kind == PHOTOMETRIC.SEPARATED,
            "Alpha is ignored.": extra == 1,
            f"{extra} extra channels are ignored.": extra > 1 and not self._is_untagged_colour(),
            f"{others} more image{'s' * (others > 1)} of another size or type ignored.": others,
        }
        return tuple(note for note, applies in notes.items() if applies)

    def _is_untagged_colour(self) -> bool:
        first = self._first
        return first.photometric == PHOTOMETRIC.MINISBLACK and first.samplesperpixel in (3, 4)

    def _interpret(self, pages: Array, page: Any) -> Array:
        kind, bits = page.photometric, page.bitspersample
        if pages.dtype.kind == "c":
            raise InputError(f"{self._name} holds {pages.dtype.name} values, not real numbers")
        if pages.dtype == bool:
            pages = pages.astype(np.uint8)
        if kind == PHOTOMETRIC.PALETTE:
            colours = page.colormap.T
            # Some writers store 8-bit colours in these 16-bit entries.
            colours = colours >> 8 if colours.max() > 255 else colours
            return np.asarray(colours.astype(np.uint8)[pages[..., 0]])
        white = 1.0 if pages.dtype.kind == "f" else np.iinfo(pages.dtype).max
        if isinstance(bits, int) and bits < 8:
            pages = (pages * (255 / (2**bits - 1))).round().astype(np.uint8)
        elif isinstance(bits, int) and pages.dtype.kind == "u":
            white = 2**bits - 1
        if kind == PHOTOMETRIC.SEPARATED and pages.shape[3] >= 4:
            unprinted = white - pages.astype(np.float32)
            rgb = unprinted[..., :3] * (unprinted[..., 3:4] / white)
            return (rgb if white == 1.0 else rgb.round()).astype(pages.dtype)
        if kind == PHOTOMETRIC.MINISWHITE:
            return white - pages[..., :1]
        is_jpeg = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
        is_rgb = kind == PHOTOMETRIC.RGB or (kind == PHOTOMETRIC.YCBCR and is_jpeg)
        if not (is_rgb or kind == PHOTOMETRIC.MINISBLACK):
            raise InputError(f"{self._name} is in the {kind.name} colour space: save it as RGB")
        return pages if self._is_untagged_colour() else pages[..., : _CHANNELS.get(kind, 1)]
