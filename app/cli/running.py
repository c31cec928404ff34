"""`run` and `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.text import Text

from kernelscope import wording
from kernelscope.cases import Inputs
from kernelscope.cli.asking import Asked, finish
from kernelscope.cli.options import split_list
from kernelscope.cli.output import print_json, show, table
from kernelscope.compute.report import Report
from kernelscope.engines import catalogue
from kernelscope.engines.errors import InputError, unknown_name
from kernelscope.engines.image import Image
from kernelscope.engines.knobs import ENGINES
from kernelscope.engines.variant import Variant
from kernelscope.files.writing import check_target, write_image
from kernelscope.machine import describe_machine
from kernelscope.results import document, result_of, status_of

_COLOURS = {"ok": "green", "wrong": "red", "failed": "red", "skipped": "dim"}


def show_reports(reports: Sequence[Report], baseline: Report | None) -> None:
    rows = [
        (
            report.case.variant.engine,
            report.case.variant.name,
            wording.knobs_text(report.case),
            Text(wording.verdict_text(report), _COLOURS[status_of(report)]),
            wording.time_text(report),
            wording.spread_text(report).replace(" samples", "").replace(" sample", ""),
            wording.cpu_text(report),
            wording.speedup_text(report, baseline),
        )
        for report in reports
    ]
    headings = "Engine", "Variant", "Knobs", "Verdict", "Time", "±, samples", "CPU", "Speed-up"
    show(table(headings, rows, numeric=headings[4:]))
    show()
    for report in reports:
        plain = (
            report.is_right and not report.crop and report.reference and report.reference.share == 1
        )
        message = "" if plain and len(reports) > 1 else report.message
        if details := "; ".join(
            filter(None, (wording.values_text(report), message, wording.transfers_text(report)))
        ):
            show(f"{report.case.variant.engine} {report.case.variant.name}: {details}")
    if any(report.crop for report in reports):
        show("Slow cases ran on a crop, and ≈ marks an estimate for the whole. --full runs it all.")
    if any(report.emulated for report in reports):
        show("With no GPU, CUDA kernels are emulated: the verdict is real, and there is no time.")


def _present(
    images: Sequence[Image], reports: Sequence[Report], baseline: Report | None, as_json: bool
) -> None:
    if as_json:
        print_json(document([result_of(each, baseline) for each in reports], describe_machine()))
        return
    case = reports[0].case
    values = [
        f"{each.name} {each.text(case.values[each.keyword])}" for each in case.filter.parameters
    ]
    sources = ", ".join(dict.fromkeys(f"{image.name} ({image.describe()})" for image in images))
    show(Text(", ".join([f"{case.filter.name} on {sources}", *values]), "bold"))
    for note in case.inputs.notes:
        show(note)
    show()
    show_reports(reports, baseline)


def run_one(engine: str, variant: str, output: Path | None, **arguments: Any) -> int:
    asked = Asked.of(arguments | {"full": arguments["full"] or output is not None})
    with asked.session() as session:
        images = asked.images()
        case = asked.case(engine, variant, Inputs.of(asked.filter, images))
        if output:
            check_target(output, case.filter.layout(*case.inputs.arrays).dtype, case.has_pages)
            if output.exists() and any(map(output.samefile, asked.files)):
                raise InputError(f"{output} is the input: choose another name for the output")
        (report,) = finish(session, [case])
    saving = report.has_picture and not report.failure
    if output and saving and report.output is not None:
        write_image(output, report.output, case.has_pages)
    _present(images, [report], None, asked.as_json)
    if output and not asked.as_json:
        show(f"Saved {output}" if saving else f"Nothing was saved to {output}")
    return 0 if report.is_right else 1


def _select(filter_name: str, engines: Sequence[str], names: Sequence[str]) -> list[Variant]:
    ladders = [
        each for engine in engines or ENGINES for each in catalogue.ladder(filter_name, engine)
    ]
    known = dict.fromkeys(each.name for each in ladders)
    for name in names:
        if name not in known:
            raise unknown_name(f"variant of {filter_name}", name, known)
    return [each for each in ladders if not names or each.name in names]


def compare_ladder(
    engines: tuple[str, ...],
    variants: tuple[str, ...],
    baseline: str | None,
    strict: bool,
    **arguments: Any,
) -> int:
    asked = Asked.of(arguments)
    filter_name = asked.filter_name
    with asked.session() as session:
        images = asked.images()
        chosen, named = _select(filter_name, split_list(engines), split_list(variants)), None
        if baseline:
            engine, colon, name = baseline.partition(":")
            if not colon:
                raise InputError(
                    f"--baseline takes ENGINE:VARIANT, such as serial:tuned, not '{baseline}'"
                )
            named = catalogue.find_variant(filter_name, engine, name)
            chosen = chosen if named in chosen else [named, *chosen]
        inputs = Inputs.of(catalogue.find_filter(filter_name), images)
        reports = finish(session, [asked.case(each.engine, each.name, inputs) for each in chosen])
    if named:
        base: Report | None = reports[chosen.index(named)]
    else:
        base = next((each for each in reports if each.is_right and each.timing), None)
    _present(images, reports, base, asked.as_json)
    return int(strict and not all(each.is_right for each in reports))
