"""The open images, prepared for one filter and for display."""

import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernelscope.case import Inputs
from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.image import Array, Image, full_scale
from kernelscope.engines.core.settings import Real, Setting
from kernelscope.io.opening import Opened
from kernelscope.viewmodel.colormaps import TABLES, Display
from kernelscope.viewmodel.levels import Histogram, Levels, histogram_of, levels_for, to_bytes
from kernelscope.viewmodel.pyramid import Picture


@dataclass(frozen=True, eq=False)
class LoadedInput:
    """The open images, with the filter's input arrays and the picture to display."""

    opened: Opened
    used: Sequence[Image]
    """The opened images that the filter uses."""
    is_sample: bool
    filter: Filter
    """The filter that it was prepared for. An edit to a user's filter makes another object."""
    checksum: Hashable
    """Equal for equal images."""
    inputs: Inputs | None
    refusal: str
    """Why the filter rejects these images, when `inputs` is None."""
    pages: Array
    """The pages to display: one, unless the filter takes the whole stack."""
    page_names: tuple[str, ...]
    picture: Picture
    """The picture of the middle page."""
    levels: Levels
    """The automatic ones."""
    histogram: Histogram
    notes: tuple[str, ...]

    @classmethod
    def prepare(cls, opened: Opened, definition: Filter, is_sample: bool) -> "LoadedInput":
        """Convert the images for a filter. Slow for large ones: keep it off the UI thread."""
        images = definition.typed(opened.images_for(definition))
        shown = images[0].first_page()
        used = images if len(images) in definition.input_counts else images[:1]
        try:
            inputs, refusal = Inputs.of(definition, definition.accept(used)), ""
        except InputError as error:
            inputs, refusal = None, str(error)
        notes = list(inputs.notes if inputs else shown.notes)
        if len(used) < len(images):
            notes.append(f"Only the first of {len(images)} files is used.")
        if count := shown.count_non_finite():
            notes.append(f"{count:,} NaN or infinite sample{'s' if count > 1 else ''}.")
        pages = shown.pixels[np.newaxis]
        if inputs and inputs.spatial_shape != shown.spatial_shape:  # A stack, or padded.
            pages = inputs.arrays[0] if inputs.is_stack else inputs.arrays[0][np.newaxis]
        levels = levels_for(pages)
        histogram = histogram_of(pages, levels)
        names = definition.maps or tuple(f"slice {page}" for page in range(len(pages)))
        pages = np.broadcast_to(pages, (len(names), *pages.shape[1:]))
        share = _share_of_white(pages, levels)
        for each in definition.parameters if share != 1 else ():
            if isinstance(each, Real) and each.of_white and isinstance(each.default, float):
                notes.append(
                    f"Its values span {share:.2g} of white, so try a {each.name} near "
                    f"{share * each.default:.2g}."
                )
        return cls(
            opened=opened,
            used=used,
            is_sample=is_sample,
            filter=definition,
            checksum=tuple(map(_checksum, used)),
            inputs=inputs,
            refusal=refusal,
            pages=pages,
            page_names=names,
            picture=_picture(pages[len(pages) // 2], levels, Display()),
            levels=levels,
            histogram=histogram,
            notes=tuple(notes),
        )

    @property
    def image(self) -> Image:
        return self.used[0]

    def fitted(self, setting: Setting) -> Setting:
        """The setting, with a slider that suits the range of these values."""
        if not isinstance(setting, Real):
            return setting
        if setting.in_levels:
            return setting.spanning(*self.levels)
        if not setting.of_white or (share := _share_of_white(self.pages, self.levels)) == 1:
            return setting
        scaled = {float(f"{share * each:.2g}") for each in setting.stops if isinstance(each, float)}
        allowed = {each for each in scaled if setting.low <= each <= setting.high}
        default = {setting.default} if isinstance(setting.default, float) else set()
        return replace(setting, stops=tuple(sorted(allowed | default)))

    def continues(self, earlier: "LoadedInput") -> bool:
        """Whether it is the same input for another filter, or another frame of the same video."""
        clips = self.opened.clip, earlier.opened.clip
        is_same_clip = clips[0] and clips[1] and clips[0].path == clips[1].path
        return bool(
            is_same_clip or (self.opened is earlier.opened and self.levels == earlier.levels)
        )

    def picture_of(self, page: int, display: Display) -> Picture:
        return _picture(self.pages[page], self.levels, display)


def _checksum(image: Image) -> Hashable:
    pixels, clean = np.ascontiguousarray(image.pixels), image.clean and _checksum(image.clean)
    return pixels.shape, pixels.dtype.str, zlib.crc32(pixels.data), clean


def _share_of_white(pixels: Array, levels: Levels) -> float:
    """The values' range over the white of their type, such as 1/16 for 12 bits in 16. 1 if near."""
    share = (levels.white - levels.black) / full_scale(pixels.dtype)
    return 1 if 1 / 3 < share < 3 else share


def _picture(pixels: Array, automatic: Levels, display: Display) -> Picture:
    shown = to_bytes(pixels, display.levels or automatic, display.gamma)
    return Picture.of(shown, pixels, table=TABLES.get(display.colour_map))
