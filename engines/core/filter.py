"""What a filter is: a definition, parameters, a reference, a comparison and a work model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernelscope.engines.core.border import NO_BORDER, Border
from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.image import Array, Image, full_scale
from kernelscope.engines.core.settings import Real, Setting, Value

Region: TypeAlias = tuple[slice, ...]
"""A box over an array's leading axes. Every slice has its start and stop."""
REFERENCE = "reference"
"""The name of the variant that runs the function by which a user defined a filter."""


class Layout(NamedTuple):
    """The shape and type of an output."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Work(NamedTuple):
    """The minimum bytes and operations that any variant needs."""

    operations: float
    bytes: float


class Damage(NamedTuple):
    """Where an output is wrong."""

    wrong: Array
    """True for each wrong value. It has the output's shape."""
    worst: tuple[int, ...]
    allowed: float | None
    """The tolerance at the worst value, or None where values are not compared as numbers."""


@dataclass(frozen=True)
class Verdict:
    """Whether an output is right, and how it differs."""

    right: bool
    message: str = ""
    damage: Damage | None = field(default=None, compare=False, repr=False)
    """Set by a filter's comparison, for the checker to describe."""


class Generated(NamedTuple):
    """A sample image that is computed, not stored."""

    name: str
    title: str
    make: Callable[[], Array]


def same_part(inputs: Sequence[Array], crop: Region) -> list[Array]:
    return [array[crop] for array in inputs]


def equal_shapes(first: tuple[int, int], count: int) -> list[tuple[int, int]]:
    return [first] * count


