"""Works out a sweep's curves and axes from the values that the user gave."""

from collections.abc import Mapping, Sequence

from kernelscope.case import resolve_values
from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.variant import Variant
from kernelscope.results.file import SIZE, SweptAxis
from kernelscope.workflows.ranges import Listing, count_values, is_several, listed_values
from kernelscope.workflows.sweep import Curve, check_points, count_points


def curves_and_axes(
    variants: Sequence[Variant], values: Mapping[str, Listing], searching: bool = False
) -> tuple[list[Curve], list[SweptAxis]]:
    """A setting with several values is an axis. If none has, the last that is given is one."""
    known = {n: s for each in variants for n, s in Curve(each, {}).settings().items()}
    given = {name.replace("_", "-"): listing for name, listing in values.items()}
    counts = {name: count_values(known[name], given[name]) for name in given if name in known}
    if searching:  # It varies one knob at a time.
        check_points(sum(count - 1 for count in counts.values()) + 1)
    else:
        check_points(count_points([Curve(each, {}) for each in variants], counts))
    lists = {name: listed_values(known[name], given[name]) for name in counts}
    others = {name: listing for name, listing in given.items() if name not in known}
    for name, listing in others.items():
        if is_several(listing):
            owners = " or ".join(f"{each.engine} {each.name}" for each in variants)
            raise InputError(f"{owners} has no {name} to sweep: choose from {', '.join(known)}")
    swept = [name for name, listed in lists.items() if len(listed) > 1]
    swept = swept or ([] if searching else list(lists)[-1:])
    fixed = {name: each if isinstance(each, str) else each[0] for name, each in others.items()}
    fixed |= {name: listed[0] for name, listed in lists.items() if name not in swept}
    for each in variants:
        resolve_values(each, {name: value for name, value in fixed.items() if name != SIZE})
    if not (swept or searching):
        example = "1,2 for threads" if "threads" in known else "64..1024 for size"
        raise InputError(f"nothing to sweep: give a list or a range, such as {example}")
    if len(swept) > 2 and not searching:
        raise InputError(f"a sweep has one axis or two, not {', '.join(swept)}")
    return [Curve(each, fixed) for each in variants], [SweptAxis(n, lists[n]) for n in swept]
