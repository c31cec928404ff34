"""The `sweep` command: one case over one or two settings' values."""

import math
import signal
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich.text import Text

from kernelscope.case import resolve_values
from kernelscope.cli.common import CaseOptions, drive
from kernelscope.cli.options import split_list
from kernelscope.cli.output import print_json, show, table
from kernelscope.cli.run import choose_variants
from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.variant import Variant
from kernelscope.io.opening import with_clean
from kernelscope.result import FAULTS
from kernelscope.results import export as exporting
from kernelscope.results.file import SIZE, Record, SweptAxis
from kernelscope.results.summary import conclusions
from kernelscope.scheduler.session import Session
from kernelscope.workflows.autotune import Search
from kernelscope.workflows.ranges import INPUT_SIZE, count_values, is_several, listed_values
from kernelscope.workflows.sweep import Curve, Plan, Sweep, check_points, count_points

SAVE_SECONDS = 1.0


def _curves_and_axes(
    variants: Sequence[Variant], given: dict[str, Any], searching: bool
) -> tuple[list[Curve], list[SweptAxis]]:
    """A flag with several values is an axis. If none has, the last that is given is one."""
    known = {n: s for each in variants for n, s in Curve(each, {}).settings().items()}
    texts = {name.replace("_", "-"): str(text) for name, text in given.items()}
    counts = {name: count_values(known[name], texts[name]) for name in texts if name in known}
    if searching:  # It varies one knob at a time.
        check_points(sum(count - 1 for count in counts.values()) + 1)
    else:
        check_points(count_points([Curve(each, {}) for each in variants], counts))
    lists = {name: listed_values(known[name], texts[name]) for name in counts}
    for name in texts.keys() - known.keys():
        if is_several(texts[name]):
            owners = " or ".join(f"{each.engine} {each.name}" for each in variants)
            raise InputError(f"{owners} has no {name} to sweep: choose from {', '.join(known)}")
    swept = [name for name, values in lists.items() if len(values) > 1]
    swept = swept or ([] if searching else list(lists)[-1:])
    if not (swept or searching):
        example = "--threads 1,2" if "threads" in known else "--size 64..1024"
        raise InputError(f"nothing to sweep: give a list or a range, such as {example}")
    if len(swept) > 2 and not searching:
        raise InputError(f"a sweep has one axis or two, not {', '.join(swept)}")
    fixed = {n: lists[n][0] if n in lists else text for n, text in texts.items() if n not in swept}
    for each in variants:
        resolve_values(each, {name: value for name, value in fixed.items() if name != SIZE})
    return [Curve(each, fixed) for each in variants], [SweptAxis(n, lists[n]) for n in swept]


def _check_one_curve(asked: CaseOptions) -> None:
    """Refuse too many points without loading the variants, which takes most of a second."""
    known = {each.keyword: each for each in (*asked.filter.parameters, INPUT_SIZE)}
    if asked.values.keys() <= known.keys():  # Only a variant can say whether it has a knob.
        check_points(math.prod(count_values(known[n], str(v)) for n, v in asked.values.items()))


def _lists(
    asked: CaseOptions, engines: Sequence[str], variants: Sequence[str]
) -> tuple[list[str], list[str]]:
    """With `run`'s defaults."""
    find = partial(registry.find_variant, asked.filter_name)
    engines, variants = split_list(engines), split_list(variants)
    if not variants:
        variants = [find(each, None).name for each in engines] or [find(None, None).name]
    return engines or [find(None, each).engine for each in variants], variants


def _measure(sweep: Sweep, session: Session, outputs: Sequence[Path]) -> None:
    """JSON is saved on the way, so that even a kill leaves the points so far."""
    saved_at, saved_count = 0.0, 0

    def save() -> None:
        nonlocal saved_at, saved_count
        if len(sweep.results) > saved_count and time.monotonic() - saved_at > SAVE_SECONDS:
            saved_at, saved_count = time.monotonic(), len(sweep.results)
            for path in (each for each in outputs if each.suffix.lower() == ".json"):
                exporting.export(sweep.outcome(), path)

    drive(session, sweep, save)


def _show_record(record: Record, baseline: str | None) -> None:
    show(Text(exporting.title_of(record), "bold"))
    show()
    show(table(*exporting.table_of(record), numeric=exporting.NUMERIC), "")
    if any(each.speedup for each in record.results):
        over = f"{baseline} at the same point" if baseline else "the first right result"
        show(f"Speed-ups are over {over}.")
    for line in *conclusions(record), *exporting.findings_of(record):
        show(line)


def sweep_cases(
    engines: tuple[str, ...],
    variants: tuple[str, ...],
    baseline: str | None,
    strict: bool,
    outputs: tuple[Path, ...],
    find_best: bool,
    clean_image: Path | None,
    **arguments: Any,
) -> int:
    asked, interrupted = CaseOptions.of(arguments), False
    replace(asked, files=[*asked.files, *filter(None, [clean_image])]).check_exports(outputs)
    if len(split_list(engines)) < 2 and len(split_list(variants)) < 2 and not baseline:
        _check_one_curve(asked)
    chosen, base = choose_variants(asked, *_lists(asked, engines, variants), baseline)
    curves, axes = _curves_and_axes(chosen, asked.values, find_best)
    with asked.session() as session:
        images = asked.opened()
        if clean_image:
            images = with_clean(images, clean_image, asked.max_pixels)
        asked.filter.accept(images)
        machine = session.wait_until_ready().machine
        plan = Plan(
            images, curves, axes, asked.card(session), machine, base, asked.full, asked.max_pixels
        )
        sweep = Search(plan) if find_best else Sweep(plan)
        usual = {
            n: signal.signal(n, signal.default_int_handler) for n in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            _measure(sweep, session, outputs)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)
    record = sweep.outcome()
    for path in outputs if record.results else ():
        exporting.export(record, path)
    if asked.as_json:
        print_json(record.document())
    elif record.results:
        _show_record(record, baseline)
        for path in outputs:
            show(f"Saved {path}")
    if interrupted:
        raise click.Abort
    return int(strict and any(each.status in FAULTS for each in record.results))
