"""Opens the files that a user names, as images or as frames of one video."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.image import Image
from kernelscope.io.read import read_image
from kernelscope.io.text import printable
from kernelscope.io.video import Clip, is_video, read_frames


class Opened(NamedTuple):
    """The images read from files, and the video that they come from, if any."""

    images: Sequence[Image]
    clip: Clip | None = None

    def images_for(self, definition: Filter) -> Sequence[Image]:
        """The images to give a filter, without a video's reference frames if it takes none."""
        spare = self.clip and len(self.images) not in definition.input_counts
        return self.images[:1] if spare else self.images


def open_files(paths: Sequence[Path], max_pixels: int, frame: int | None = None) -> Opened:
    if len(paths) == 1 and is_video(paths[0]):
        return Opened(*read_frames(paths[0], frame, max_pixels))
    for path in filter(is_video, paths):
        raise InputError(f"{printable(path.name)} is a video: give it on its own")
    if frame is not None:
        raise InputError("--frame needs one video as the input")
    return Opened([read_image(path, max_pixels) for path in paths])


def with_clean(images: Sequence[Image], path: Path, max_pixels: int) -> list[Image]:
    """Attach the image at `path` to the first of `images`, as its clean version."""
    first, clean = images[0], read_image(path, max_pixels)
    if (clean.pixels.shape, clean.pixels.dtype) != (first.pixels.shape, first.pixels.dtype):
        raise InputError(f"the clean image {clean.title} must be like the input, {first.title}")
    if count := clean.count_non_finite():
        raise InputError(f"the clean image {clean.name} has {count:,} NaN or infinite values")
    return [replace(first, clean=clean), *images[1:]]
