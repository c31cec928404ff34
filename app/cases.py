"""A case: a filter, a variant, an engine, an input and values."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from kernelscope.compute.shared import SharedArray
from kernelscope.engines import catalogue
from kernelscope.engines.errors import unknown_name
from kernelscope.engines.filter import Filter
from kernelscope.engines.image import Array, Image
from kernelscope.engines.knobs import ALL_KNOBS
from kernelscope.engines.settings import Setting, Value
from kernelscope.engines.variant import Variant

Values = tuple[tuple[str, Value], ...]
"""(keyword, value) pairs."""


@dataclass(frozen=True)
class Inputs:
    """Images that a filter has accepted. Two are equal only if they were made as one."""

    shared: tuple[SharedArray, ...] = field(compare=False)
    notes: tuple[str, ...] = field(compare=False)
    token: str = field(default_factory=secrets.token_hex)

    @classmethod
    def of(cls, accepted: Sequence[Image]) -> Self:
        notes = dict.fromkeys(note for image in accepted for note in image.notes)
        return cls(tuple(SharedArray.copy_of(image.pixels) for image in accepted), tuple(notes))

    @property
    def arrays(self) -> list[Array]:
        return [each.array for each in self.shared]


@dataclass(frozen=True)
class Case:
    variant: Variant
    inputs: Inputs
    parameters: Values
    knobs: Values
    full: bool = False
    """Run on the whole input, however long that takes."""

    @classmethod
    def of(
        cls, variant: Variant, inputs: Inputs, given: Mapping[str, object], full: bool = False
    ) -> Self:
        parameters, knobs = resolve_values(variant, given)
        return cls(variant, inputs, tuple(parameters.items()), tuple(knobs.items()), full)

    @property
    def filter(self) -> Filter:
        return catalogue.find_filter(self.variant.filter)

    @property
    def values(self) -> dict[str, Value]:
        return dict(self.parameters + self.knobs)

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        return self.inputs.arrays[0].shape[: self.filter.spatial_axes]


def _parse(settings: Sequence[Setting], given: Mapping[str, object]) -> dict[str, Value]:
    return {
        each.keyword: each.parse(given[each.keyword]) if each.keyword in given else each.default
        for each in settings
    }


def resolve_values(
    variant: Variant, given: Mapping[str, object]
) -> tuple[dict[str, Value], dict[str, Value]]:
    """The parameters and the knobs, checked and with their defaults filled in.

    Another engine's knob is checked and then left out, so one set of values serves every engine.
    """
    given = {name.replace("-", "_"): value for name, value in given.items()}
    parameters = _parse(catalogue.find_filter(variant.filter).parameters, given)
    knobs = _parse(variant.knobs, given)
    for name in given.keys() - parameters.keys() - knobs.keys():
        if name not in _parse([knob for knob in ALL_KNOBS if knob.keyword == name], given):
            raise unknown_name(f"{variant.filter} setting", name, parameters | knobs)
    return parameters, knobs
