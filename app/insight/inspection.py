"""Questions about a case's compiled code and memory. Their tasks run in a compute process."""

from functools import partial
from typing import Any

import numpy as np

from kernelscope.cases import Case
from kernelscope.compute import tasks
from kernelscope.compute.questions import Question
from kernelscope.compute.steps import Rank
from kernelscope.engines import catalogue
from kernelscope.engines.binding import implementation_for
from kernelscope.engines.code import Code, Tally
from kernelscope.engines.cuda.cards import Card
from kernelscope.engines.cuda.traces import Trace
from kernelscope.engines.filter import Region
from kernelscope.engines.knobs import CHUNK, MAX_REGISTERS, THREADS
from kernelscope.engines.own.cuda_c import CKernel
from kernelscope.engines.settings import Setting
from kernelscope.engines.sources import own_source
from kernelscope.measure.cropping import centred, extent, size_text

TELLING_SECONDS = 0.005
"""A run this long is mostly the kernel's loops, and not its set-up."""
TRACED_SIDES = (4, 32, 128)
"""Pages, rows and columns. The part keeps the remainders of the input's own sides, so that its
rows are aligned just as the input's are."""


def _telling_part(case: Case) -> Region:
    tasks.warm_up(case)
    side = tasks.first_side(case)
    while side < max(case.spatial_shape) and tasks.probe(case, side)[0] < TELLING_SECONDS:
        side *= 2
    return centred(case.spatial_shape, side)


def _part_text(case: Case, part: Region) -> str:
    return "" if extent(part) == case.spatial_shape else size_text(part)


def _cpu_code(case: Case) -> Code:
    from kernelscope.engines.cpu.inspection import cpu_kernels

    arrays = tasks.scratch_arrays(case, part := _telling_part(case))
    implementation = implementation_for(case.variant, arrays[:-1])
    found = cpu_kernels(implementation, arrays, case.values)
    kernels = tuple(each._replace(part=_part_text(case, part)) for each in found)
    return Code(own_source(implementation.function), cpu=kernels)


def _of_part(case: Case, part: Region) -> dict[str, Any]:
    return {
        "least": tasks.least_work(case, part).operations if case.filter.built_in else None,
        "part": _part_text(case, part),
    }


def _tally(case: Case) -> Tally:
    from kernelscope.engines.cpu.inspection import tally

    arrays = tasks.scratch_arrays(case, part := _telling_part(case))
    found = tally(implementation_for(case.variant, arrays[:-1]), arrays, case.values)
    return found._replace(**_of_part(case, part))


def _gpu_code(case: Case, card: Card) -> Code:
    from kernelscope.engines.cuda.engine import host_function
    from kernelscope.engines.cuda.inspection import c_kernel, gpu_kernels

    # Blanks, since other cases share the inputs, and host code may copy into what it is given.
    arrays = [np.zeros(each.shape, each.dtype) for each in case.inputs.arrays]
    arrays.append(np.zeros(*tasks.layout_of(case, case.inputs.arrays)))
    implementation = implementation_for(case.variant, arrays[:-1])
    if isinstance(kernel := implementation.function, CKernel):
        return Code(kernel.file.text, gpu=(c_kernel(kernel, arrays, card, case.values),))
    host = host_function(implementation, case.values)
    cap = case.values.get(MAX_REGISTERS.keyword)
    kernels = gpu_kernels(host, arrays, card, cap if isinstance(cap, int) else None)
    return Code(own_source(catalogue.implementation(case.variant).function), gpu=kernels)


def _trace_of(case: Case, part: Region) -> Trace:
    from kernelscope.engines.cuda.emulator.tracing import trace
    from kernelscope.engines.cuda.engine import host_function

    arrays = tasks.scratch_arrays(case, part)
    host = host_function(implementation_for(case.variant, arrays[:-1]), case.values)
    return trace(host, arrays)._replace(**_of_part(case, part))


def trace_of_whole(case: Case) -> Trace:
    return _trace_of(case, centred(case.spatial_shape, max(case.spatial_shape)))


def _trace(case: Case) -> Trace:
    shape = case.spatial_shape
    sides = zip(shape, TRACED_SIDES[-len(shape) :], strict=True)
    lengths = [(size, min(size, side + size % side)) for size, side in sides]
    found = _trace_of(case, tuple(slice((n - kept) // 2, (n + kept) // 2) for n, kept in lengths))
    # A kernel with no guard may suit the input's size, and not the part's.
    if found.part and (found.count_of("out-of-bounds") or found.count_of("barrier")):
        return trace_of_whole(case)
    return found


def _key(kind: str, case: Case, *ignored: Setting) -> tuple[object, ...]:
    keywords = [each.keyword for each in ignored]
    knobs = tuple(knob for knob in case.knobs if knob[0] not in keywords)
    return kind, case.variant, case.inputs.token, case.parameters, knobs


def code_question(case: Case, card: Card) -> Question:
    """Its answer is a Code."""
    subject = "code", case.variant
    if case.variant.engine != "cuda":
        key = _key("code", case, THREADS, CHUNK)
        return Question(key, partial(_cpu_code, case), subject, "Reading the compiled code")
    # Once compiled it is quick, and the occupancy beside a slider should follow it closely.
    key, task = (*_key("code", case), card), partial(_gpu_code, case, card)
    return Question(key, task, subject, "Reading the compiled code", Rank.QUICK_PICTURE)


def tally_question(case: Case) -> Question:
    """Its answer is a Tally. The case is on the CPU."""
    key = _key("tally", case, THREADS, CHUNK)
    return Question(key, partial(_tally, case), ("tally", case.variant), "Counting operations")


def trace_question(case: Case) -> Question:
    """Its answer is a Trace. The case is on the CUDA engine."""
    key = _key("trace", case, MAX_REGISTERS)
    return Question(key, partial(_trace, case), ("trace", case.variant), "Tracing memory")
