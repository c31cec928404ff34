"""Checks that a variant's output follows its input, which a cached answer does not."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from kernelscope.case import Case
from kernelscope.engines.core.binding import bind
from kernelscope.engines.core.errors import DamagedProcess
from kernelscope.engines.core.filter import Region, Verdict
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.tolerance import sample_errors, usual_largest
from kernelscope.measure import guards
from kernelscope.measure.poison import SECOND_POISON, poison
from kernelscope.measure.tiles import tiles_for
from kernelscope.worker import tasks
from kernelscope.worker.verify import expected_output, verify

GROSS_ERROR = 0.01
"""Of a float output's largest value. Less may be rounding that the other input happens to show."""
TIED_SHARE = 0.1
STALE = "the output does not follow a changed input"
UNTRIED = Verdict(True, "it could not be tried on a changed input")


def _changes(inputs: Sequence[Array]) -> Iterator[tuple[str, float]]:
    """Change the inputs in place, step by step, into others of the same kind.

    Gives what was done, and the share of the output that a kernel may then get wrong in good faith:
    halving makes ties between integers, and a mask is then no longer black and white.
    """
    for number, array in enumerate(inputs, 1):
        array[...] = np.flip(array, (0, 1)).copy()
        which = f"input {number}" if len(inputs) > 1 else "the input"
        yield f"{which} was rotated by 180°", 0
    has_mask = any(((each == each.min()) | (each == each.max())).all() for each in inputs)
    for array in inputs:
        if not array.any():
            array[...] = 1
        else:
            array[...] = array / 2 if array.dtype.kind == "f" else array // 2
    yield "the values were halved", math.inf if has_mask else TIED_SHARE


class _Runs:
    """Runs a case again and again on one set of arrays, and judges each output."""

    def __init__(self, case: Case, crop: Region | None) -> None:
        self._case = case
        self.inputs = list(map(guards.padded_copy, tasks.cropped(case.filter, case.inputs, crop)))
        self.out = guards.padded(*tasks.layout_of(case, self.inputs))
        self.expected = np.zeros_like(self.out)
        operations = case.filter.work(*self.inputs, **dict(case.parameters)).operations
        self._tiles = tiles_for(case.filter, self.out.shape[: len(case.spatial_shape)], operations)

    def judge(self, output: Array) -> Verdict:
        given = self._case, self.inputs, output, self.expected, self._tiles
        return verify(*given, byte=SECOND_POISON)

    def run(self) -> Verdict | None:
        """None where the reference or the variant has no answer for these inputs."""
        blanked = self._case.ignored.blanked
        try:
            self.expected = blanked(expected_output(self._case, self.inputs, self._tiles))
            poison(self.out, SECOND_POISON)
            values = self._case.backend_values
            bind(self._case.variant, self.inputs, self.out, values).run(inspected=True)
        except DamagedProcess:
            raise
        except Exception:  # These inputs are ours, and the user's own has had its verdict.
            return None
        self.out[...] = blanked(self.out)
        return self.judge(self.out) if self.judge(self.expected).right else None

    def grossly_wrong_share(self) -> float:
        least = 0 if self.out.dtype.kind in "ui" else GROSS_ERROR * usual_largest(self.expected)
        errors = [sample_errors(self.out[each], self.expected[each]) for each in self._tiles]
        return sum(int((each > least).sum()) for each in errors) / sum(each.size for each in errors)


def _after_changes(runs: _Runs) -> Verdict:
    was_tested = False
    for change, excused in _changes(runs.inputs):
        earlier = runs.out.copy()
        if (verdict := runs.run()) is None:
            continue
        if verdict.right:
            was_tested |= not runs.judge(earlier).right
        elif np.array_equal(runs.out, earlier, equal_nan=True):
            return Verdict(False, f"{STALE}: it gave its earlier answer again")
        elif runs.grossly_wrong_share() > excused:
            return Verdict(False, f"{STALE}: after {change} in place, {verdict.message}")
    return Verdict(True) if was_tested else UNTRIED


@np.errstate(all="ignore")
def follows_input(case: Case, crop: Region | None, part: Region | None) -> Verdict:
    """Try changed inputs, first on the cheaper `part`. A kernel may be wrong at that size alone."""
    if part:
        runs = None
        with suppress(Exception):  # A user's reference may not be defined for the part.
            runs = _Runs(case, part)
        if runs and (verdict := runs.run()) and verdict.right:
            return _after_changes(runs)
    runs = _Runs(case, crop)
    if (verdict := runs.run()) is None:
        return UNTRIED
    if not verdict.right:
        return Verdict(False, f"the output differs between repeats: {verdict.message}")
    return _after_changes(runs)
