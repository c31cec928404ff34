"""Reads an image, detecting its format from its magic bytes and not from its extension."""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from kernelscope.engines.core.errors import InputError, file_error
from kernelscope.engines.core.image import Array, Image
from kernelscope.io import pnm
from kernelscope.io.text import printable

MAX_PIXELS = 250_000_000
EXTENSIONS = ("png", "jpg", "jpeg", "tif", "tiff", "bmp", "webp", "gif", "pgm", "ppm", "pnm", "npy")

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_image(path: str | os.PathLike[str], max_pixels: int = MAX_PIXELS) -> Image:
    """Read an image as upright RGB or grey, keeping its data type. Raises InputError."""
    try:
        with Path(path).open("rb") as file:
            return decode_image(file, printable(Path(path).name), max_pixels)
    except OSError as error:
        raise file_error("read", printable(str(path)), error) from None


def decode_image(file: BinaryIO, name: str, max_pixels: int = MAX_PIXELS) -> Image:
    if not (start := file.read(8)):
        raise InputError(f"{name} is empty")
    file.seek(0)
    try:
        return _decode(file, start, name, partial(check_size, name, limit=max_pixels))
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{name} does not fit in memory") from None
    except Exception as error:  # Each decoder has its own errors for a damaged file.
        cause = printable(" ".join(str(error).split()))
        raise InputError(f"{name} is cut short or damaged: {cause}") from error


def check_size(name: str, pixels: int, limit: int) -> None:
    if pixels > limit:
        raise InputError(
            f"{name} has {pixels / 1e6:g} megapixels, over the limit of {limit / 1e6:g} "
            "(--max-pixels raises it)"
        )


def upright(pixels: Array, orientation: int, row_axis: int = 0) -> Array:
    """Undo an EXIF or TIFF orientation."""
    col_axis = row_axis + 1
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(row_axis, col_axis)
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, col_axis)
    if orientation in (3, 4, 7, 8):
        pixels = np.flip(pixels, row_axis)
    return pixels


def _read_array(file: BinaryIO, name: str, check_pixels: Callable[[int], None]) -> Image:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled Python objects, which are never loaded")
    has_channels = len(shape) > 2 and shape[-1] in (3, 4)
    check_pixels(math.prod(shape[:-1] if has_channels else shape))
    file.seek(0)
    return Image.from_array(np.load(file, allow_pickle=False), name=name)


def _decode(file: BinaryIO, start: bytes, name: str, check_pixels: Callable[[int], None]) -> Image:
    """Choose a reader by the file's first bytes. Each calls `check_pixels` before it decodes."""
    if start.startswith(b"\x93NUMPY"):
        return _read_array(file, name, check_pixels)
    is_stack = False
    if start.startswith(pnm.STARTS):
        pixels, notes = pnm.read_pnm(file, check_pixels)
    elif start.startswith(_TIFF_STARTS):
        from kernelscope.io.tiff import read_tiff

        pages, notes, orientation = read_tiff(file, name, check_pixels)
        pages, is_stack = upright(pages, orientation, row_axis=1), len(pages) > 1
        pixels = pages if is_stack else pages[0]
    else:
        from kernelscope.io.pillow import read_picture

        pixels, notes, orientation = read_picture(file, name, check_pixels)
        pixels = upright(pixels, orientation)
    return Image.from_array(pixels, is_stack=is_stack, name=name, notes=tuple(notes))
