"""Reads PGM and PPM files of any white level (maxval). Pillow would rescale 16-bit ones."""

import math
import re
from collections.abc import Callable
from typing import BinaryIO

import numpy as np

from kernelscope.engines.core.image import Array

STARTS = b"P2", b"P3", b"P5", b"P6"
_LONGEST_NUMBER = 10


def _header_number(file: BinaryIO) -> int:
    """Read the next number, and the one whitespace character that ends it."""
    digits = b""
    while (byte := file.read(1)) and len(digits) <= _LONGEST_NUMBER:
        if byte == b"#":
            while file.read(1) not in b"\r\n":
                pass
        elif not byte.isspace():
            digits += byte
            continue
        if digits:
            break
    if not digits.isdigit():
        raise ValueError("its header lacks a number")
    return int(digits)


def read_pnm(file: BinaryIO, check_pixels: Callable[[int], None]) -> tuple[Array, list[str]]:
    """Return the file's first image, and notes of what was dropped or rescaled."""
    magic = file.read(2)
    cols, rows, white = (_header_number(file) for _ in range(3))
    if not 0 < white < 65536:
        raise ValueError(f"its white level is {white}, and not from 1 to 65535")
    check_pixels(rows * cols)
    shape = (rows, cols, 3) if magic in (b"P3", b"P6") else (rows, cols)
    count = math.prod(shape)
    if magic in (b"P2", b"P3"):  # The samples are written as text.
        words = re.sub(rb"#[^\r\n]*", b" ", file.read()).split(maxsplit=count)
        samples, rest = np.fromiter(map(int, words[:count]), np.uint16), b"".join(words[count:])
    else:
        samples = np.empty(count, ">u2" if white > 255 else "u1")
        length = file.readinto(samples.view(np.uint8))  # type: ignore[attr-defined]
        samples, rest = samples[: length // samples.itemsize], file.read(16).lstrip()
    if samples.size < count:
        raise ValueError(f"it has {samples.size:,} of its {count:,} samples")
    notes = ["Only the first of its images is used."] if rest.startswith(STARTS) else []
    if (largest := samples.max(initial=0)) > white:
        notes.append(f"It has values up to {largest}, above its white level.")
    if white > 255:
        if white < 65535:
            notes.append(f"Its white level is {white}, and its values are raw, not rescaled.")
        return samples.astype(np.uint16).reshape(shape), notes
    if white < 255:
        notes.append(f"Levels 0 to {white} became 0 to 255.")
    levels = np.rint(np.arange(white + 1) / white * 255).astype(np.uint8)
    return levels[np.minimum(samples, white)].reshape(shape), notes
