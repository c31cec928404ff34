"""Chooses which part of a TIFF's many-dimensional array is the image or the stack."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from tifffile import TIFF

from kernelscope.engines.core.image import Array

MISLABELLED = "c"
"""An axis letter that tifffile does not use, for slices that the file labels as channels."""
_UNNAMED = "IQ" + MISLABELLED
_PLURALS = {"C": "channels", "T": "time points", "E": "wavelengths", "R": "positions"}


@dataclass(frozen=True)
class Axes:
    """An array's axes, in tifffile's letters. Y and X are an image, and S is its samples."""

    letters: str
    shape: tuple[int, ...]
    page_size: int
    """The samples in one page of the file. The last axes lie within a page."""

    def length(self, letters: str) -> int:
        """The product of the lengths of these axes."""
        pairs = zip(self.letters, self.shape, strict=True)
        return math.prod(length for letter, length in pairs if letter in letters)

    @cached_property
    def split(self) -> int | None:
        """How many axes run over pages, or None where the shape does not fit the pages."""
        places = range(len(self.shape) + 1)
        return next((at for at in places if math.prod(self.shape[at:]) == self.page_size), None)

    @cached_property
    def stacked(self) -> str:
        """The axes of the stack: depth, or else time. Unnamed axes cannot be told from depth."""
        return "Z" + _UNNAMED if self.length("Z" + _UNNAMED) > 1 else "T"

    def _index(self, first: tuple[int, ...]) -> tuple[slice, ...]:
        kept, places = self.stacked + "YXS", (*first, *[0] * len(self.shape))
        pairs = zip(self.letters, places, strict=False)
        return tuple(slice(None) if letter in kept else slice(at, at + 1) for letter, at in pairs)

    def _place(self, page: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(page, self.shape[: self.split])))

    def pages_with(self, page: int) -> list[int]:
        """The pages that have the same channel, time point and so on as this one."""
        outer = self.shape[: self.split]
        numbers = np.arange(math.prod(outer)).reshape(outer)
        return [int(each) for each in numbers[self._index(self._place(page))[: self.split]].flat]

    @cached_property
    def spans_pages(self) -> bool:
        """Whether one image is spread over several pages, as tifffile writes the axes YXC."""
        return any(letter in "YXS" for letter in self.letters[: self.split])

    def arrange(self, stored: Array) -> Array:
        """Reshape the wanted part of a page to [slice, row, col, sample].

        Where an image spans pages, `stored` is all the wanted pages.
        """
        start, index = 0 if self.spans_pages else self.split, self._index(())
        pairs = zip(self.shape[start : self.split], index[start:], strict=False)
        outer = [len(range(length)[wanted]) for length, wanted in pairs]
        letters = self.letters[start:]
        part = stored.reshape(*outer, *self.shape[self.split :])[index[start:]]
        order = sorted(range(len(letters)), key=lambda axis: "YXS".find(letters[axis]))
        return part.transpose(order).reshape(-1, *map(self.length, "YXS"))

    def notes(self, page: int) -> list[str]:
        """Notes for the user on which axes were dropped, and which form the stack."""
        notes, stacked, places = [], [], (*self._place(page), *[0] * len(self.shape))
        for letter, length, at in zip(self.letters, self.shape, places, strict=False):
            if length > 1 and letter in self.stacked:
                stacked.append(str(length))
            elif length > 1 and letter not in "YXS":
                axis = TIFF.AXES_NAMES.get(letter, "?")
                kind = _PLURALS.get(letter, f"places on its {axis} axis")
                which = f"number {at + 1}" if at else "the first"
                notes.append(f"Only {which} of {length} {kind} is used.")
        if len(stacked) > 1:
            notes.append(f"Its {'×'.join(stacked)} pages lie on unnamed axes, and form one stack.")
        elif MISLABELLED in self.letters:
            notes.append(f"Its {stacked[0]} pages are labelled as channels, and form one stack.")
        elif stacked and self.stacked == "T":
            notes.append("Its pages are time points, not depths.")
        return notes
