"""Saves an output in the format that its extension names, or says what would be lost."""

import math
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kernelscope.engines.core.errors import InputError, file_error
from kernelscope.engines.core.image import Array

_PILLOW: dict[str, dict[str, Any]] = {
    ".jpg": {"format": "JPEG", "quality": 95, "subsampling": 0},
    ".jpeg": {"format": "JPEG", "quality": 95, "subsampling": 0},
    ".bmp": {"format": "BMP"},
    ".webp": {"format": "WEBP", "lossless": True},
    ".pgm": {"format": "PPM"},
    ".ppm": {"format": "PPM"},
    ".pnm": {"format": "PPM"},
}
_LARGEST_PNG_SAMPLE = 65535
_LONGEST_SIDES = {".png": 1_000_000, ".jpg": 65_500, ".jpeg": 65_500, ".webp": 16_383}
_ANY_ARRAY = (".tif", ".tiff", ".npy")
_EXTENSIONS = (".png", *_ANY_ARRAY, *_PILLOW)


def formats_for(dtype: np.dtype[Any], is_stack: bool) -> tuple[str, ...]:
    """The file extensions that can hold this data type, the most usual first."""
    if dtype.kind == "c":
        return (".npy",)
    if is_stack or dtype.kind not in "ui":
        return _ANY_ARRAY
    return _EXTENSIONS if dtype == np.uint8 else (".png", *_ANY_ARRAY)


def check_target(path: Path, shape: Sequence[int], dtype: np.dtype[Any], is_stack: bool) -> None:
    """Raise InputError if such an array cannot be saved at `path`, before it is computed."""
    extension, able = path.suffix.lower(), formats_for(dtype, is_stack)
    if extension not in _EXTENSIONS:
        raise InputError(
            f"cannot tell a format from the name {path.name}: end it in {', '.join(able)}"
        )
    if extension not in able:
        lost = "all but one page" if is_stack else f"the precision of {dtype.name} samples"
        raise InputError(f"{path.name} would lose {lost}: use {', '.join(able)}")
    if max(shape[:2], default=0) > (longest := _LONGEST_SIDES.get(extension, math.inf)):
        raise InputError(
            f"{path.name} cannot hold a side over {longest:,} pixels: use .tif or .npy"
        )
    if extension == ".pgm" and len(shape) > 2:
        raise InputError(f"{path.name} would lose the colour: use .ppm")
    if extension not in _ANY_ARRAY and tuple(shape[2:]) not in ((), (3,)):
        raise InputError(f"{path.name} cannot hold an array of shape {shape}: use .tif or .npy")
    check_folder(path)


def check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file atomically: yield a temporary file that replaces `path` once complete."""
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # There may be no old file, or no file modes on this disk.
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise file_error("write", path, error) from None
    finally:
        partial.unlink(missing_ok=True)


def write_image(path: Path, pixels: Array, is_stack: bool = False) -> None:
    check_target(path, pixels.shape, pixels.dtype, is_stack)
    extension = path.suffix.lower()
    if extension == ".png" and pixels.dtype not in (np.uint8, np.uint16):
        if pixels.min() < 0 or pixels.max() > _LARGEST_PNG_SAMPLE:
            span = f"{pixels.min():,} to {pixels.max():,}"
            raise InputError(f"{path.name} cannot hold values from {span}: use .tif or .npy")
        pixels = pixels.astype(np.uint16)
    with replacing(path) as file:
        if extension == ".npy":
            np.save(file, pixels)
        elif extension == ".png":
            import imagecodecs

            # imagecodecs' default buffer size omits the filter byte that starts each row.
            room = int(1.01 * (pixels.nbytes + len(pixels))) + 4096
            rows = np.ascontiguousarray(np.atleast_2d(pixels))
            file.write(imagecodecs.png_encode(rows, out=room))
        elif extension in _PILLOW:
            import PIL.Image

            PIL.Image.fromarray(np.atleast_2d(pixels)).save(file, **_PILLOW[extension])
        else:
            import tifffile

            is_colour = pixels.ndim == (4 if is_stack else 3)
            tifffile.imwrite(file, pixels, photometric="rgb" if is_colour else "minisblack")
