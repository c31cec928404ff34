"""The tasks that work out the right answer for a case, and check its output against it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kernelscope.case import Case, resolve_values
from kernelscope.engines.core import cancellation
from kernelscope.engines.core.binding import bind
from kernelscope.engines.core.errors import KernelError
from kernelscope.engines.core.filter import Region, Verdict
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.tolerance import largest_channel
from kernelscope.measure import checking
from kernelscope.measure.poison import FIRST_POISON, poison
from kernelscope.measure.tiles import TILE_SIDES, tiles_at, tiles_for
from kernelscope.shared_array import SharedArray
from kernelscope.worker import tasks

REFERENCE_SECONDS = 0.25
DISPUTED_SIDE = TILE_SIDES[-1]

Checked = tuple[Verdict, dict[str, int | float]]
"""A verdict, and the filter's summary figures."""


def expected_output(case: Case, inputs: Sequence[Array], tiles: Sequence[Region] = ()) -> Array:
    """The plain reference's output for these inputs: within `tiles`, or else all of it."""
    shape, dtype = tasks.layout_of(case, inputs)
    reference = case.filter.reference(*inputs, **dict(case.parameters))
    expected = np.zeros(shape, dtype)
    # With no count of operations, every tile is worked out.
    for tile in tiles or tiles_for(case.filter, shape[: len(case.spatial_shape)], 0):
        expected[tile] = reference(tile)
    return expected


def verify(
    case: Case,
    inputs: Sequence[Array],
    output: Array,
    expected: Array | None = None,
    tiles: Sequence[Region] | None = None,
    crop: Region | None = None,
    byte: int = FIRST_POISON,
) -> Verdict:
    """Compare an output with the reference, and say where it is wrong.

    `expected` is computed unless it is given. `tiles` are where it holds, if not everywhere.
    `crop` is where `inputs` lie on the case's own, and `byte` is the run's poison.
    """
    if expected is None:
        expected = expected_output(case, inputs, tiles or ())
    axes = checking.axes_of(case.filter, inputs, output, crop, case.inputs.is_stack)
    return checking.judge(case.filter, inputs, output, expected, axes, tiles, byte, case.ignored)


def _reference_of(case: Case, crop: Region | None) -> Callable[[Region], Array]:
    definition, kept = case.filter, tasks.kept_references
    if (key := (definition.name, case.inputs.token, case.parameters, repr(crop))) not in kept:
        kept.clear()
        inputs = tasks.cropped(definition, case.inputs, crop)
        kept[key] = definition.reference(*inputs, **dict(case.parameters))
    return kept[key]


@np.errstate(over="ignore", invalid="ignore")  # The verdict speaks of an overflow.
def fill_reference(
    case: Case, crop: Region | None, tiles: Sequence[Region], expected: SharedArray
) -> tuple[int, float]:
    """Work out the first of `tiles`, for a fraction of a second. Gives their count and the time."""
    start, done = time.perf_counter(), 0
    reference = _reference_of(case, crop)
    for tile in tiles:
        cancellation.checkpoint()
        expected.array[tile] = reference(tile)
        done += 1
        if time.perf_counter() - start > REFERENCE_SECONDS:
            break
    return done, time.perf_counter() - start


def cross_check(
    case: Case,
    crop: Region | None,
    name: str,
    tiles: Sequence[Region],
    known: SharedArray,
    whole: SharedArray,
) -> bool:
    """Fill `whole` by the variant `name`, and say whether it agrees with the reference's tiles."""
    helper = registry.find_variant(case.variant.filter, "multicore", name)
    inputs = [np.ascontiguousarray(each) for each in tasks.cropped(case.filter, case.inputs, crop)]
    poison(whole.array, FIRST_POISON)
    _, knobs = resolve_values(helper, {})
    try:
        bind(helper, inputs, whole.array, dict(case.parameters) | knobs).run()
    except (KernelError, MemoryError):
        return False
    # Other cases share this answer, and may judge its border.
    if not verify(replace(case, border=0), inputs, whole.array, known.array, tiles).right:
        return False
    for tile in tiles:
        whole.array[tile] = known.array[tile]
    return True


@np.errstate(over="ignore", invalid="ignore")
def _settle_disputes(case: Case, crop: Region | None, output: Array, expected: Array) -> None:
    """Two right implementations can differ by twice the tolerance, so the plain reference is put
    in wherever the output disagrees with the cross-check, until it confirms an error."""
    inputs, shape = tasks.cropped(case.filter, case.inputs, crop), output.shape[:2]
    blanked = case.ignored.blanked
    output = blanked(output)
    if (damage := case.filter.compare(output, blanked(expected), inputs).damage) is None:
        return
    is_judged = blanked(np.ones(output.shape, bool))
    disputed = largest_channel(damage.wrong)
    place: Sequence[int] = damage.worst[:2]
    while disputed[tuple(place)]:
        cancellation.checkpoint()
        (tile,) = tiles_at([[int(at) // DISPUTED_SIDE for at in place]], DISPUTED_SIDE, shape)
        expected[tile] = _reference_of(case, crop)(tile)
        right = np.where(is_judged[tile], expected[tile], 0)
        if not case.filter.compare(output[tile], right, inputs).right:
            return
        disputed[tile] = False
        place = np.unravel_index(disputed.argmax(), shape)  # type: ignore[assignment]


def check(
    case: Case,
    crop: Region | None,
    out: SharedArray,
    expected: SharedArray,
    tiles: Sequence[Region] | None,
    is_cross_checked: bool,
) -> Checked:
    if is_cross_checked:
        _settle_disputes(case, crop, out.array, expected.array)
    inputs, values = tasks.cropped(case.filter, case.inputs, crop), case.filter.values
    verdict = verify(case, inputs, out.array, expected.array, tiles, crop)
    return verdict, values(case.ignored.blanked(out.array)) if values else {}


def check_repeat(
    case: Case,
    crop: Region | None,
    first: SharedArray,
    repeat: SharedArray,
    expected: SharedArray,
    is_cross_checked: bool,
) -> Verdict:
    if is_cross_checked:
        _settle_disputes(case, crop, repeat.array, expected.array)
    inputs = tasks.cropped(case.filter, case.inputs, crop)
    axes = checking.axes_of(case.filter, inputs, first.array, crop, case.inputs.is_stack)
    return checking.judge_repeat(
        case.filter, inputs, first.array, repeat.array, expected.array, axes, case.ignored
    )