@dataclass(frozen=True, kw_only=True)
class Filter:
    """A filter's definition. Below, `inputs` are arrays and `parameters` are keyword arguments."""

    name: str
    title: str
    summary: str
    sample: str
    """The sample image that shows it well."""
    generated: tuple[Generated, ...] = ()
    parameters: tuple[Setting, ...] = ()
    options: tuple[Setting, ...] = ()
    """Settings that only some variants take, and that may affect their correctness."""
    input_counts: tuple[int, ...] = (1,)
    input_names: tuple[str, ...] = ("image",)
    """Those of the arrays that variants receive."""
    input_shapes: Callable[[tuple[int, int], int], Sequence[tuple[int, int]]] = equal_shapes
    """(the first input's rows and columns, a count): compatible shapes for that many inputs."""
    spreads_nan: bool = False
    """Whether one NaN or infinity would spoil its neighbours, so that such input is refused."""
    yields_name: bool = False
    """Whether a user's filter may take its name, as any could before this one was added."""
    keeps_type: bool = False
    """Whether its inputs keep their types, and are not converted to a sample type."""
    border: int = 0
    """The width of the output's border that is never judged."""

    arrange: Callable[[Sequence[Image]], Sequence[Image]] = lambda images: [images[0].first_page()]
    """Converts the user's images to those that variants receive."""
    choose_auto: Callable[..., Mapping[str, Value]] | None = None
    """(*inputs, **parameters): values for those left at "auto". It is never part of a timing."""
    layout: Callable[..., Layout] = lambda first, *_others: Layout(first.shape, first.dtype)
    """(*inputs): the output's shape and type."""
    cut: Callable[[Sequence[Array], Region], list[Array]] = same_part
    """Crops the inputs to a smaller problem, given a region of the first."""
    unchanged: Callable[..., bool] | None = None
    """(*inputs): whether the filter returns this input unchanged, so that a copy suffices."""

    reference: Callable[..., Callable[[Region], Array]]
    """(*inputs, **parameters): a function that gives one region of the right output."""
    by_tiles: bool = True
    """Whether a region of the output can be computed and checked on its own."""
    cross_checks: tuple[str, ...] = ()
    """CPU variants, the fastest first, that may stand in for a reference that is too slow for
    the whole image. One does so only after it has agreed with the reference on the tiles."""
    compare: Callable[[Array, Array, Sequence[Array]], Verdict]
    """(output, expected, inputs). With `cross_checks`, both may be only a part of the image."""
    tolerance_follows_output: bool = False
    """Whether the tolerance is relative to the expected output, and so zero where that cancels."""
    work: Callable[..., Work]
    """(*inputs, **parameters)"""
    built_in: bool = True
    """False for a user's filter, whose operation count is a placeholder, and whose `layout` also
    takes the parameters and runs the user's code."""
    values: Callable[[Array], dict[str, int | float]] | None = None
    """(output): summary figures, such as a count of components."""
    rescales: bool = False
    """The output is on another scale than the input, and is shown with levels of its own."""
    maps: tuple[str, ...] = ()
    """Names along the output's first axis, where it is a set of heat maps."""
    cell: int | None = None
    """The input pixels across one output element, or None to scale the output to fit."""
    unfold: Callable[[Array], Array] | None = None
    """(output): the output rearranged for display, such as a half spectrum made whole."""
    colours: Callable[[Array, tuple[int, int]], Array] | None = None
    """(output, its origin on the input): 8-bit grey or RGB, for an output that is not an image."""
    mismatches: Callable[[Array, Array], Array] | None = None
    """(output, expected): where they disagree, for outputs that may differ and both be right."""

    def layout_for(self, inputs: Sequence[Array], parameters: Mapping[str, Value]) -> Layout:
        return self.layout(*inputs) if self.built_in else self.layout(*inputs, **parameters)

    def bound_to(self, parameters: Mapping[str, Value], border: Border = NO_BORDER) -> "Filter":
        """Bind what a user's comparison needs if it reruns the reference."""
        if self.built_in:
            return self
        compare: Callable[..., Verdict] = self.compare
        return replace(self, compare=partial(compare, parameters=parameters, border=border))

    def typed(self, images: Sequence[Image]) -> Sequence[Image]:
        """The images in the types that this filter takes."""
        return [each.in_own_type() if self.keeps_type else each.in_sample_type() for each in images]

    def settled(self, inputs: Sequence[Array], parameters: Mapping[str, Value]) -> dict[str, Value]:
        """The parameters, with a value chosen for each "auto"."""
        chosen = self.choose_auto(*inputs, **parameters) if self.choose_auto else {}
        return {**parameters, **chosen}

    def rescaling_note(self, image: Image) -> str:
        """How the conversion of an image to a sample type changed a parameter's meaning."""
        if (old := image.converted_from) is None or old.kind not in "iu":
            return ""
        new = image.pixels.dtype
        shares = (each for each in self.parameters if isinstance(each, Real) and each.of_white)
        names = " and ".join(each.name for each in shares)
        return names and (
            f"{old.name} became {new.name} to fit the values, so a {names} of 1 stands for "
            f"{full_scale(new):,.0f}. Convert the input yourself to fix its meaning."
        )

    def accept(self, images: Sequence[Image]) -> Sequence[Image]:
        """The images as this filter's variants receive them, or InputError."""
        if len(images) not in self.input_counts:
            wanted = " or ".join(map(str, self.input_counts))
            noun = "image" if wanted == "1" else "images"
            raise InputError(f"{self.name} takes {wanted} {noun}, not {len(images)}")
        images = self.typed(images)
        if images[0].converted_from and (note := self.rescaling_note(images[0])):
            images = [replace(images[0], notes=(*images[0].notes, note)), *images[1:]]
        arranged = self.arrange(images)
        for image in arranged if self.spreads_nan else ():
            if count := image.count_non_finite():
                raise InputError(
                    f"{image.name} has {count:,} NaN or infinite sample{'s' if count > 1 else ''}, "
                    f"which {self.name} would spread through its output"
                )
        # Only an output on the input's scale can be rated against a clean image.
        clean = None if self.rescales or self.colours or self.maps else images[0].clean
        if clean and len(images) == 1:
            return [replace(arranged[0], clean=self.arrange([clean])[0]), *arranged[1:]]
        return [replace(each, clean=None) if each.clean else each for each in arranged]
