"""Frames from a video: the one asked for, and the two before it as its references."""

from pathlib import Path
from typing import NamedTuple

from kernelscope.engines.errors import InputError
from kernelscope.engines.image import Image
from kernelscope.files.reading import check_size, quieten_opencv

EXTENSIONS = ("mp4", "avi", "y4m")
REFERENCES = 2
EARLY = "Frame 0 stands in for the frames before it."


class Clip(NamedTuple):
    path: Path
    frame: int
    frames: int


def is_video(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(12)
    except OSError:
        return False  # The image reader says why.
    is_mp4 = start[4:8] == b"ftyp" and start[8:12] not in (b"heic", b"avif", b"mif1")
    return is_mp4 or start[8:12] == b"AVI " or start.startswith(b"YUV4MPEG2")


def read_frames(path: Path, frame: int | None, max_pixels: int) -> tuple[list[Image], Clip]:
    """Frames n, n − 1 and n − 2, counted from 0. Frame 0 stands in for any before it."""
    quieten_opencv()
    import cv2

    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        count = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
        if count < 1:
            raise InputError(f"{path.name} is a video that is damaged or cannot be decoded")
        pixels = video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT)
        check_size(path.name, int(pixels), max_pixels)
        frame = min(REFERENCES, count - 1) if frame is None else frame
        if frame >= count:
            raise InputError(f"{path.name} has frames 0 to {count - 1}, and no frame {frame}")
        first, images = max(0, frame - REFERENCES), []
        notes = ("Video is decoded to 8-bit RGB.", *[EARLY] * (frame < REFERENCES))
        video.set(cv2.CAP_PROP_POS_FRAMES, first)
        for number in range(first, frame + 1):
            found, bgr = video.read()
            if not found:
                raise InputError(f"{path.name} is cut short or damaged at frame {number}")
            name = f"{path.name}, frame {number}"
            images.append(Image.from_array(bgr[..., ::-1], name=name, notes=notes))
    finally:
        video.release()
    return (images[::-1] + images[:1] * REFERENCES)[: REFERENCES + 1], Clip(path, frame, count)
