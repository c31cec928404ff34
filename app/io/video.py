"""Reads a video frame, and the two before it as its reference frames."""

from pathlib import Path
from typing import NamedTuple

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.image import Image
from kernelscope.io.text import printable

EXTENSIONS = ("mp4", "avi", "y4m")
REFERENCES = 2
EARLY = "Frame 0 stands in for the frames before it."


class Clip(NamedTuple):
    """A video, the frame of it that is open, and how many frames it has."""

    path: Path
    frame: int
    frames: int


def _container_of(path: Path) -> str | None:
    """FFmpeg's name for the file's format, if it is a video."""
    try:
        with path.open("rb") as file:
            start = file.read(12)
    except OSError:
        return None  # The image reader says why.
    if start[4:8] == b"ftyp" and start[8:12] not in (b"heic", b"avif", b"mif1"):
        return "mp4"
    if start[8:12] == b"AVI ":
        return "avi"
    return "yuv4mpegpipe" if start.startswith(b"YUV4MPEG2") else None


def is_video(path: Path) -> bool:
    return _container_of(path) is not None


def read_frames(path: Path, frame: int | None, max_pixels: int) -> tuple[list[Image], Clip]:
    """Read frames n, n − 1 and n − 2, counted from 0. Frame 0 replaces any before the start."""
    name = printable(path.name)
    try:
        import av

        from kernelscope.io.video_index import decode_frames, image_of, index_of
    except ImportError as error:
        raise InputError(f"{name} is a video, which needs the package 'av': {error}") from None
    try:
        index = index_of(path, _container_of(path), max_pixels)
        last = index.count - 1
        frame = min(REFERENCES, last) if frame is None else frame
        if frame > last and index.is_cut:
            raise InputError(f"{name} is cut short after frame {last}, and has no frame {frame}")
        if frame > last:
            raise InputError(f"{name} has frames 0 to {last}, and no frame {frame}")
        numbers = range(max(0, frame - REFERENCES), frame + 1)
        notes = (*index.notes, EARLY) if frame < REFERENCES else index.notes
        images = [
            image_of(decoded, f"{name}, frame {number}", notes, max_pixels)
            for number, decoded in zip(numbers, decode_frames(index, numbers), strict=True)
        ]
    except (av.FFmpegError, OSError) as error:
        cause = str(error.strerror).lower()
        raise InputError(f"{name} is a video that is cut short or damaged: {cause}") from None
    references = (images[::-1] + images[:1] * REFERENCES)[: REFERENCES + 1]
    return references, Clip(path, frame, index.count)
