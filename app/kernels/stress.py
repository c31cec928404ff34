"""Runs one variant over awkward inputs and knobs, the smallest first, until it fails."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kernelscope.cases import Case, Inputs
from kernelscope.compute import tasks
from kernelscope.compute.questions import Question, Reply
from kernelscope.compute.server import Answer
from kernelscope.compute.shared import SharedArray
from kernelscope.compute.steps import Rank
from kernelscope.engines import catalogue
from kernelscope.engines.errors import KernelError
from kernelscope.engines.image import Array, Image, full_scale
from kernelscope.engines.knobs import BLOCK, CHUNK, CORES, GRID, MAX_REGISTERS, THREADS
from kernelscope.engines.settings import Setting, Value
from kernelscope.engines.variant import Variant
from kernelscope.insight.describing import counted
from kernelscope.insight.inspection import trace_of_whole
from kernelscope.measure import checking
from kernelscope.results import Status, case_fields

SHAPES = (
    *((1, 1), (1, 2), (2, 1), (2, 2), (1, 7), (7, 1), (3, 5), (8, 8), (15, 17), (16, 16)),
    *((1, 257), (257, 1), (17, 33), (32, 32), (31, 65), (64, 64), (67, 129)),
    *((256, 256), (383, 517)),
)
"""(rows, cols), by rising size."""
LONG_SHAPE = 1021, 1531
"""For several threads: long enough for them to overlap."""
REPEATS, REPEAT_SECONDS = 25, 0.3
"""A race needs many tries to show."""
OVERLAPPING, LEAST_OVERLAPS, OVERLAP_SECONDS = 1.3, 3, 4.0
"""On a busy machine threads take turns, so it goes on until CPU time has shown them at once."""
SLOW_SECONDS = 0.3
"""After a run or a reference this long, larger inputs are left out."""
LARGEST_TRACED = 10_000
_AWKWARD: dict[str, Sequence[Value]] = {
    THREADS.name: [n for n in (1, 2, 3, THREADS.high) if n <= THREADS.high],
    CHUNK.name: (1, 3),
    BLOCK.name: ((32, 1), (7, 3), (8, 32), (1, 1), (32, 32)),
    GRID.name: (1, 3),
    MAX_REGISTERS.name: (),
}


class Trial(NamedTuple):
    images: list[Image]
    case: Case


class Outcome(NamedTuple):
    status: Status
    message: str
    trials: int
    failing: Trial | None = None


class _Tried(NamedTuple):
    problem: str
    seconds: float
    undefined: str = ""
    """Why the reference gave nothing to compare with."""
    took_turns: bool = False
    """Its threads were waited for, and not seen to run at once."""


def _image(like: Image, shape: tuple[int, int], number: int) -> Image:
    """Patches under noise, from black to white, of the type and channels that the user has."""
    generator = np.random.default_rng([*shape, number])
    full = (*[1 + sum(shape) % 3] * like.is_stack, *shape, *[3] * like.is_colour)
    coarse = generator.random([-(-side // 4) for side in full])
    patches = coarse[np.ix_(*(np.arange(side) // 4 for side in full))]
    values = np.clip(1.2 * patches - 0.1 + generator.normal(0, 0.08, full), 0, 1)
    dtype, name = like.pixels.dtype, f"Stress input {shape[1]}×{shape[0]}"
    return Image((values * full_scale(dtype)).astype(dtype), like.is_stack, name)


def _traced_problem(case: Case) -> str:
    if case.variant.engine == "cuda" and math.prod(case.spatial_shape) <= LARGEST_TRACED:
        with suppress(KernelError):  # A GPU may run what the emulator cannot.
            for problem in trace_of_whole(case).problems:
                return ("a race: " if problem.kind == "race" else "") + problem.text
    return ""


def _try(case: Case, repeats: int) -> _Tried:
    definition, inputs, parameters = case.filter, case.inputs.arrays, dict(case.parameters)
    start = time.perf_counter()
    try:
        layout = definition.layout_for(inputs, parameters)
        whole = [tuple(slice(0, side) for side in layout.shape[: len(case.spatial_shape)])]
        expected: Array = definition.reference(*inputs, **parameters)(whole[0])
    except Exception as error:  # A user's filter need not be defined for every size.
        return _Tried("", 0, f"{type(error).__name__}: {error}")
    out = SharedArray(*layout, guarded=True)
    reference_seconds, start = time.perf_counter() - start, time.perf_counter()
    is_long = case.spatial_shape[-2:] == LONG_SHAPE and repeats == REPEATS and CORES > 1
    overlaps = 0
    for repeat in itertools.count():
        before = time.perf_counter()
        run = tasks.produce(case, None, out, warm=False, byte=checking.POISONS[repeat % 2])
        seconds = time.perf_counter() - before
        verdict = checking.judge(definition, inputs, out.array, expected, whole)
        if problem := run.fault or ("" if verdict.right else verdict.message):
            earlier = f"it was right {counted(repeat, 'time')}, and then " if repeat else ""
            return _Tried(earlier + problem, 0)
        overlaps += bool(run.sample and (run.sample.cpu or 0) > OVERLAPPING * run.sample.wall)
        spent = time.perf_counter() - start
        is_done = repeat + 1 >= repeats or (repeat and spent > REPEAT_SECONDS)
        if is_done and (not is_long or overlaps >= LEAST_OVERLAPS or spent > OVERLAP_SECONDS):
            break
    took_turns = is_long and overlaps < LEAST_OVERLAPS
    return _Tried(_traced_problem(case), max(seconds, reference_seconds), took_turns=took_turns)


def _awkward_values(knob: Setting) -> Sequence[Value]:
    if knob.name in _AWKWARD and not getattr(knob, "only_stops", False):
        return _AWKWARD[knob.name]
    return knob.stops[:: max(1, len(knob.stops) // 4)]


class Stress:
    """Ask its `question`, and give it the reply, until it has an `outcome`."""

    def __init__(
        self, variant: Variant, like: Image, values: Mapping[str, object], fixed: Sequence[str] = ()
    ) -> None:
        """`fixed` names the knobs and parameters that keep their values."""
        self.variant, self._like, self._values = variant, like, values
        self.outcome: Outcome | None = None
        self.count = 0
        self._undefined: list[str] = []
        self._took_turns = False
        definition = catalogue.find_filter(variant.filter)
        varied = (k for k in variant.knobs if k.name not in fixed and k not in definition.options)
        changes = [{knob.name: value} for knob in varied for value in _awkward_values(knob)]
        for each in () if variant.built_in else definition.parameters:
            if each.name not in fixed:  # Two values, to catch one that was written into the code.
                others = dict.fromkeys((each.stops[0], each.stops[len(each.stops) // 2]))
                changes += [{each.name: value} for value in others]
        # Its own knobs come first, so that a plain mistake is not blamed on an odd block.
        self._passes = [(variant, each) for each in ({}, *changes)]
        if variant.origin and variant.engine != "cuda":
            checked = tuple(file._replace(checks_bounds=True) for file in variant.origin)
            self._passes.insert(0, (replace(variant, origin=checked), {}))
        self._too_slow = False
        self._trials = self._all_trials()
        self._trial = next(self._trials)

    def _all_trials(self) -> Iterator[Trial]:
        definition = catalogue.find_filter(self.variant.filter)
        for variant, change in self._passes:
            self._too_slow = False
            is_parallel = variant.engine == "multicore" and variant == self.variant and not change
            shapes = (*SHAPES, *[LONG_SHAPE] * is_parallel)
            for shape in shapes[: -2 if variant.engine == "cuda" and change else None]:
                images = [_image(self._like, shape, n) for n in range(min(definition.input_counts))]
                inputs = Inputs.of(definition, definition.accept(images))
                values = {n.replace("_", "-"): v for n, v in self._values.items()} | change
                yield Trial(images, Case.of(variant, inputs, values, full=True))
                if self._too_slow:
                    break

    @property
    def question(self) -> Question:
        case = self._trial.case
        threads = case.values.get(THREADS.keyword, 1)
        task = partial(_try, case, REPEATS if threads != 1 else 2)
        doing = f"Stressing {self.variant.name}: {self.count} trials"
        return Question(("stress", case.inputs.token), task, case.variant, doing, Rank.TIMING)

    def take(self, reply: Reply) -> None:
        self.count += 1
        trial = self._trial
        if not isinstance(reply, Answer):
            status: Status = "skipped" if reply.skipped else "failed"
            failing = None if reply.skipped else trial
            self.outcome = Outcome(status, reply.reason, self.count, failing)
        elif reply.value.problem:
            self.outcome = Outcome("wrong", reply.value.problem, self.count, trial)
        else:
            self._undefined += filter(None, [reply.value.undefined])
            self._took_turns |= reply.value.took_turns
            is_large = math.prod(trial.case.spatial_shape) > 1000
            self._too_slow = is_large and reply.value.seconds > SLOW_SECONDS
            if following := next(self._trials, None):
                self._trial = following
            else:
                self.outcome = self._without_fault()

    def _without_fault(self) -> Outcome:
        compared = self.count - len(self._undefined)
        if not compared:
            reason = f"the reference failed in every trial: {self._undefined[-1]}"
            return Outcome("failed", reason, self.count)
        rest = f"; in {len(self._undefined)} more the reference failed" * bool(self._undefined)
        if self._took_turns:
            rest += "; its threads were not seen running at once, so a race could hide"
        return Outcome("ok", f"no fault found in {compared} trials{rest}", compared)


def outcome_text(name: str, outcome: Outcome, knobs: str) -> str:
    if outcome.failing is None:
        return f"{name}: {outcome.message}."
    parameters = (f"{n} {v}" for n, v in case_fields(outcome.failing.case)["parameters"].items())
    where = ", ".join(filter(None, (outcome.failing.images[0].describe(), *parameters, knobs)))
    return f"{name} fails on {where}: {outcome.message}."
