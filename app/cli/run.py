"""The `run` and `compare` commands."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.text import Text

from kernelscope.analysis.diagnosis import Diagnosis
from kernelscope.analysis.lower_bound import lower_bound_text
from kernelscope.case import Case, Inputs
from kernelscope.cli.common import CaseOptions, drive
from kernelscope.cli.gate import cases_to_match, read_stored, show_report
from kernelscope.cli.output import print_json, show, show_printed, warn
from kernelscope.engines.core.filter import Layout
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.knobs import ENGINES
from kernelscope.engines.core.registry import engine_problem
from kernelscope.engines.cuda.gpu_specs import GpuSpec
from kernelscope.io.write import check_target, write_image
from kernelscope.result import FAULTS, Result
from kernelscope.results import format as wording
from kernelscope.results.export import export
from kernelscope.results.file import Record
from kernelscope.results.regression import Report, compare_records
from kernelscope.results.table import table
from kernelscope.scheduler.session import Session
from kernelscope.scheduler.state import JobState
from kernelscope.workflows.compare import choose_variants, find_baseline, record_of, split_list

_COLOURS = {"ok": "green", "wrong": "red", "failed": "red", "skipped": "dim"}


def show_states(states: Sequence[JobState], baseline: JobState | None) -> None:
    cells = {
        s: wording.cells_against(s.result, baseline.result if baseline else None) for s in states
    }
    rows: list[Sequence[str | Text]] = []
    for state in states:
        verdict, *figures = wording.columns_of(cells[state]).values()
        result, coloured = state.result, Text(verdict, _COLOURS[state.result.status])
        rows.append((result.engine, result.variant, wording.knobs_text(result), coloured, *figures))
    headings = "Engine", "Variant", "Knobs", *wording.COLUMNS
    show(table(headings, rows, numeric=headings[4:]))
    show()
    for state in states:
        is_whole = not state.crop and state.reference and not state.reference.note
        is_plain = state.is_right and is_whole and not state.case.ignored.width
        message = "" if is_plain and len(states) > 1 else state.result.message
        if state.failure and state.failure.details and len(states) == 1:
            message += f"\n\n{state.failure.details}"
        parts = cells[state].values, message, cells[state].transfers
        if details := "; ".join(filter(None, parts)):
            show(f"{state.result.engine} {state.result.variant}: {details}")
    if any(state.crop for state in states):
        show("Slow cases ran on a crop, and ≈ marks an estimate for the whole. --full runs it all.")
    if any(state.result.emulated for state in states):
        show("With no GPU, CUDA kernels are emulated: the verdict is real, and there is no time.")


class _Diagnosed(NamedTuple):
    """What a command found: the record, and what its text needs besides."""

    record: Record
    states: list[JobState]
    baseline: JobState | None
    card: GpuSpec


def _diagnose(
    session: Session,
    asked: CaseOptions,
    images: Sequence[Image],
    cases: Sequence[Case],
    baseline_of: Callable[[Sequence[Result]], int | None] = lambda _results: None,
) -> _Diagnosed:
    """`baseline_of` picks the result that speed-ups are over."""
    results = drive(session, diagnosis := Diagnosis(cases, card := asked.card(session)))
    states, base = [diagnosis.answers.states[case] for case in cases], baseline_of(results)
    record = record_of(results, base, images, session.wait_until_ready().machine)
    return _Diagnosed(record, states, None if base is None else states[base], card)


def _present(found: _Diagnosed, as_json: bool, report: Report | None = None) -> None:
    record, states, baseline, card = found
    for each in record.results:
        show_printed(f"{each.engine} {each.variant}", each.printed)
    if as_json:
        print_json(record.document() | ({"against": report.document()} if report else {}))
        return
    case, names = states[0].case, [f"{each.engine} {each.variant}" for each in record.results]
    parameters = wording.settings_text(record.results[0].parameters)
    show(Text(f"{case.filter.name} on {record.input}, {parameters}".removesuffix(", "), "bold"))
    for note in case.inputs.notes:
        show(note)
    show()
    show_states(states, baseline)
    floors = (lower_bound_text(s, card, dict(zip(names, states, strict=True))) for s in states)
    if floor := next(filter(None, floors), ""):
        show(floor)
    rows = [
        ("" if number else name, finding["id"], finding["text"])
        for name, result in zip(names, record.results, strict=True)
        for number, finding in enumerate(result.findings)
    ]
    if rows:
        show("", table(("Why", "Finding", "Evidence, and what to try"), rows))


def run_one(engine: str | None, variant: str | None, output: Path | None, **arguments: Any) -> int:
    asked = CaseOptions.of(arguments | {"full": arguments["full"] or output is not None})
    with asked.session() as session:
        images = asked.images()
        case = asked.case(engine, variant, Inputs.of(asked.filter, images))
        if output:
            # A user's filter knows its layout only in a compute process.
            unknown = Layout((), np.dtype(np.uint8))
            layout = case.filter.layout(*case.inputs.arrays) if case.filter.built_in else unknown
            check_target(output, layout.shape, layout.dtype, case.has_pages)
            asked.check_not_input(output)
        found = _diagnose(session, asked, images, [case])
    (result,) = found.record.results
    saving = result.output is not None and result.status != "failed"
    if output and saving and result.output is not None:
        write_image(output, result.output, case.has_pages)
    _present(found, asked.as_json)
    if output and not asked.as_json:
        show(f"Saved {output}" if saving else f"Nothing was saved to {output}")
    return int(result.status in FAULTS or (output is not None and not saving))


def compare_ladder(
    engines: tuple[str, ...],
    variants: tuple[str, ...],
    baseline: str | None,
    strict: bool,
    outputs: tuple[Path, ...],
    against: Path | None,
    slower: float | None,
    **arguments: Any,
) -> int:
    asked = CaseOptions.of(arguments)
    asked.check_exports(outputs)
    stored = read_stored(against, slower, outputs)
    with asked.session() as session:
        images, lists = asked.images(), (split_list(engines), split_list(variants))
        chosen, base = choose_variants(asked.filter_name, *lists, baseline)
        inputs = Inputs.of(asked.filter, images)
        cases = [Case.of(each, inputs, asked.values, asked.full, asked.border) for each in chosen]
        if stored:
            cases = cases_to_match(cases, stored, bool(session.wait_until_ready().gpu))
        found = _diagnose(session, asked, images, cases, partial(find_baseline, named=base))
    for path in outputs:
        export(found.record, path)
    report = compare_records(stored, found.record, slower) if stored else None
    _present(found, asked.as_json, report)
    for problem in () if engines else filter(None, map(engine_problem, ENGINES)):
        warn(problem)
    for path in () if asked.as_json else outputs:
        show(f"Saved {path}")
    for warning in report.warnings if report else ():
        warn(f"warning: {warning}")
    if report and against and not asked.as_json:
        show_report(report, against)
    has_fault = any(each.status in FAULTS for each in found.record.results)
    return int((strict and has_fault) or not (report is None or report.passed))
