"""One case on its way: estimate, picture, verdict, timing."""

from dataclasses import replace
from functools import partial
from typing import Any

from kernelscope.cases import Case
from kernelscope.compute import tasks
from kernelscope.compute.reference import Reference, References
from kernelscope.compute.report import Report
from kernelscope.compute.shared import SharedArray
from kernelscope.compute.steps import Rank, Step
from kernelscope.compute.tasks import QUICK_SECONDS, Estimate, Run
from kernelscope.engines.binding import Sample
from kernelscope.engines.filter import Verdict
from kernelscope.measure import timing
from kernelscope.measure.cropping import choose_crop

PICTURE_SECONDS = 2.0
"""A picture that takes longer waits until the other cases have their verdicts."""
FIRST_TIMING_SECONDS = 0.12
"""Spent on each quick case before the slow work starts, so that its time shows at once."""
CHANGED_INPUT = Verdict(False, "it changed its input")


class Job:
    """Says what its case needs next, and takes the answers. It runs nothing itself."""

    def __init__(self, case: Case, references: References, guess: float = 0.0) -> None:
        """`guess` is how many seconds the case may take, to order the estimates by."""
        self.case, self.report = case, Report(case)
        self.seconds = guess
        """How long one run takes, as far as is known."""
        self._references = references
        self._reference: Reference | None = None
        self._out: SharedArray | None = None
        self._repeat: SharedArray | None = None
        self._repeat_differs = False
        self._changed_input = False
        self._samples: list[Sample] = []
        self._sampled_seconds = 0.0
        self._settled = False

    def next_step(self) -> Step | None:
        """None once the job is finished."""
        case, report, out = self.case, self.report, self._out
        if report.failure:
            return None
        if out is None or self._reference is None:
            return self._step(Rank.QUICK_PICTURE, "Starting", self._estimated, tasks.estimate, case)
        if not report.has_picture:
            activity = "Emulating" if report.emulated else "Running"
            return self._step(
                self._picture_rank(),
                activity,
                self._produced,
                tasks.produce,
                case,
                report.crop,
                out,
            )
        may_sample = not (report.emulated or self._settled or self._repeat_differs)
        if (
            may_sample
            and self.seconds < QUICK_SECONDS
            and self._sampled_seconds < FIRST_TIMING_SECONDS
        ):
            return self._sampling(Rank.FIRST_TIMING, out)
        if step := self._reference.next_step():
            return step
        against = self._reference.expected, self._reference.tiles
        if report.verdict is None:
            return self._step(
                Rank.BACKGROUND,
                "Checking",
                self._checked,
                tasks.check,
                case,
                report.crop,
                out,
                *against,
            )
        if self._repeat_differs:
            outputs = out, self._repeat
            return self._step(
                Rank.BACKGROUND,
                "Checking",
                self._rechecked,
                tasks.check_repeat,
                case,
                report.crop,
                *outputs,
                *against,
            )
        return self._sampling(Rank.TIMING, out) if may_sample else None

    @property
    def check_progress(self) -> float:
        return self._reference.progress if self._reference else 0.0

    def fail(self, reason: str) -> None:
        self._update(failure=reason)

    def run_out_of_time(self, limit: float) -> None:
        """A case that has its picture keeps the samples that it has so far."""
        if self.report.has_picture:
            self._settled = True
        else:
            self.fail(f"stopped at the timeout of {limit:g} s")

    def time_again(self) -> None:
        """Take fresh samples, in alternation with a new case's, where they are cheap."""
        if self.seconds < QUICK_SECONDS:
            self._samples, self._sampled_seconds, self._settled = [], 0.0, False

    def _update(self, **changes: Any) -> None:
        self.report = replace(self.report, **changes)

    def _step(self, rank: Rank, activity: str, receive: Any, task: Any, *arguments: object) -> Step:
        # Timings go by sample count, so that the cases being compared take turns.
        order = len(self._samples) if activity == "Timing" else self.seconds
        return Step(rank, order, activity, partial(task, *arguments), receive, self.case.variant)

    def _picture_rank(self) -> Rank:
        if self.seconds < QUICK_SECONDS:
            return Rank.QUICK_PICTURE
        if self.report.emulated:
            return Rank.BACKGROUND
        return Rank.PICTURE if self.seconds < PICTURE_SECONDS else Rank.LONG_PICTURE

    def _sampling(self, rank: Rank, out: SharedArray) -> Step:
        self._repeat = self._repeat or SharedArray(out.array.shape, out.array.dtype)
        loops = timing.loops_for(self.seconds)
        arguments = self.case, self.report.crop, out, self._repeat, loops
        return self._step(rank, "Timing", partial(self._sampled, loops), tasks.sample, *arguments)

    def _estimated(self, estimate: Estimate, _alone: bool) -> None:
        case = self.case
        crop = (
            None
            if case.full
            else choose_crop(case.spatial_shape, estimate.seconds, estimate.emulated)
        )
        scale = tasks.operations(case, None) / tasks.operations(case, crop)
        self.seconds = estimate.seconds / scale
        self._out = SharedArray(*case.filter.layout(*tasks.cropped(case.inputs, crop)))
        self._reference = self._references.get(case, crop)
        self._update(
            emulated=estimate.emulated,
            compile_seconds=estimate.compile_seconds,
            crop=crop,
            scale=scale,
            output=self._out.array,
        )

    def _produced(self, run: Run, alone: bool) -> None:
        self._update(has_picture=True)
        self._note_input(run)
        if run.sample:
            self.seconds = run.sample.wall
            # A short first run is mostly cold caches. A long one is as good as any other.
            if alone and self.seconds >= QUICK_SECONDS:
                self._add(run.sample, 1)

    def _sampled(self, loops: int, run: Run, alone: bool) -> None:
        self._note_input(run)
        self._repeat_differs = run.differs and (
            self.report.verdict is None or self.report.verdict.right
        )
        if run.sample and alone:
            self.seconds = run.sample.wall
            self._add(run.sample, loops)

    def _add(self, sample: Sample, loops: int) -> None:
        self._samples.append(sample)
        self._sampled_seconds += max(sample.wall * loops, timing.SAMPLE_SECONDS)
        summary = timing.summarise(self._samples)
        self._settled = timing.is_settled(summary, self._sampled_seconds)
        self._update(timing=summary)

    def _note_input(self, run: Run) -> None:
        self._changed_input |= run.changed_input
        if self._changed_input and self.report.verdict:
            self._update(verdict=CHANGED_INPUT)

    def _checked(self, answer: tuple[Verdict, dict[str, int | float]], _alone: bool) -> None:
        verdict, values = answer
        self._repeat_differs &= verdict.right
        verdict = CHANGED_INPUT if self._changed_input else verdict
        self._update(verdict=verdict, values=values, reference=self._reference)

    def _rechecked(self, verdict: Verdict, _alone: bool) -> None:
        self._repeat_differs = False
        if self.report.is_right:
            self._update(verdict=verdict)
