"""Compares results with stored ones, to find the cases that have become wrong or slower."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from kernelscope.measure.timing import TOO_NOISY, Comparison, Timing, compare
from kernelscope.result import FAULTS, Result, measured_timing
from kernelscope.results.file import Record
from kernelscope.results.format import knobs_text


class Change(StrEnum):
    """What has happened to a case since the stored run. Each value is its wording."""

    WRONG = "wrong"
    FAILED = "failed"
    SLOWER = "slower"
    NOISY = TOO_NOISY
    NOT_TIMED = "times not compared"
    NOT_RUN = "not run"
    NEW = "new"
    GONE = "gone"
    MENDED = "now right"
    STILL_FAULTY = "still not right"
    FASTER = "faster"
    WITHIN = "within the limit"
    SAME = Comparison.SAME.value


class CaseChange(NamedTuple):
    """One case, before and now. A new case has no `old`, and one that is gone has no `new`."""

    change: Change
    old: Result | None
    new: Result | None
    note: str = ""
    ratio: float | None = None
    """The new time over the old, where both were measured alike."""

    @property
    def result(self) -> Result:
        latest = self.new or self.old
        assert latest is not None
        return latest


class Report(NamedTuple):
    """How a run compares with a stored one."""

    cases: list[CaseChange]
    warnings: list[str]
    slower: float | None
    """The percentage by which a case may be slower. With None, time fails no case."""

    def fails(self, case: CaseChange) -> bool:
        is_too_slow = case.change is Change.SLOWER and self.slower is not None
        return is_too_slow or case.change in (Change.WRONG, Change.FAILED)

    @property
    def passed(self) -> bool:
        """A run that judged nothing has not passed."""
        has_judged = any(each.change not in (Change.NOT_RUN, Change.GONE) for each in self.cases)
        return has_judged and not any(map(self.fails, self.cases))

    def document(self) -> dict[str, Any]:
        names = "filter", "variant", "engine", "parameters", "knobs", "shape"
        cases = [
            {name: getattr(each.result, name) for name in names}
            | {"change": each.change.value, "fails": self.fails(each), "note": each.note}
            | {"old_ms": whole_ms(each.old), "new_ms": whole_ms(each.new), "ratio": each.ratio}
            for each in self.cases
        ]
        summary = {"passed": self.passed, "slower": self.slower, "warnings": self.warnings}
        return summary | {"cases": cases}


def whole_ms(result: Result | None) -> float | None:
    """The time that was measured on the whole input. An estimate or an emulated run has none."""
    if result is None or result.emulated or result.crop or result.estimated_ms:
        return None
    return result.median_ms


def counterpart(result: Result, stored: Sequence[Result]) -> Result | None:
    """The stored result of the same variant, parameters and size, with the same knobs if possible.

    A knob does not change the answer, so the verdicts still compare where, for example, another
    machine's default for `threads` differs.
    """

    def identity(each: Result) -> tuple[object, ...]:
        return each.filter, each.engine, each.variant, each.parameters, each.shape

    alike = [each for each in stored if identity(each) == identity(result)]
    return min(alike, key=lambda each: each.knobs != result.knobs, default=None)


def _timing_change(old: Timing, new: Timing, slower: float) -> Change:
    """A case is slower only if the two confidence intervals are further apart than the limit."""
    comparison, limit = compare(old, new), 1 + slower / 100
    is_different = comparison is Comparison.DIFFERENT
    if comparison is Comparison.SAME:
        return Change.SAME
    if is_different and new.median < old.median:
        return Change.FASTER
    if is_different and new.low > limit * old.high:
        return Change.SLOWER
    is_rough = old.is_rough or new.is_rough
    may_be_over = new.high > limit * old.low or (is_rough and not is_different)
    return Change.NOISY if may_be_over else Change.WITHIN


def _why_not_timed(old: Result, new: Result) -> str:
    """Why the two times cannot be compared, or "" if they can."""
    if old.emulated or new.emulated:
        return "an emulated run has no time"
    if not (old.median_ms and new.median_ms):
        return "one of the runs has no time"
    if not (whole_ms(old) and whole_ms(new)):
        return "a time is an estimate from a crop: store a run with --full"
    if old.knobs != new.knobs:
        return f"the stored run had other knobs ({knobs_text(old) or 'none set'})"
    if old.includes_host != new.includes_host:
        return "only one of the times includes the host"
    return ""


def _change_of(old: Result | None, new: Result, slower: float) -> CaseChange:
    fault = f"{new.status}: {new.message}" if new.status in FAULTS else ""
    if new.status == "skipped":
        return CaseChange(Change.NOT_RUN, old, new, new.message)
    if old is None or old.status == "skipped":
        return CaseChange(Change.NEW, old, new, fault)
    if old.status in FAULTS:
        return CaseChange(Change.STILL_FAULTY if fault else Change.MENDED, old, new)
    if fault:
        return CaseChange(Change(new.status), old, new, new.message)
    if reason := _why_not_timed(old, new):
        return CaseChange(Change.NOT_TIMED, old, new, reason)
    before, now = measured_timing(old), measured_timing(new)
    assert before is not None
    assert now is not None
    return CaseChange(_timing_change(before, now, slower), old, new, "", now.median / before.median)


def _differences(old: Mapping[str, Any], new: Mapping[str, Any], owner: str = "") -> Iterator[str]:
    for name, now in new.items():
        before = old.get(name)
        if isinstance(before, dict) and isinstance(now, dict):
            yield from _differences(before, now, "" if name == "packages" else f"{name} ")
        elif name in old and before != now:
            was, is_now = (e.get("name") if isinstance(e, dict) else e for e in (before, now))
            yield f"{owner}{name} was {was or 'none'} and is {is_now or 'none'}"


def _warnings(old: Record, new: Record) -> Iterator[str]:
    if not old.machine:
        yield "the stored results do not name their machine, so the times may not be comparable"
    elif differences := "; ".join(_differences(old.machine, new.machine)):
        yield f"the machines differ, so the times may not be comparable: {differences}"
    if old.input and old.input != new.input:
        yield f"the inputs differ: it was {old.input}, and is {new.input}"


def compare_records(old: Record, new: Record, slower: float | None) -> Report:
    """Set each new result beside its stored one. `slower` is the limit, as a percentage."""
    cases = [_change_of(counterpart(each, old.results), each, slower or 0) for each in new.results]
    matched = {each.old for each in cases}
    cases += [CaseChange(Change.GONE, each, None) for each in old.results if each not in matched]
    warnings = list(_warnings(old, new))
    is_untimed = any(each.change is Change.NOT_TIMED for each in cases)
    if slower is not None and is_untimed and not any(each.ratio for each in cases):
        warnings.append("no time could be compared, so --slower checked nothing")
    return Report(cases, warnings, slower)
