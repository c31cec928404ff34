"""Reads TIFF files of any layout as [page, row, col, channel]."""

import math
import struct
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.image import Array
from kernelscope.io.tiff_axes import MISLABELLED, Axes

MOST_CHANNELS = 4
"""More "channels" than this are read as slices: tifffile labels a plain ImageJ stack that way."""
_DESCRIPTION_TAG = 270
_WITHOUT_AXES = "generic", "uniform"
_CHANNELS: dict[int, int] = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3, PHOTOMETRIC.SEPARATED: 4}


def _kind_of(page: Any) -> object:
    return page.shaped, page.dtype, page.bitspersample, page.photometric


def _axes_of(series: Any) -> Axes | None:
    """The axes that a series' metadata gives, if they describe images that fit its pages."""
    page, letters = series.keyframe, series.axes.upper()
    axes = Axes(letters, tuple(series.shape), page.size)
    is_image = letters.count("Y") == letters.count("X") == 1
    if series.kind in _WITHOUT_AXES or axes.split is None or not is_image:
        return None
    is_colour = page.photometric in _CHANNELS and axes.length("C") == page.samplesperpixel
    if is_colour and "C" in letters[axes.split :]:
        return Axes(letters.replace("C", "S"), axes.shape, page.size)
    if series.kind == "imagej" and letters.startswith("CY") and axes.length("C") > MOST_CHANNELS:
        return Axes(letters.replace("C", MISLABELLED), axes.shape, page.size)
    return axes


