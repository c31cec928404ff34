"""A case: a filter, a variant, an engine, an input and values."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from kernelscope.engines.core.backend import IS_STACK
from kernelscope.engines.core.border import Border
from kernelscope.engines.core.errors import unknown_name
from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.image import Array, Image
from kernelscope.engines.core.knobs import ALL_KNOBS
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.settings import Setting, Value
from kernelscope.engines.core.variant import Variant
from kernelscope.machine import check_fits
from kernelscope.shared_array import SharedArray

Values = tuple[tuple[str, Value], ...]
"""(keyword, value) pairs."""

REFERENCE_BYTES = 24
"""For each sample, where a reference is worked out whole: a few arrays in float64."""


def _bytes_needed(definition: Filter, accepted: Sequence[Image]) -> float:
    """Two copies of the inputs, plus the output, a repeat, the reference and the check."""
    arrays = [image.pixels for image in accepted]
    shape, dtype = definition.layout(*arrays)
    checking = 0 if definition.by_tiles else REFERENCE_BYTES * max(math.prod(shape), arrays[0].size)
    input_bytes = sum(each.nbytes for each in arrays)
    outputs = 4 if definition.cross_checks else 3
    return 2 * input_bytes + outputs * math.prod(shape) * dtype.itemsize + checking


@dataclass(frozen=True)
class Inputs:
    """Images that a filter has accepted. Two are equal only if they were made as one."""

    shared: tuple[SharedArray, ...] = field(compare=False)
    notes: tuple[str, ...] = field(compare=False)
    spatial_shape: tuple[int, ...] = field(compare=False)
    """The axes that a crop may cut: rows and columns, after the pages of a stack."""
    automatic: Values = field(compare=False)
    """What the filter chooses for these images, where a parameter is left at "auto"."""
    clean: SharedArray | None = field(default=None, compare=False)
    """The first image without its noise, where that is known."""
    token: str = field(default_factory=secrets.token_hex)

    @classmethod
    def of(cls, definition: Filter, accepted: Sequence[Image]) -> Self:
        """Copy the images to shared memory. Slow for large ones."""
        if definition.built_in:
            check_fits(
                f"{definition.name} on {accepted[0].name}", _bytes_needed(definition, accepted)
            )
        defaults = {each.keyword: each.default for each in definition.parameters}
        automatic = definition.settled([image.pixels for image in accepted], defaults)
        notes = dict.fromkeys(note for image in accepted for note in image.notes)
        return cls(
            tuple(SharedArray.copy_of(image.pixels) for image in accepted),
            tuple(notes),
            accepted[0].spatial_shape,
            tuple(automatic.items()),
            SharedArray.copy_of(clean.pixels) if (clean := accepted[0].clean) else None,
        )

    @property
    def is_stack(self) -> bool:
        return len(self.spatial_shape) == 3

    @property
    def arrays(self) -> list[Array]:
        return [each.array for each in self.shared]


@dataclass(frozen=True)
class Case:
    """A variant, its inputs and its values. It is frozen, and is the key for all work on it."""

    variant: Variant
    inputs: Inputs
    parameters: Values
    knobs: Values
    full: bool = False
    """Run on the whole input, however long that takes."""
    trial: int = 0
    """Above 0 in a sweep, whose points are measured afresh, and emulated only briefly."""
    border: int = 0
    """The outer pixels that the caller asks not to have judged. The filter may ask for more."""

    @classmethod
    def of(
        cls,
        variant: Variant,
        inputs: Inputs,
        given: Mapping[str, object],
        full: bool = False,
        border: int = 0,
    ) -> Self:
        parameters, knobs = resolve_values(variant, given)
        chosen = {name: auto for name, auto in inputs.automatic if parameters[name] is None}
        values = tuple((parameters | chosen).items()), tuple(knobs.items())
        return cls(variant, inputs, *values, full, border=border)

    @property
    def filter(self) -> Filter:
        return registry.filter_for(self.variant).bound_to(dict(self.parameters), self.ignored)

    @property
    def ignored(self) -> Border:
        """The border that is not judged: the wider of the caller's and the filter's."""
        definition = registry.filter_for(self.variant)
        has_pages = self.inputs.is_stack or bool(definition.maps)
        width = max(self.border, definition.border)
        return Border(width, has_pages, tuple(self.spatial_shape[-2:]) if width else ())

    @property
    def can_be_cropped(self) -> bool:
        """False for a user's filter with inputs of unlike sizes, which it cannot cut to match."""
        return self.filter.built_in or len({each.shape[:2] for each in self.inputs.arrays}) == 1

    @property
    def has_pages(self) -> bool:
        """Whether the output's first axis counts slices or maps."""
        return self.inputs.is_stack or bool(self.filter.maps)

    @property
    def values(self) -> dict[str, Value]:
        return dict(self.parameters + self.knobs)

    @property
    def backend_values(self) -> dict[str, Value]:
        return self.values | {IS_STACK: self.inputs.is_stack}

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        return self.inputs.spatial_shape


def _parse(settings: Sequence[Setting], given: Mapping[str, object]) -> dict[str, Value]:
    return {
        each.keyword: each.parse(given[each.keyword]) if each.keyword in given else each.default
        for each in settings
    }


def resolve_values(
    variant: Variant, given: Mapping[str, object]
) -> tuple[dict[str, Value], dict[str, Value]]:
    """The parameters and the knobs, checked and with their defaults filled in.

    Another variant's knob or option is left out, so one set of values serves all.
    """
    given = {name.replace("-", "_"): value for name, value in given.items()}
    definition = registry.find_filter(variant.filter)
    parameters, knobs = _parse(definition.parameters, given), _parse(variant.knobs, given)
    for name in given.keys() - parameters.keys() - knobs.keys():
        ours = [each for each in (*ALL_KNOBS, *definition.options) if each.keyword == name]
        # Two of the user's variants may allow different values, so each checks only its own.
        users = (each.keyword for each in registry.users_knobs(variant.filter))
        if not _parse(ours, given) and name not in users:
            raise unknown_name(f"{variant.filter} setting", name, parameters | knobs)
    return parameters, knobs
