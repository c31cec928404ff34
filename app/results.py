"""A case's outcome, as the library returns it and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from kernelscope.cases import Case, Values
from kernelscope.compute.report import NO_DIFFERENCE, Report, speedup
from kernelscope.engines.image import Array
from kernelscope.engines.settings import Setting

FORMAT = 1

Status = Literal["ok", "wrong", "failed", "skipped"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """Every field but `output` is in the JSON. A figure that does not apply is None."""

    filter: str
    variant: str
    engine: str
    parameters: dict[str, int | float | str]
    knobs: dict[str, int | float | str]
    status: Status
    message: str
    emulated: bool
    median_ms: float | None
    """Measured on the crop, where there is one. On a GPU, the kernels alone."""
    interval_ms: list[float] | None
    samples: int
    cpu_ms: float | None
    compile_ms: float
    transfers_ms: dict[str, float] | None
    """On a GPU: allocate, upload and download."""
    speedup: float | None
    end_to_end_speedup: float | None
    speedup_note: str
    crop: list[list[int]] | None
    """[start, stop] on each axis, where only part of the input was run."""
    estimated_ms: float | None
    """For the whole input, where only part was run."""
    checked_share: float | None
    values: dict[str, int | float]
    notes: list[str]
    findings: list[dict[str, str]] = field(default_factory=list)
    output: Array | None = field(repr=False)


def status_of(report: Report) -> Status:
    if report.failure:
        return "failed"
    return "skipped" if report.verdict is None else "ok" if report.verdict.right else "wrong"


def _plain(settings: Sequence[Setting], values: Values) -> dict[str, int | float | str]:
    return {each.name: each.plain(dict(values)[each.keyword]) for each in settings}


def case_fields(case: Case) -> dict[str, Any]:
    return {
        "filter": case.variant.filter,
        "variant": case.variant.name,
        "engine": case.variant.engine,
        "parameters": _plain(case.filter.parameters, case.parameters),
        "knobs": _plain(case.variant.knobs, case.knobs),
    }


def result_of(report: Report, baseline: Report | None = None) -> Result:
    case, gain = report.case, speedup(report, baseline)
    ms = report.timing.scaled(1000) if report.timing and not report.failure else None
    note = ""
    if gain and report is not baseline:
        note = NO_DIFFERENCE if not gain.detectable else "estimated" if gain.estimated else ""
    return Result(
        **case_fields(case),
        status=status_of(report),
        message=report.message,
        emulated=report.emulated,
        median_ms=ms.median if ms else None,
        interval_ms=[ms.low, ms.high] if ms and ms.count > 1 else None,
        samples=ms.count if ms else 0,
        cpu_ms=ms.cpu if ms else None,
        compile_ms=1000 * report.compile_seconds,
        transfers_ms=ms.transfers._asdict() if ms and ms.transfers else None,
        speedup=gain.ratio if gain else None,
        end_to_end_speedup=gain.end_to_end if gain else None,
        speedup_note=note,
        crop=[[span.start, span.stop] for span in report.crop] if report.crop else None,
        estimated_ms=ms.median * report.scale if ms and report.crop else None,
        checked_share=report.reference.share if report.reference else None,
        values=report.values,
        notes=list(case.inputs.notes),
        output=report.output if report.has_picture else None,
    )


def document(results: Sequence[Result], machine: dict[str, Any]) -> dict[str, Any]:
    names = [each.name for each in fields(Result) if each.name != "output"]
    rows = [{name: getattr(result, name) for name in names} for result in results]
    return {"format": FORMAT, "machine": machine, "results": rows}
