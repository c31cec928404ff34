"""`compare --against`: the check of a run against stored results, for CI."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from kernelscope.case import Case
from kernelscope.cli.output import show
from kernelscope.engines.core.errors import InputError
from kernelscope.measure.timing import duration_text
from kernelscope.result import Result, result_for
from kernelscope.results.file import Record, read_record
from kernelscope.results.format import knobs_text, settings_text
from kernelscope.results.regression import CaseChange, Report, counterpart, whole_ms
from kernelscope.results.table import table


def read_stored(
    against: Path | None, slower: float | None, outputs: Sequence[Path]
) -> Record | None:
    """Read the stored results, and refuse bad flags, before any work is done."""
    if against is None:
        if slower is not None:
            raise InputError("--slower needs --against FILE, the results to compare with")
        return None
    if slower is not None and not 0 <= slower < math.inf:
        raise InputError(f"--slower must be a percentage, 0 or more, not {slower:g}")
    stored = read_record(against)
    for path in outputs:
        if path.exists() and path.samefile(against):
            raise InputError(f"{path} is the --against file: choose another name for the output")
    return stored


def _case_text(result: Result) -> str:
    name = f"{result.filter} {result.engine} {result.variant}"
    size = "×".join(map(str, result.shape[::-1]))
    return ", ".join(filter(None, (name, size, settings_text(result.parameters))))


def cases_to_match(cases: Sequence[Case], stored: Record, has_gpu: bool) -> list[Case]:
    """The cases, set to run in full wherever the stored time is for the whole input.

    Otherwise a case that has become very slow would run on a crop, and escape the comparison.
    """
    olds = [counterpart(result_for(case), stored.results) for case in cases]
    if not any(olds):
        theirs = f"starts with {_case_text(stored.results[0])}" if stored.results else "is empty"
        raise InputError(
            f"there is no case in common: the --against file {theirs}, and this run starts with "
            f"{_case_text(result_for(cases[0]))}"
        )
    return [
        replace(case, full=True)
        if whole_ms(old) and (has_gpu or not case.variant.uses_gpu)
        else case
        for case, old in zip(cases, olds, strict=True)
    ]


def _row(report: Report, case: CaseChange, has_others: bool) -> Sequence[str | Text]:
    result, times = case.result, map(whole_ms, (case.old, case.new))
    return (
        _case_text(result) if has_others else f"{result.engine} {result.variant}",
        knobs_text(result),
        Text(f"✗ {case.change}", "red") if report.fails(case) else case.change.value,
        *(duration_text(ms / 1000) if ms else "" for ms in times),
        f"{case.ratio - 1:+z,.0%}" if case.ratio else "",
        case.note,
    )


def show_report(report: Report, against: Path) -> None:
    works = {(c.result.filter, repr(c.result.parameters), *c.result.shape) for c in report.cases}
    rows = [_row(report, each, len(works) > 1) for each in report.cases]
    headings = "Case", "Knobs", "Change", "Before", "Now", "Time", "Note"
    show(Text(f"\nAgainst {against}\n", "bold"))
    show(table(headings, rows, numeric=headings[3:6]))
    counts = Counter(each.change for each in report.cases)
    summary = ", ".join(f"{count} {change}" for change, count in counts.items())
    limit = "" if report.slower is None else f", with a limit of {report.slower:g}% slower"
    verdict, colour = ("✓ Passed", "green") if report.passed else ("✗ Failed", "red")
    show(Text(f"\n{verdict}{limit}: {summary}.", colour))
