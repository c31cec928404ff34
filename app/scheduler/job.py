"""The state machine for one case: estimate, picture, verdict, timing."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from kernelscope.case import Case
from kernelscope.engines.core.binding import TimingSample
from kernelscope.engines.core.filter import Verdict
from kernelscope.measure import timing
from kernelscope.measure.crop import WHOLE_EMULATED_SECONDS, WHOLE_SECONDS, cheaper_part, size_text
from kernelscope.result import result_for, with_timing
from kernelscope.scheduler.reference import Reference, References
from kernelscope.scheduler.state import JobState
from kernelscope.scheduler.step import Activity, Priority, Step
from kernelscope.shared_array import SharedArray
from kernelscope.worker import changed_input, tasks, verify
from kernelscope.worker.main import Failure
from kernelscope.worker.quality import psnr
from kernelscope.worker.tasks import QUICK_SECONDS, Estimate, Run

PICTURE_SECONDS = 2.0
"""A picture that takes longer waits until the other cases have their verdicts."""
FIRST_TIMING_SECONDS = 0.12
"""Spent on each quick case before the slow work starts, so that its time shows at once."""
FOLLOWING_SECONDS = 2.0
"""Allowed for the runs on a changed input, beyond the timeout and twice their expected time."""
Receive = Callable[[Any, bool], None]


class Job:
    """Says what its case needs next, and takes the answers. It runs nothing itself."""

    def __init__(self, case: Case, references: References, guess: float = 0.0) -> None:
        """`guess` is how many seconds the case may take, to order the estimates by."""
        self.case, self.state = case, JobState(case, result_for(case))
        self.seconds = self._guess = guess
        """How long one run takes, as far as is known."""
        self._references, self._border = references, case.ignored
        self._reference: Reference | None = None
        self._out: SharedArray | None = None
        self._repeat: SharedArray | None = None
        self._repeat_differs = False
        self._fault = self._caveat = ""
        self._unconfirmed: verify.Checked | None = None
        """A user's variant was right, and has yet to show that it follows a changed input."""
        self._has_followed = case.variant.built_in
        self._clean = case.inputs.clean
        """The clean image, until the output has been rated against it."""
        self._samples: list[TimingSample] = []
        self._sampled_seconds = 0.0
        self._settled = False

    def next_step(self) -> Step[Any] | None:
        """None once the job is finished."""
        state, out, reference = self.state, self._out, self._reference
        if state.failure:
            return None
        if out is None or reference is None:
            task = partial(tasks.estimate, self.case)
            step = self._running(task, Priority.QUICK_PICTURE, Activity.STARTING, self._estimated)
            return replace(step, exclusive=True)
        if not state.has_picture:
            return self._producing(out)
        may_sample = not (state.result.emulated or self._settled or self._repeat_differs)
        is_quick = self.seconds < QUICK_SECONDS
        if may_sample and is_quick and self._sampled_seconds < FIRST_TIMING_SECONDS:
            return self._sampling(Priority.FIRST_TIMING, out)
        if self._unconfirmed:
            return self._changing_input(reference)
        if self._clean:
            rate = partial(psnr, out, self._clean, state.crop, self._border)
            return self._untimed(rate, self._rated)
        if not state.has_verdict:
            return reference.next_step() or self._checking(out, reference)
        if may_sample and not self._is_full_run:
            return self._sampling(Priority.TIMING, out)
        whole = reference.completed_for(self.case)
        if state.reference is not whole:
            return whole.next_step() or self._checking(out, whole)
        if self._repeat_differs and self._repeat:
            given = self.case, state.crop, out, self._repeat, whole.expected
            recheck = partial(verify.check_repeat, *given, bool(whole.cross_check))
            return self._untimed(recheck, self._rechecked)
        return self._sampling(Priority.FULL_RUN, out) if may_sample else None

    @property
    def check_progress(self) -> float | None:
        """None while a cross-check runs, which is one step."""
        if (reference := self._reference) and self.state.has_verdict:
            return reference.completed_for(self.case).progress or None
        return reference.progress if reference else 0.0

    def fail(self, failure: Failure) -> None:
        """End the job. A failed result keeps none of its times."""
        old, status = self.state.result, "skipped" if failure.skipped else "failed"
        self.state = replace(self.state, result=result_for(self.case), failure=failure)
        kept = "emulated", "compile_ms", "crop", "printed", "values", "output"
        self._record(status=status, message=failure.reason, **{n: getattr(old, n) for n in kept})

    def note_printed(self, text: str) -> None:
        """Store what the kernel printed, until its first complete run."""
        if text and not self.state.has_picture:
            self._record(printed=text)

    def run_out_of_time(self, limit: float) -> None:
        """Fail the case, unless it has its picture. It then keeps the samples taken so far."""
        if self._unconfirmed:
            self.fail(Failure(f"stopped at the timeout of {limit:g} s, on a changed input"))
        elif self.state.has_picture:
            self._settled = True
        else:
            self.fail(Failure(f"stopped at the timeout of {limit:g} s"))

    def time_again(self) -> None:
        """Take fresh samples, in alternation with a new case's, where they are cheap."""
        if self.seconds < QUICK_SECONDS:
            self._samples, self._sampled_seconds, self._settled = [], 0.0, False

    def _record(self, **changes: Any) -> None:
        self.state = replace(self.state, result=replace(self.state.result, **changes))

    def _record_verdict(self, verdict: Verdict) -> None:
        """The message also says how much of the input the verdict speaks for."""
        reference = self.state.reference
        assert reference is not None
        border = self._border.note(reference.expected.array.shape)
        text = "; ".join(filter(None, (verdict.message, reference.note, border)))
        if crop := self.state.crop:
            finding = "right" if verdict.right else "wrong"
            text = f"{finding} on this part, the middle {size_text(crop)}: {text}"
        status = "ok" if verdict.right else "wrong"
        self._record(status=status, message=text, checked_share=reference.share)

    @property
    def _is_full_run(self) -> bool:
        is_emulated = self.state.result.emulated
        return self.seconds > (WHOLE_EMULATED_SECONDS if is_emulated else WHOLE_SECONDS)

    def _running(
        self, task: Callable[[], Any], priority: Priority, activity: Activity, receive: Receive
    ) -> Step[Any]:
        """A step that runs the kernel, with the machine to itself unless it is emulated."""
        variant, timed = self.case.variant, not self.state.result.emulated
        given = task, variant, priority, activity, receive, self.seconds
        return Step(*given, timed=timed, uses_gpu=variant.uses_gpu)

    def _untimed(self, task: Callable[[], Any], receive: Receive) -> Step[Any]:
        return Step(task, self.case.variant, Priority.LONG_WORK, Activity.CHECKING, receive)

    def _producing(self, out: SharedArray) -> Step[Any]:
        emulated = self.state.result.emulated
        if self.seconds < QUICK_SECONDS:
            priority = Priority.QUICK_PICTURE
        elif self.seconds < PICTURE_SECONDS and not emulated:
            priority = Priority.PICTURE
        else:
            priority = Priority.FULL_RUN if self._is_full_run else Priority.LONG_WORK
        activity = Activity.EMULATING if emulated else Activity.RUNNING
        task = partial(tasks.produce, self.case, self.state.crop, out)
        step = self._running(task, priority, activity, self._produced)
        # For a quick kernel, its last time is a better guide than a probe that is mostly overhead.
        is_quick = priority == Priority.QUICK_PICTURE and not emulated
        return replace(step, order=min(self.seconds, self._guess)) if is_quick else step

    def _checking(self, out: SharedArray, reference: Reference) -> Step[Any]:
        given = self.case, self.state.crop, out, reference.expected, reference.tiles
        task = partial(verify.check, *given, bool(reference.cross_check))
        return self._untimed(task, partial(self._checked, reference))

    def _changing_input(self, reference: Reference) -> Step[Any]:
        case, crop, runs = self.case, self.state.crop, len(self.case.inputs.shared) + 2
        seconds = runs * (self.seconds + reference.seconds / reference.share)
        part = cheaper_part(case.spatial_shape, crop, seconds) if case.can_be_cropped else None
        task = partial(changed_input.follows_input, case, crop, part)
        step = self._untimed(task, partial(self._input_changed, reference))
        spare = FOLLOWING_SECONDS + 2 * seconds
        return replace(step, uses_gpu=case.variant.uses_gpu, spare_seconds=spare)

    def _sampling(self, priority: Priority, out: SharedArray) -> Step[Any]:
        self._repeat = self._repeat or SharedArray(out.array.shape, out.array.dtype, out.guarded)
        loops = timing.loops_for(self.seconds)
        task = partial(tasks.sample, self.case, self.state.crop, out, self._repeat, loops)
        step = self._running(task, priority, Activity.TIMING, partial(self._sampled, loops))
        # Going by sample count, the cases being compared take turns.
        return step if priority == Priority.FULL_RUN else replace(step, order=len(self._samples))

    def _estimated(self, estimate: Estimate, _alone: bool) -> None:
        self.seconds = estimate.seconds
        self._out = SharedArray(*estimate.layout, guarded=not self.case.variant.built_in)
        self._reference = self._references.get(self.case, estimate)
        self.state = replace(self.state, estimate=estimate, output=self._out.array)
        crop = [[span.start, span.stop] for span in estimate.crop] if estimate.crop else None
        compile_ms = 1000 * estimate.compile_seconds
        self._record(emulated=estimate.emulated, compile_ms=compile_ms, crop=crop)

    def _produced(self, run: Run, alone: bool) -> None:
        self._record(output=self.state.output, values=run.figures)
        self._note_fault(run)
        if run.sample:
            self.seconds = run.sample.wall
            # A short first run is mostly cold caches. A long one is as good as any other.
            if alone and self.seconds >= QUICK_SECONDS and not self._settled:
                self._add(run.sample, 1)
            else:
                self.state = replace(self.state, warm_up=run.sample.wall)

    def _sampled(self, loops: int, run: Run, alone: bool) -> None:
        self._note_fault(run)
        if run.varies or (run.differs and self.state.is_right):
            self.state = replace(self.state, varies=True)
        self._repeat_differs = run.differs and self.state.result.status != "wrong"
        if run.sample and alone:
            self.seconds = run.sample.wall
            self._add(run.sample, loops)

    def _add(self, sample: TimingSample, loops: int) -> None:
        assert self.state.estimate is not None
        self._samples.append(sample)
        self._sampled_seconds += max(
            sample.wall * loops + sum(sample.transfers or ()), timing.SAMPLE_SECONDS
        )
        summary = timing.summarise(self._samples)
        self._settled = timing.is_settled(summary, self._sampled_seconds)
        result = with_timing(self.state.result, summary, self.state.estimate.scale)
        walls = tuple(each.wall for each in self._samples)
        self.state = replace(self.state, result=result, samples=walls)

    def _rated(self, decibels: float | None, _alone: bool) -> None:
        self._clean = None
        self._record(psnr_db=decibels)

    def _note_fault(self, run: Run) -> None:
        self._fault = self._fault or run.fault
        self._settled |= bool(run.fault and run.sample is None)
        if self._fault and self.state.has_verdict:
            self._record_verdict(Verdict(False, self._fault))

    def _checked(self, reference: Reference, answer: verify.Checked, _alone: bool) -> None:
        verdict, values = answer
        self._repeat_differs &= verdict.right
        if verdict.right and not (self._has_followed or self._fault):
            self._unconfirmed = answer
            return
        if self._fault:
            verdict = Verdict(False, self._fault)
        elif self._caveat:
            verdict = Verdict(verdict.right, f"{verdict.message}; {self._caveat}")
        self.state = replace(self.state, reference=reference)
        self._record(values=values | self.state.result.values)
        self._record_verdict(verdict)

    def _input_changed(self, reference: Reference, followed: Verdict, alone: bool) -> None:
        assert self._unconfirmed is not None
        answer, self._unconfirmed, self._has_followed = self._unconfirmed, None, True
        if followed.right:
            self._caveat = followed.message
        else:
            self._fault = self._fault or followed.message
        self._checked(reference, answer, alone)

    def _rechecked(self, verdict: Verdict, _alone: bool) -> None:
        self._repeat_differs = False
        if self.state.is_right:
            self._record_verdict(verdict)
