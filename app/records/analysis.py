"""What a sweep shows: its fastest point, a serial share, and where one curve overtakes another."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelscope.compute.report import ratio_text
from kernelscope.engines.knobs import THREADS
from kernelscope.measure.timing import Timing, differ, duration_text
from kernelscope.records.record import EVERYWHERE, SIZE, TRIED, Plain, Record, Swept, SweptAxis
from kernelscope.results import Result, whole_timing


class Placed(NamedTuple):
    number: int
    """In the record."""
    at: list[int]
    result: Result


class Crossing(NamedTuple):
    pixels: float | None
    seconds: float | None
    text: str


def swept_of(record: Record) -> Swept:
    """Results that are no sweep stand side by side on one axis."""
    if record.sweep:
        return record.sweep
    names: list[Plain] = [f"{each.engine} {each.variant}" for each in record.results]
    return Swept(
        [SweptAxis("variant", names)], [""], [[0, n] for n in range(len(names))], len(names)
    )


def curves_of(record: Record) -> list[list[Placed]]:
    swept = swept_of(record)
    curves: list[list[Placed]] = [[] for _ in swept.curves]
    for number, ((curve, *at), result) in enumerate(zip(swept.places, record.results, strict=True)):
        curves[curve].append(Placed(number, at, result))
    return [sorted(curve, key=lambda each: each.at) for curve in curves]


def place_text(swept: Swept, at: Sequence[int]) -> str:
    pairs = zip(swept.axes, at, strict=True)
    return ", ".join(
        f"{axis.name} " * (axis.name not in (TRIED, "variant")) + value_text(axis.values[place])
        for axis, place in pairs
        if place != EVERYWHERE
    )


def value_text(value: Plain) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).replace("x", "×") if str(value)[:1].isdigit() else str(value)


def right_timing(result: Result) -> Timing | None:
    return whole_timing(result) if result.status == "ok" else None


def ranked(results: Sequence[Result]) -> list[int]:
    """The places of those that are right and timed, the fastest first."""
    timings = {number: right_timing(each) for number, each in enumerate(results)}
    times = {number: timing.median for number, timing in timings.items() if timing}
    return sorted(times, key=times.__getitem__)


def fastest(record: Record) -> int | None:
    """Only where every point does the same work."""
    swept = swept_of(record)
    if swept.best is not None:
        return swept.best
    works = {
        (each.filter, repr(each.parameters), *each.shape)
        for each in record.results
        if each.median_ms
    }
    order = ranked(record.results)
    return order[0] if len(works) == 1 and len(order) > 1 else None


def thread_times(curve: Sequence[Placed]) -> dict[int, float]:
    timings = ((each.result.knobs.get(THREADS.name), right_timing(each.result)) for each in curve)
    return {n: timing.median for n, timing in timings if timing and isinstance(n, int) and n > 0}


def serial_share(times: dict[int, float], cores: int) -> float | None:
    """s in Amdahl's t(n) = t(1)·(s + (1 − s)/n), by least squares, for n up to the cores."""
    used = [n for n in times if 1 < n <= cores]
    if 1 not in times or not used:
        return None
    moment = sum((times[n] / times[1] - 1 / n) * (1 - 1 / n) for n in used)
    return max(0.0, moment / sum((1 - 1 / n) ** 2 for n in used))


def cores_of(record: Record) -> int:
    cores = record.machine.get("cores")
    return cores if isinstance(cores, int) and cores > 0 else 10**6


def pixels_of(result: Result) -> int:
    return math.prod(result.shape)


def end_to_end(result: Result) -> Timing | None:
    """With any transfers added in."""
    if (timing := right_timing(result)) is None:
        return None
    extra = timing.end_to_end - timing.median
    return Timing(timing.median + extra, timing.low + extra, timing.high + extra, timing.count)


def _crossing(names: Sequence[str], curves: Sequence[Sequence[Placed]]) -> Crossing | None:
    first, second = (
        {pixels_of(each.result): end_to_end(each.result) for each in c} for c in curves
    )
    pairs = [(n, a, b) for n in sorted(first) if (a := first[n]) and (b := second.get(n))]
    if len(pairs) < 2:
        return None
    # Where the two cannot be told apart, neither is ahead.
    leads = [(n, math.log(b.median / a.median), a.median) for n, a, b in pairs if differ(a, b)]
    if not leads:
        return Crossing(None, None, f"{names[0]} and {names[1]} differ at no size.")
    winner, loser = names if leads[-1][1] > 0 else names[::-1]
    for after, before in itertools.pairwise(reversed(leads)):
        if (before[1] > 0) != (after[1] > 0):
            share = before[1] / (before[1] - after[1])
            pixels, seconds = (before[n] * (after[n] / before[n]) ** share for n in (0, 2))
            rounded = float(f"{pixels:.2g}")
            return Crossing(
                pixels, seconds, f"{winner} overtakes {loser} at about {rounded:,.0f} pixels."
            )
    return Crossing(None, None, f"{loser} never overtakes {winner} at these sizes.")


def crossings(record: Record) -> list[Crossing]:
    swept, curves = swept_of(record), curves_of(record)
    if [axis.name for axis in swept.axes] != [SIZE]:
        return []
    found = (
        _crossing([swept.curves[n] for n in pair], [curves[n] for n in pair])
        for pair in itertools.combinations([n for n, curve in enumerate(curves) if curve], 2)
        if len({curves[n][0].result.filter for n in pair}) == 1
    )
    return [each for each in found if each]


def _serial_shares(record: Record) -> Iterator[str]:
    swept = swept_of(record)
    for name, curve in zip(swept.curves, curves_of(record), strict=True):
        share = serial_share(thread_times(curve), cores_of(record))
        if share is None or [axis.name for axis in swept.axes] != [THREADS.name]:
            continue
        if share >= 1:
            yield f"{name} gains nothing from threads."
        else:
            fit = f"{name} fits a serial share of {share:.0%}"
            if share > 0.02:
                fit += f", so no number of cores would pass {ratio_text(1 / share)}"
            yield f"{fit}."


def _overtakings(record: Record) -> list[str]:
    found = crossings(record)
    if len(found) == 1:
        return [found[0].text]
    real = [each.text for each in found if each.pixels]
    return real or ["No curve overtakes another at these sizes."] * bool(found)


def conclusions(record: Record) -> list[str]:
    swept, said = swept_of(record), []
    if swept.conclusion:
        said.append(swept.conclusion)
    elif (best := fastest(record)) is not None and (timing := right_timing(record.results[best])):
        curve, *at = swept.places[best]
        name = swept.curves[curve] * (len(swept.curves) > 1)
        where = ", ".join(filter(None, (name, place_text(swept, at))))
        others = (right_timing(record.results[n]) for n in ranked(record.results)[1:])
        ties = sum(not differ(timing, other) for other in others if other)
        close = f", and {ties} more cannot be told from it" * bool(ties)
        said.append(f"Fastest: {where}, at {duration_text(timing.median)}{close}.")
    said += [*_serial_shares(record), *_overtakings(record)]
    if wrong := sum(each.status == "wrong" for each in record.results):
        verb = "is" if wrong == 1 else "are"
        said.append(f"{wrong} of {len(record.results)} points {verb} wrong.")
    if any(each.emulated for each in record.results):
        said.append("Emulated points have no time.")
    return said
