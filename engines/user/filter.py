"""Builds a whole filter from a user's plain function that returns the right output."""

import inspect
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.core.border import NO_BORDER, Border
from kernelscope.engines.core.errors import BrokenReference, InputError, KernelError
from kernelscope.engines.core.filter import REFERENCE, Filter, Layout, Region, Verdict, Work
from kernelscope.engines.core.image import Array, Image
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.returned import Delivery, described, return_place
from kernelscope.engines.core.settings import Setting
from kernelscope.engines.core.tolerance import (
    RELATIVE_TOLERANCE,
    Tolerance,
    compare_pictures,
    magnitudes,
    usual_largest,
    usual_share,
)
from kernelscope.engines.core.variant import Implementation, Variant
from kernelscope.engines.filters.grey.definition import as_grey
from kernelscope.engines.user.settings import settings_of

_PROBES = (40, 56), (47, 61)
_QUICK_SECONDS = 1.0
"""A reference quicker than this is run to find its output's shape, since a guess can be wrong."""
OUTLIER_ROUNDING = 2e-6
"""The share of an outlier in the output, such as a DC term, that rounding spreads to the rest."""
ROUNDINGS = 8
MOST_SPREAD = 1e-3
"""Its limit, as a share of the other values: dividing by nearly zero spreads nothing."""


class Outline(NamedTuple):
    """A description of a user's filter without its code, which can be sent to the window."""

    name: str
    summary: str
    parameters: tuple[Setting, ...]
    inputs: tuple[str, ...]
    grey: bool
    tolerance: float | None
    border: int = 0
    keeps_type: bool = False


def _keywords(function: Callable[..., Any], parameters: Iterable[str]) -> tuple[str, ...]:
    """The parameters that a reference takes."""
    arguments = inspect.signature(function).parameters
    gathers = any(each.kind is each.VAR_KEYWORD for each in arguments.values())
    return tuple(name for name in parameters if gathers or name in arguments)


class _Reference:
    """A user's reference function, with checks of what it returns."""

    def __init__(self, name: str, function: Callable[..., Any] | None) -> None:
        self._name, self._function = name, function
        self._layouts: dict[object, Layout] = {}

    def __call__(self, inputs: Sequence[Array], parameters: Mapping[str, Any]) -> Array:
        if self._function is None:
            raise KernelError(f"{self._name}'s code runs only in a compute process")
        named = {name: parameters[name] for name in _keywords(self._function, parameters)}
        try:
            returned = self._function(*(each.copy() for each in inputs), **named)
        except Exception as error:
            raise BrokenReference(f"the reference of {self._name} failed") from error
        result = np.zeros(0)
        with suppress(ValueError):  # A tuple of unlike arrays is no array.
            result = np.atleast_1d(returned)
        if result.dtype.kind not in "buif" or not result.size:
            raise self._fault(f"must return one array of real numbers, not {described(returned)}")
        return result.astype(np.uint8) if result.dtype == bool else result

    def _fault(self, text: str) -> BrokenReference:
        place = return_place(self._function)
        return BrokenReference(f"{place}the reference of {self._name} {text}")

    def _guessed(self, inputs: Sequence[Array], parameters: Mapping[str, Any]) -> Layout | None:
        """Guess a slow reference's layout from two small crops, or return None.

        It works where each side of the output is fixed, or equals a side of the input.
        """
        whole = inputs[0].shape[:2]
        if any(each.shape[:2] != whole for each in inputs) or min(whole) <= max(_PROBES[1]):
            return None
        with suppress(Exception):  # It may need more than so small an input.
            probes = (self([a[:r, :c] for a in inputs], parameters) for r, c in _PROBES)
            first, start, second = next(probes), time.process_time(), next(probes)
            pace = (time.process_time() - start) / math.prod(_PROBES[1])
            if pace * math.prod(whole) < _QUICK_SECONDS:
                return None
            following = dict(zip(zip(*_PROBES, strict=True), whole, strict=True))
            sides = zip(first.shape, second.shape, strict=True)
            return Layout(tuple(a if a == b else following[a, b] for a, b in sides), first.dtype)
        return None

    def layout(self, *inputs: Array, **parameters: Any) -> Layout:
        key = *((each.shape, each.dtype) for each in inputs), *parameters.items()
        if key not in self._layouts:
            guess = self._guessed(inputs, parameters)
            result = guess or self(inputs, parameters)
            self._layouts[key] = Layout(result.shape, result.dtype)
        return self._layouts[key]

    def rounding(
        self,
        inputs: Sequence[Array],
        parameters: Mapping[str, Any],
        expected: Array,
        border: Border,
    ) -> float:
        """Measure how far the output moves when float inputs change by a few rounding errors.

        No float32 kernel can be more accurate than that, which matters where terms cancel.
        """
        if all(each.dtype.kind != "f" for each in inputs):
            return 0.0
        generator, ends = np.random.default_rng(0), np.array([-np.inf, np.inf], np.float32)
        nudged = [
            np.nextafter(each, generator.choice(ends, each.shape).astype(each.dtype))
            if each.dtype.kind == "f"
            else each
            for each in inputs
        ]
        with suppress(KernelError, ValueError), np.errstate(all="ignore"):
            # A quantile, since a threshold in the filter makes a few values jump.
            moved = magnitudes(self(nudged, parameters) - expected)[border.inside(expected.shape)]
            return ROUNDINGS * float(np.quantile(moved, 0.9))
        return 0.0

    def regions(self, *inputs: Array, **parameters: Any) -> Callable[[Region], Array]:
        result, layout = self(inputs, parameters), self.layout(*inputs, **parameters)
        if (result.shape, result.dtype) != layout:
            raise self._fault(
                f"gave {result.dtype} of shape {result.shape}, and {layout.dtype} of shape "
                f"{layout.shape} for another input of this size: neither may depend on the values"
            )
        return result.__getitem__


