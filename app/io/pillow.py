"""Reads PNG, JPEG, BMP, WebP, GIF and PBM through Pillow, without changing Pillow's settings."""

from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import PIL.Image
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    WebPImagePlugin,
)

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.image import Array

# PIL.Image.open would apply Pillow's size limit, which only a process-wide setting can lift.
_OPENERS: dict[bytes | tuple[bytes, ...], Callable[[BinaryIO], PIL.Image.Image]] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"WEBP": WebPImagePlugin.WebPImageFile,
    b"GIF8": GifImagePlugin.GifImageFile,
    (b"P1", b"P4", b"Pf"): PpmImagePlugin.PpmImageFile,
}
_CONVERSIONS = {"1": "L", "P": "RGBA", "PA": "RGBA", "CMYK": "RGB", "YCbCr": "RGB"}
_EXIF_ORIENTATION = 0x0112
_PNG_DEPTH_OFFSET = 24
_STRIP_ROWS = 128


def read_picture(
    file: BinaryIO, name: str, check_pixels: Callable[[int], None]
) -> tuple[Array, list[str], int]:
    """Return the first frame as grey or RGB, notes of what was changed, and its orientation."""
    header = file.read(32)
    start = header[8:] if header.startswith(b"RIFF") else header
    opener = next((each for magic, each in _OPENERS.items() if start.startswith(magic)), None)
    if opener is None:
        raise InputError(f"{name} is not a PNG, JPEG, TIFF, BMP, WebP, GIF, PNM or .npy image")
    file.seek(0)
    try:
        picture = opener(file)
    except PIL.Image.DecompressionBombError as error:  # WebP and GIF check for themselves.
        raise InputError(f"{name} is over PIL.Image.MAX_IMAGE_PIXELS: {error}") from None
    check_pixels(picture.width * picture.height)
    frames = getattr(picture, "n_frames", 1)
    bits = header[_PNG_DEPTH_OFFSET] if picture.format == "PNG" else 8
    notes = {
        f"Only the first of {frames} frames is used.": frames > 1,
        "CMYK became RGB.": picture.mode == "CMYK",
        "Alpha is ignored.": picture.has_transparency_data,
        f"Levels 0 to {2**bits - 1} became 0 to 255.": picture.mode == "L" and bits < 8,
    }
    picture.load()
    if bits == 16:  # Pillow would reduce 16-bit colour to 8 bits.
        import imagecodecs

        file.seek(0)
        pixels = imagecodecs.png_decode(file.read())
    else:
        pixels = _pixels_of(picture)
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
    orientation = 1
    with suppress(Exception):  # Damaged EXIF data is no reason to doubt the pixels.
        orientation = int(picture.getexif().get(_EXIF_ORIENTATION, 1))
    return pixels, [note for note, applies in notes.items() if applies], orientation


def _pixels_of(picture: PIL.Image.Image) -> Array:
    if picture.mode in _CONVERSIONS:
        picture = picture.convert(_CONVERSIONS[picture.mode])
    # Pillow holds the GIL while it copies pixels. Copying in strips keeps the window responsive.
    strips = []
    for top in range(0, picture.height, _STRIP_ROWS):
        strip = PIL.Image.new(picture.mode, (picture.width, min(_STRIP_ROWS, picture.height - top)))
        strip.paste(picture, (0, -top))  # Unlike crop, this is not under Pillow's size limit.
        strips.append(np.asarray(strip))
    return np.concatenate(strips)
