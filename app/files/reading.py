"""Opens an image by what the file holds, whatever its name says."""

import math
import os
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from kernelscope.engines.errors import InputError, file_error
from kernelscope.engines.image import Array, Image

if TYPE_CHECKING:
    import PIL.Image

MAX_PIXELS = 250_000_000
EXTENSIONS = ("png", "jpg", "jpeg", "tif", "tiff", "bmp", "webp", "gif", "pgm", "ppm", "pnm", "npy")

_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "GIF", "PPM")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_EXIF_ORIENTATION = 0x0112
_STRIP_ROWS = 128


def read_image(path: str | os.PathLike[str], max_pixels: int = MAX_PIXELS) -> Image:
    """Upright, RGB or grey, with its sample type kept. Raises InputError."""
    try:
        with Path(path).open("rb") as file:
            return decode_image(file, Path(path).name, max_pixels)
    except OSError as error:
        raise file_error("read", path, error) from None


def decode_image(file: BinaryIO, name: str, max_pixels: int = MAX_PIXELS) -> Image:
    start = file.read(8)
    if not start:
        raise InputError(f"{name} is empty")
    file.seek(0)
    is_tiff, is_array = start.startswith(_TIFF_STARTS), start.startswith(b"\x93NUMPY")
    read = _read_tiff if is_tiff else _read_array if is_array else _read_picture
    try:
        return read(file, name, max_pixels)
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{name} does not fit in memory") from None
    except Exception as error:  # Each decoder has its own errors for a damaged file.
        cause = " ".join(str(error).split())
        raise InputError(f"{name} is cut short or damaged: {cause}") from error


def check_size(name: str, pixels: int, limit: int) -> None:
    if pixels > limit:
        raise InputError(
            f"{name} has {pixels / 1e6:g} megapixels, over the limit of {limit / 1e6:g} "
            "(--max-pixels raises it)"
        )


def quieten_opencv() -> None:
    """Before it is imported. A bad file should give one line."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")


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


def _read_array(file: BinaryIO, name: str, max_pixels: int) -> Image:
    version = np.lib.format.read_magic(file)
    old = version == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled Python objects, which are never loaded")
    has_channels = len(shape) > 2 and shape[-1] in (3, 4)
    check_size(name, math.prod(shape[:-1] if has_channels else shape), max_pixels)
    file.seek(0)
    return Image.from_array(np.load(file, allow_pickle=False), name=name)


def _read_tiff(file: BinaryIO, name: str, max_pixels: int) -> Image:
    from kernelscope.files.tiff import TiffContents

    with TiffContents(file, name) as tiff:
        check_size(name, tiff.pixel_count, max_pixels)
        pages, notes = tiff.read()
        pages = upright(pages, tiff.orientation, row_axis=1)
    is_stack = len(pages) > 1
    return Image.from_array(
        pages if is_stack else pages[0], is_stack=is_stack, name=name, notes=notes
    )


def _read_picture(file: BinaryIO, name: str, max_pixels: int) -> Image:
    import PIL.Image

    PIL.Image.MAX_IMAGE_PIXELS = None  # Our own limit stands in its place.
    header = file.read(2**16)
    file.seek(0)
    try:
        picture = PIL.Image.open(file, formats=_PILLOW_FORMATS)
    except PIL.UnidentifiedImageError:
        raise InputError(
            f"{name} is not a PNG, JPEG, TIFF, BMP, WebP, GIF, PNM or .npy image"
        ) from None
    check_size(name, picture.width * picture.height, max_pixels)
    notes: tuple[str, ...] = ()
    if (frames := getattr(picture, "n_frames", 1)) > 1 and picture.format != "MPO":
        notes += (f"Only the first of {frames} frames is used.",)
    if picture.mode == "CMYK":
        notes += ("CMYK became RGB.",)
    if picture.has_transparency_data:
        notes += ("Alpha is ignored.",)
    picture.load()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Damaged EXIF data is no reason to doubt the pixels.
        orientation = picture.getexif().get(_EXIF_ORIENTATION, 1)
    if 1 < (white := _stated_white(header)) < 255:
        notes += (f"Levels 0 to {white} became 0 to 255.",)
    if white > 255:
        file.seek(0)
        pixels = _decode_deep(file.read(), picture.format)
    else:
        pixels = _pillow_pixels(picture)
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
    return Image.from_array(upright(pixels, orientation), is_stack=False, name=name, notes=notes)


def _stated_white(header: bytes) -> int:
    """Over 255 for a 16-bit PNG or PNM, which Pillow would cut to 8 bits or rescale."""
    if header.startswith(b"\x89PNG"):
        return 65535 if header[24] == 16 else 255
    words = re.sub(rb"#[^\r\n]*", b" ", header).split(maxsplit=4)
    return int(words[3]) if words[0] in (b"P2", b"P3", b"P5", b"P6") else 255


def _decode_deep(data: bytes, file_format: str | None) -> Array:
    if file_format == "PNG":
        import imagecodecs

        return imagecodecs.png_decode(data)
    quieten_opencv()
    import cv2

    ending = b"\n" * data.startswith((b"P2", b"P3"))  # It wants one after the last number.
    pixels = cv2.imdecode(np.frombuffer(data + ending, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its samples cannot be decoded")
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def _pillow_pixels(picture: "PIL.Image.Image") -> Array:
    modes = {"1": "L", "P": "RGBA", "PA": "RGBA", "CMYK": "RGB", "YCbCr": "RGB"}
    if picture.mode in modes:
        picture = picture.convert(modes[picture.mode])
    # Pillow holds the interpreter lock as it hands pixels over; in strips the window stays live.
    tops = range(0, picture.height, _STRIP_ROWS)
    boxes = ((0, top, picture.width, min(top + _STRIP_ROWS, picture.height)) for top in tops)
    return np.concatenate([np.asarray(picture.crop(box)) for box in boxes])