class _Contents:
    """A reader of the image or stack in a TIFF's first series that is not a thumbnail."""

    def __init__(self, tiff: Any, name: str) -> None:
        self._tiff, self._name = tiff, name
        self._all = [page.aspage() for page in self._tiff.pages]
        self._notes: list[str] = []
        every: list[Any] = self._tiff.series
        self._series: Any = next((each for each in every if not each.keyframe.is_reduced), every[0])
        self._first: Any = self._series.keyframe
        self._check_whole()
        alike = [each for each in every if _kind_of(each.keyframe) == _kind_of(self._first)]
        # tifffile makes a series of each page when a stack is written one page at a time.
        is_by_page = len(alike) > 1 and all(
            each.kind == "shaped" and each.size == self._first.size for each in alike
        )
        if not is_by_page and (axes := _axes_of(self._series)):
            self._axes, self._pages = axes, self._pages_of_series(axes)
            if len(every) > 1:
                self._notes.append(f"Only the first of {len(every)} series of images is used.")
        else:
            self._axes, self._pages = self._like_pages()
        self.pixel_count = len(self._pages) * self._first.size // self._first.samplesperpixel
        self.orientation = int(self._first.tags.valueof("Orientation", 1))

    def _pages_of_series(self, axes: Axes) -> list[Any]:
        """The wanted pages, or their numbers where only the first page has a header."""
        series, count = self._series, math.prod(axes.shape) // axes.page_size
        if series.is_truncated:
            self._notes += axes.notes(0)
            return axes.pages_with(0)
        # An OME-TIFF may be one file of a set, or an acquisition that was stopped early.
        here = {n: page for n, page in enumerate(series) if page and page.parent is self._tiff}
        wanted = axes.pages_with(min(here))
        self._notes += axes.notes(min(here))
        if len(here) < count:
            self._notes.append(f"Only {len(here)} of the {count} pages it lists are in this file.")
        return [here[number] for number in wanted if number in here]

    def _like_pages(self) -> tuple[Axes, list[Any]]:
        """Stack every page of the first one's size and type, for a file that names no axes."""
        first, tiff = self._first, self._tiff
        pages = [page for page in self._all if _kind_of(page) == _kind_of(first)]
        if others := len(self._all) - len(pages):
            images = "images" if others > 1 else "image"
            self._notes.append(f"{others} more {images} of another size or type ignored.")
        if len(pages) > 1 and (tiff.is_ome or tiff.is_imagej):
            self._notes.append("Its metadata gives no usable axes, so all pages form one stack.")
        return Axes("I" + first.axes, (len(pages), *first.shape), first.size), pages

    def _directory(self, page: Any) -> tuple[list[int], bool]:
        """A page's tag codes as stored, and whether it points to a further page."""
        file, layout = self._tiff.filehandle, self._tiff.tiff
        file.seek(page.offset)
        (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
        entry = f"{layout.byteorder}H{layout.tagsize - 2}x"
        codes = [code for (code,) in struct.iter_unpack(entry, file.read(count * layout.tagsize))]
        return codes, any(file.read(layout.offsetsize))

    def _check_whole(self) -> None:
        """Raise ValueError if the file is truncated, which tifffile would only log."""
        size, series, first = self._tiff.filehandle.size, self._series, self._all[0]
        for number, page in enumerate(self._all, 1):
            ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
            if _kind_of(page) == _kind_of(self._first) and max(ends) > size:
                raise ValueError(f"it ends within page {number}")
        if series.is_truncated:
            is_short = series.dataoffset + series.nbytes > size
        else:
            is_short = (self._tiff.imagej_metadata or {}).get("images", 1) > len(self._all)
        if is_short or self._directory(self._all[-1])[1]:
            raise ValueError(f"the pages after page {len(self._all)} are missing")
        if _DESCRIPTION_TAG in self._directory(first)[0] and _DESCRIPTION_TAG not in first.tags:
            raise ValueError("the description of its pages is missing")

    def _stored(self, page: Any) -> Array:
        if not isinstance(page, int):
            return np.asarray(page.asarray())
        # ImageJ and tifffile store a large stack as one block.
        first, file = self._first, self._tiff.filehandle
        file.seek(self._series.dataoffset + page * first.nbytes)
        return np.asarray(file.read_array(self._tiff.byteorder + first.dtype.char, first.size))

    def read(self) -> tuple[Array, list[str]]:
        """The pages, and notes of what was dropped or converted."""
        stored: Iterable[Array] = map(self._stored, self._pages)
        if self._axes.spans_pages:
            stored = [np.stack(list(stored))]
        # Each page may have its own palette.
        headers = (self._first if isinstance(p, int) else p.keyframe for p in self._pages)
        parts = list(map(self._interpret, map(self._axes.arrange, stored), headers))
        pages = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return pages, self._sample_notes() + self._notes

    def _sample_notes(self) -> list[str]:
        kind, bits = self._first.photometric, self._first.bitspersample
        extra = self._axes.length("S") - _CHANNELS.get(kind, 1)
        inverted = self._first.dtype.kind if kind == PHOTOMETRIC.MINISWHITE else ""
        notes = {
            "CMYK became RGB.": kind == PHOTOMETRIC.SEPARATED,
            "Alpha is ignored.": extra == 1,
            f"{extra} extra channels are ignored.": extra > 1 and not self._is_untagged_colour(),
            "Its lowest value is white, so each value x became −1 − x.": inverted == "i",
            "Its lowest value is white, so each value x became 1 − x.": inverted == "f",
        }
        if bits in range(2, 8) and kind != PHOTOMETRIC.PALETTE:
            notes[f"Levels 0 to {2**bits - 1} became 0 to 255."] = True
        return [note for note, applies in notes.items() if applies]

    def _is_untagged_colour(self) -> bool:
        is_tagged_grey = self._first.photometric == PHOTOMETRIC.MINISBLACK
        return is_tagged_grey and self._axes.length("S") in (3, 4)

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
            # A signed type's lowest and highest values add up to −1.
            return (-1 if pages.dtype.kind == "i" else white) - pages[..., :1]
        is_jpeg = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
        is_rgb = kind == PHOTOMETRIC.RGB or (kind == PHOTOMETRIC.YCBCR and is_jpeg)
        if not (is_rgb or kind == PHOTOMETRIC.MINISBLACK):
            raise InputError(f"{self._name} is in the {kind.name} colour space: save it as RGB")
        return pages if self._is_untagged_colour() else pages[..., : _CHANNELS.get(kind, 1)]


def read_tiff(
    file: BinaryIO, name: str, check_pixels: Callable[[int], None]
) -> tuple[Array, list[str], int]:
    """Return the pages, notes of what was dropped or converted, and their orientation."""
    with tifffile.TiffFile(file) as tiff:
        contents = _Contents(tiff, name)
        check_pixels(contents.pixel_count)
        return *contents.read(), contents.orientation