def _usual_tolerance(expected: Array, inputs: Sequence[Array]) -> Tolerance:
    """A float output's tolerance: a share of its largest magnitude, capped at the outlier limit.

    An outlier has that share of its own magnitude, and its rounding may spread to the other values.
    """
    sizes = magnitudes(expected).astype(np.float64)
    usual, of_inputs = usual_largest(expected), max(map(usual_largest, inputs))
    spread = OUTLIER_ROUNDING * float(sizes.max()) * min(map(usual_share, inputs))
    # In a sparse output the usual values are only the residue of rounding the input's.
    rounding = min(spread, max(MOST_SPREAD * usual, OUTLIER_ROUNDING * of_inputs))
    scales: Array = np.maximum(sizes, usual)
    return np.maximum(RELATIVE_TOLERANCE * scales, rounding)


def filter_of(outline: Outline, function: Callable[..., Any] | None = None) -> Filter:
    """Build the filter. Without `function`, it can only accept inputs and show results."""
    reference = _Reference(outline.name, function)

    def arrange(images: Sequence[Image]) -> Sequence[Image]:
        pages = [each.first_page() for each in images]
        return [as_grey(each) for each in pages] if outline.grey else pages

    def compare(
        output: Array,
        expected: Array,
        inputs: Sequence[Array],
        parameters: Mapping[str, Any] | None = None,
        border: Border = NO_BORDER,
    ) -> Verdict:
        unit = "pixels" if output.ndim > 1 else "values"
        within = partial(compare_pictures, output, expected, unit=unit)
        if outline.tolerance is not None or expected.dtype.kind != "f":
            return within(outline.tolerance or 0)
        if (verdict := within(tolerance := _usual_tolerance(expected, inputs))).right:
            return verdict
        rounding = reference.rounding(inputs, parameters or {}, expected, border)
        return within(np.maximum(tolerance, rounding))

    def work(*inputs: Array, **parameters: Any) -> Work:
        shape, dtype = reference.layout(*inputs, **parameters)
        moved = sum(each.nbytes for each in inputs) + int(np.prod(shape)) * dtype.itemsize
        return Work(inputs[0].size, moved)

    return Filter(
        name=outline.name,
        title=outline.name,
        summary=outline.summary,
        sample="camera" if outline.grey else "coffee",
        parameters=outline.parameters,
        input_counts=(len(outline.inputs),),
        input_names=outline.inputs,
        keeps_type=outline.keeps_type,
        border=outline.border,
        arrange=arrange,
        layout=reference.layout,
        reference=reference.regions,
        by_tiles=False,
        compare=compare,
        work=work,
        built_in=False,
        tolerance_follows_output=outline.tolerance is None,
    )


def define_filter(
    name: str,
    function: Callable[..., Any],
    parameters: Mapping[str, Iterable[Any]],
    tolerance: float | None,
    grey: bool,
    border: int = 0,
    keep_type: bool = False,
) -> None:
    """Register a user's filter, with the function as both its reference and its first variant."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)):
        raise InputError(
            "a filter's name is letters, digits and hyphens, as in @ks.filter('box-blur')"
        )
    if (namesake := registry.filters.get(name)) and namesake.built_in and not namesake.yields_name:
        raise InputError(f"there is already a filter '{name}': choose another name")
    if tolerance is not None and not (isinstance(tolerance, Real) and float(tolerance) >= 0):
        raise InputError(f"tolerance must be a number, 0 or more, not {tolerance!r}")
    if isinstance(border, bool) or not isinstance(border, Integral) or border < 0:
        raise InputError(f"border must be a whole number of pixels, 0 or more, not {border!r}")
    settings = tuple(settings_of(function, parameters, may_ignore=True))
    arguments = inspect.signature(function).parameters
    inputs = [
        n
        for n, each in arguments.items()
        if n not in parameters and each.default is each.empty and each.kind is not each.VAR_KEYWORD
    ]
    if not inputs:
        raise InputError(f"{function.__name__} must take the input image first")
    summary = (inspect.getdoc(function) or "Your own filter.").partition("\n")[0]
    outline = Outline(
        name, summary, settings, tuple(inputs), grey, tolerance, int(border), bool(keep_type)
    )
    idea = "The plain function that says what is right."
    registry.add_filter(filter_of(outline, function), outline)
    registry.add_variant(
        Variant(name, "serial", REFERENCE, idea, (), False, False),
        Implementation(function, _keywords(function, parameters), delivery=Delivery.RETURNS),
    )
