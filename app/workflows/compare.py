"""Chooses a filter's variants by name, and sets their results side by side."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from kernelscope.engines.core.errors import InputError, KernelError, unknown_name
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.knobs import ENGINES
from kernelscope.engines.core.registry import engine_problem, registry
from kernelscope.engines.core.variant import Variant
from kernelscope.result import Result, with_speedup
from kernelscope.results.file import Record
from kernelscope.results.summary import right_timing


def split_list(given: str | Sequence[str] | None) -> list[str]:
    """The distinct names in "a,b", or in a list such as ["a,b", "c"]."""
    texts = [given] if isinstance(given, str) else given or ()
    names = (part.strip() for each in texts for part in str(each).split(","))
    return list(dict.fromkeys(filter(None, names)))


def with_defaults(
    filter_name: str, engines: Sequence[str], names: Sequence[str]
) -> tuple[Sequence[str], Sequence[str]]:
    """Fill in an empty list of engines or of variants with what `run` would choose."""
    find = partial(registry.find_variant, filter_name)
    if not names:
        names = [find(each, None).name for each in engines] or [find(None, None).name]
    return engines or list(dict.fromkeys(find(None, each).engine for each in names)), names


def choose_variants(
    filter_name: str, engines: Sequence[str], names: Sequence[str], baseline: str | None
) -> tuple[list[Variant], int | None]:
    """The variants that are named, or all of them, and the index of any named baseline."""
    for problem in filter(None, map(engine_problem, engines)):
        raise KernelError(problem)
    ladders = registry.variants_of(filter_name, engines or ENGINES)
    known = dict.fromkeys(each.name for each in ladders)
    for name in names:
        if name not in known:
            raise unknown_name(f"variant of {filter_name}", name, known)
    chosen = [each for each in ladders if not names or each.name in names]
    if not chosen:
        raise InputError(f"{filter_name} has no variant on that engine")
    if not baseline:
        return chosen, None
    engine, colon, name = str(baseline).partition(":")
    if not colon:
        raise InputError(f"the baseline is ENGINE:VARIANT, such as serial:tuned, not '{baseline}'")
    named = registry.find_variant(filter_name, engine, name)
    chosen = chosen if named in chosen else [named, *chosen]
    return chosen, chosen.index(named)


def find_baseline(results: Sequence[Result], named: int | None) -> int | None:
    """The index of the named result, or else of the first, provided it is right and timed."""
    candidates = range(len(results)) if named is None else [named]
    return next((number for number in candidates if right_timing(results[number])), None)


def record_of(
    results: Sequence[Result],
    baseline: int | None,
    images: Sequence[Image],
    machine: dict[str, Any],
) -> Record:
    """The results on these images, with their speed-ups over the one at `baseline`."""
    base = None if baseline is None else results[baseline]
    title = ", ".join(dict.fromkeys(image.title for image in images))
    return Record([with_speedup(each, base) for each in results], machine, title)
