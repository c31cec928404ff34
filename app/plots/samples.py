"""Plots timing samples in the order that they were taken, with their median and its interval."""

import math
from collections.abc import Sequence

from kernelscope.measure.timing import duration_text
from kernelscope.plots.spec import Axis, Mark, Plot, Point, Series
from kernelscope.result import whole_timing
from kernelscope.scheduler.state import JobState

WIDE_RANGE = 12
"""Times that span more than this go on a logarithmic axis."""
X_STEP = 20
"""The x axis grows by this many samples at a time, so that it seldom moves."""


def _short_duration(seconds: float) -> str:
    if seconds <= 0:
        return "0" if seconds == 0 else ""
    number, unit = duration_text(seconds).split()
    return f"{float(number.replace(',', '')):g} {unit}"


WALL_TIME = Axis("Wall time", text=_short_duration)


def _dots(name: str, state: JobState) -> list[Point]:
    scale, sign = (state.estimate.scale, "≈ ") if state.estimate and state.crop else (1, "")
    mark: Mark = "wrong" if state.result.status == "wrong" else "estimate" if sign else "dot"

    def point(number: int, seconds: float, kind: Mark, what: str) -> Point:
        tip = f"{name}, {what}: {sign}{duration_text(scale * seconds)}"
        return Point(number, scale * seconds, kind, tip=tip)

    points = [point(n, each, mark, f"sample {n}") for n, each in enumerate(state.samples, 1)]
    if state.warm_up:
        points.insert(0, point(0, state.warm_up, "warm-up", "first run, left out of the median"))
    return points


def samples_plot(names: Sequence[str], states: Sequence[JobState | None]) -> Plot | None:
    """Plot each state that has samples, in the colour of its position. None if none has."""
    last = X_STEP * math.ceil(max([1, *(len(each.samples) for each in states if each)]) / X_STEP)
    series: list[Series] = []
    for number, (name, state) in enumerate(zip(names, states, strict=True)):
        if state and (timing := whole_timing(state.result)):
            tip = f"{name}, median: {duration_text(timing.median)} ±{timing.spread:.1%}"
            median = [
                Point(x, timing.median, "", (timing.low, timing.high), tip) for x in (0, last)
            ]
            series += Series(name, _dots(name, state), number, "none"), Series(name, median, number)
    if not (times := [point.y for each in series for point in each.points if point.y]):
        return None
    y = WALL_TIME._replace(log=max(times) > WIDE_RANGE * min(times))
    ticks, span = range(0, last + 1, 5), (-0.04 * last, 1.04 * last)
    return Plot(Axis("Samples, and their median", ticks=ticks, span=span), y, series)
