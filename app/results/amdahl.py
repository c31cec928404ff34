"""Amdahl's law, fitted to the times of a thread sweep."""

from collections.abc import Mapping
from typing import NamedTuple

from kernelscope.measure.timing import TOO_NOISY, Timing, ratio_text, shared_its_core

WIDEST_INTERVAL = 0.25
"""A fit is dropped if the interval of its serial share is wider than this."""
LEAST_LIMITING_SHARE = 0.02
"""Below this, the limit of 1 / share is mostly the error of the fit."""


class AmdahlFit(NamedTuple):
    """The serial fraction s in t(n) = t(1)·(s + (1 − s)/n). It is negative if superlinear."""

    share: float
    low: float
    high: float
    """The least and the greatest share that the times' intervals allow."""
    is_rough: bool
    """Whether one of the times has too few samples for an interval."""


def _least_squares(one_thread: float, others: Mapping[int, float]) -> float:
    moment = sum((time / one_thread - 1 / n) * (1 - 1 / n) for n, time in others.items())
    return moment / sum((1 - 1 / n) ** 2 for n in others)


def can_fit(timings: Mapping[int, Timing], cores: int) -> bool:
    """Whether there are timings for one thread and for some count from 2 to `cores`."""
    return 1 in timings and any(1 < n <= cores for n in timings)


def fit_amdahl(timings: Mapping[int, Timing], cores: int) -> AmdahlFit | None:
    """Fit the timings, by thread count, up to the number of cores. None where they are noisy."""
    one, others = timings[1], {n: each for n, each in timings.items() if 1 < n <= cores}
    used = one, *others.values()
    fit = AmdahlFit(
        _least_squares(one.median, {n: each.median for n, each in others.items()}),
        _least_squares(one.high, {n: each.low for n, each in others.items()}),
        _least_squares(one.low, {n: each.high for n, each in others.items()}),
        any(each.is_rough for each in used),
    )
    is_open = fit.high - fit.low > WIDEST_INTERVAL and fit.low < 1
    is_noisy = shared_its_core(one) or any(each.is_noisy for each in used)
    return None if is_open or is_noisy else fit


def fit_text(name: str, fit: AmdahlFit | None, is_estimated: bool) -> str:
    """One sentence on how the curve `name` scales."""
    if fit is None:
        return f"The times of {name} are {TOO_NOISY} how it scales, so no serial share is fitted."
    if fit.share >= 1:
        text = f"{name} gains nothing from threads"
    elif fit.high < -LEAST_LIMITING_SHARE:
        text = f"{name} scales superlinearly, with a fitted serial share of {fit.share:.0%}"
    else:
        text = f"{name} fits a serial share of {fit.share:z.0%}"
        if fit.low > LEAST_LIMITING_SHARE:
            text += f", so no number of cores would pass {ratio_text(1 / fit.share)}"
    if is_estimated:
        return f"{text} (from estimated times)."
    return f"{text} (from too few samples for an interval)." if fit.is_rough else f"{text}."
