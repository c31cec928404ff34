"""Schedules the steps of the current cases on a few compute processes.

The most urgent step runs, with every other process paused. Only work that is never timed
(compiling, references, emulation) runs side by side. A step that is no longer wanted is asked
to stop, and its process is killed if it does not.
"""

import math
import multiprocessing
import multiprocessing.connection
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from kernelscope.cases import Case
from kernelscope.compute.job import Job
from kernelscope.compute.process import ComputeProcess
from kernelscope.compute.questions import Inquiry, Question, Reply
from kernelscope.compute.reference import References
from kernelscope.compute.report import Report
from kernelscope.compute.server import Answer, Failure, Ready
from kernelscope.compute.steps import Rank, Step
from kernelscope.compute.tasks import QUICK_SECONDS
from kernelscope.engines.errors import KernelError
from kernelscope.engines.knobs import CORES
from kernelscope.engines.variant import Variant
from kernelscope.measure.memory import available_bytes

MAX_PROCESSES = 4
BACKGROUND_LANES = min(2, CORES)
KEPT_ANSWERS = 64
MEMORY_SECONDS, LEAST_FREE_BYTES = 0.1, 400 * 2**20
TICK_SECONDS = 0.02
STOP_SECONDS = 0.1
"""How long a kernel may take to stop before its process is killed."""
OVERRUN_SECONDS = 0.6
"""A step that was thought quick makes way for others after this long."""
COMPILE_SECONDS = 0.25
"""Holding the compiler for longer than this is compiling, not loading from the cache."""


@dataclass(eq=False)
class _Turn:
    """A step, waiting or under way."""

    step: Step
    job: Job | Inquiry | None
    """None once nobody wants the answer."""
    alone: bool = True
    active: bool = False
    seconds: float = 0.0
    compile_seconds: float = 0.0
    stopping_seconds: float = 0.0

    @property
    def is_compiling(self) -> bool:
        return self.compile_seconds > COMPILE_SECONDS

    @property
    def is_demoted(self) -> bool:
        overran = self.step.rank == Rank.QUICK_PICTURE and self.seconds > OVERRUN_SECONDS
        return self.is_compiling or overran

    @property
    def is_quick(self) -> bool:
        return self.needs_quiet and self.job is not None and self.job.seconds < QUICK_SECONDS

    @property
    def is_stopping(self) -> bool:
        return self.job is None and not self.is_compiling

    @property
    def needs_quiet(self) -> bool:
        return self.step.timed and not self.is_demoted

    @property
    def urgency(self) -> tuple[Rank, float]:
        if self.is_demoted:
            return Rank.LONG_WORK, 0 if self.is_compiling else self.seconds
        return self.step.rank, self.step.order


@dataclass(eq=False)
class _Slot:
    process: ComputeProcess = field(default_factory=ComputeProcess)
    ready: bool = False
    turn: _Turn | None = None
    subjects: set[Hashable] = field(default_factory=set)
    """The variants that it has loaded."""
    serves_quick: bool = False

    @property
    def is_idle(self) -> bool:
        return self.ready and self.turn is None


class Session:
    """Use it from one thread. Only `wake` may be called from another."""

    def __init__(self, *, keep_spare: bool = False, timeout: float | None = None) -> None:
        self.ready: Ready | None = None
        """What the compute processes have, once the first has started."""
        self._keep_spare, self._timeout = keep_spare, timeout or math.inf
        self._slots = [_Slot()]
        self._may_start = True
        self._cases: dict[str, list[Case]] = {}
        self._questions: dict[str, Sequence[Question]] = {}
        self._jobs: dict[Case, Job] = {}
        self._inquiries: dict[Question, Inquiry] = {}
        self._answers: dict[Hashable, Answer] = {}
        self._references = References()
        self._last_seconds: dict[Variant, float] = {}
        self._spent: dict[Job | Inquiry, float] = defaultdict(float)
        self._woken, self._waker = multiprocessing.Pipe(duplex=False)
        self._clock = self._memory_seen = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_details: object) -> None:
        self.close()

    def close(self) -> None:
        for slot in self._slots:
            slot.process.kill()
        self._slots.clear()
        self._woken.close()
        self._waker.close()

    def wake(self) -> None:
        """Make `advance` return."""
        self._waker.send_bytes(b"")

    def submit(self, cases: Sequence[Case], group: str = "", retry: bool = True) -> None:
        """Work on these from now on, in place of the group's earlier ones.

        One that is under way or finished goes on from where it is. A group's cases are compared,
        so a new one has the others timed again. With `retry`, those that failed start afresh.
        """
        old, self._may_start = self._jobs, True
        for job in old.values():
            if job.report.output is not None:
                self._last_seconds[job.case.variant] = job.seconds
        retried = {case for case in cases if retry and case in old and old[case].report.failure}
        kept = {case: job for case, job in old.items() if case not in retried}
        self._cases[group] = list(cases)
        self._jobs = {
            case: kept.get(case) or Job(case, self._references, self._guess(case))
            for members in self._cases.values()
            for case in members
        }
        if any(case not in kept for case in cases):
            for case in cases:
                self._jobs[case].time_again()
        self._drop_unwanted()

    def ask(self, questions: Sequence[Question], group: str = "") -> None:
        """Work on these too, in place of the group's earlier ones. Recent answers are kept."""
        old, self._may_start, self._questions[group] = self._inquiries, True, questions
        for question, inquiry in old.items():
            if isinstance(inquiry.reply, Answer):
                self._answers.pop(question.key, None)
                self._answers[question.key] = inquiry.reply
        self._inquiries = {
            each: old.get(each) or Inquiry(each, self._answers.get(each.key))
            for members in self._questions.values()
            for each in members
        }
        self._answers = dict(list(self._answers.items())[-KEPT_ANSWERS:])
        self._drop_unwanted()

    def replies(self) -> dict[Question, Reply | None]:
        return {question: inquiry.reply for question, inquiry in self._inquiries.items()}

    def wait_until_ready(self) -> Ready:
        while self.ready is None:
            self.advance()
        return self.ready

    @property
    def _wanted(self) -> list[Job | Inquiry]:
        return [*self._jobs.values(), *self._inquiries.values()]

    def _drop_unwanted(self) -> None:
        self._spent = defaultdict(float, {job: self._spent[job] for job in self._wanted})
        for slot in self._slots:
            if slot.turn and slot.turn.job not in self._wanted:
                self._abandon(slot)

    def halt(self) -> None:
        """Drop every case, and start no process until the next `submit`."""
        self._cases, self._questions = {}, {}
        self.submit([])
        self.ask([])
        self._may_start = False

    def _guess(self, case: Case) -> float:
        likely = (
            1.0 if case.variant.engine == "cuda" else 0.0 if case.variant.name == "tuned" else 0.5
        )
        return self._last_seconds.get(case.variant, likely)

    @property
    def is_busy(self) -> bool:
        return any(slot.turn for slot in self._slots) or any(
            job.next_step() for job in self._wanted
        )

    def reports(self) -> dict[Case, Report]:
        return {case: self._report(job) for case, job in self._jobs.items()}

    def _report(self, job: Job) -> Report:
        step = job.next_step()
        if step is None:
            return replace(job.report, activity="")
        activity, progress = step.activity, None
        busy = {slot.turn: slot.process for slot in self._slots if slot.turn}
        compiling = (t.step.subject for t, p in busy.items() if t.is_compiling and p.is_compiling)
        if step.activity == "Checking":
            progress = job.check_progress
        elif step.subject in compiling:
            activity = "Compiling"
        elif job.report.output is not None and not job.report.has_picture:
            own = next((process for turn, process in busy.items() if turn.job is job), None)
            activity, progress = (activity, own.progress) if own else ("Waiting", None)
        return replace(job.report, activity=activity, progress=progress)

    def advance(self) -> None:
        """Start what should run, then wait for an answer, a `wake`, or a moment while busy."""
        self._dispatch()
        working = any(slot.turn for slot in self._slots)
        connections: dict[Any, _Slot] = {slot.process.connection: slot for slot in self._slots}
        self._clock = time.monotonic()
        ready = multiprocessing.connection.wait(
            [self._woken, *connections], TICK_SECONDS if working else None
        )
        self._count_time(time.monotonic() - self._clock)
        while self._woken.poll():
            self._woken.recv_bytes()
        for connection in ready:
            if connection in connections:
                self._take_answer(connections[connection])
        self._enforce_limits()

    def _count_time(self, seconds: float) -> None:
        for slot in self._slots:
            if (turn := slot.turn) is None or not turn.active:
                continue
            if slot.process.is_compiling:
                turn.compile_seconds += seconds
                turn.stopping_seconds = 0.0
                continue
            turn.seconds += seconds
            if turn.job is None:
                turn.stopping_seconds += seconds
            elif turn.step.activity != "Checking":
                self._spent[turn.job] += seconds

    def _take_answer(self, slot: _Slot) -> None:
        reply, turn = slot.process.answer(), slot.turn
        slot.turn = None
        if turn and turn.job:
            turn.job.note_printed(slot.process.printed)
        if isinstance(reply, Failure) and reply.fatal:
            self._retire(slot)
        if not slot.ready:
            if isinstance(reply, Answer):
                slot.ready, self.ready = True, reply.value
            elif isinstance(reply, Failure) and not any(each.ready for each in self._slots):
                self._fail_to_start(reply.reason)
        elif turn and turn.job and isinstance(reply, Answer):
            turn.step.receive(reply.value, turn.alone)
        elif turn and turn.job and isinstance(reply, Failure):
            turn.job.fail(reply)

    def _fail_to_start(self, reason: str) -> None:
        """No other is started until the next request, or one that cannot start would loop."""
        self._may_start = False
        if self.ready is None and not self._wanted:
            raise KernelError(reason)
        for job in self._wanted:
            if job.next_step():
                job.fail(Failure(reason))

    def _enforce_limits(self) -> None:
        for slot in list(self._slots):
            if (turn := slot.turn) is None:
                continue
            if turn.job is None and turn.stopping_seconds > STOP_SECONDS:
                self._retire(slot)
            elif (
                turn.job
                and turn.step.activity != "Checking"
                and self._spent[turn.job] > self._timeout
            ):
                turn.job.note_printed(slot.process.printed)
                turn.job.run_out_of_time(self._timeout)
                self._abandon(slot)
        self._watch_memory()

    def _watch_memory(self) -> None:
        """End a runaway before the system starts to swap, or picks another program to end."""
        running = [slot for slot in self._slots if slot.turn and slot.turn.seconds > MEMORY_SECONDS]
        if not running or time.monotonic() - self._memory_seen < MEMORY_SECONDS:
            return
        self._memory_seen = time.monotonic()
        if available_bytes() < LEAST_FREE_BYTES:
            slot = max(running, key=lambda each: each.process.resident_bytes)
            if slot.turn and slot.turn.job and slot.process.resident_bytes > 2 * LEAST_FREE_BYTES:
                slot.turn.job.fail(Failure("it ran out of memory"))
                self._retire(slot)

    def _abandon(self, slot: _Slot) -> None:
        if slot.turn:
            slot.turn.job = None
            slot.process.ask_to_stop()

    def _retire(self, slot: _Slot) -> None:
        slot.process.kill()
        self._slots.remove(slot)

    def _candidates(self) -> list[_Turn]:
        """Every step that is under way or could start, the most urgent first."""
        running = [slot.turn for slot in self._slots if slot.turn]
        taken = {t.step.subject for t in running if t.is_compiling or (t.job and t.step.common)}
        served = {turn.job for turn in running}
        waiting = [(job, job.next_step()) for job in self._wanted if job not in served]
        candidates = list(running)
        for job, step in waiting:
            if step and not (step.common and step.subject in taken):
                candidates.append(_Turn(step, job))
                taken |= {step.subject} if step.common else set()
        # The sort is stable, so in a tie what is under way goes on.
        return sorted(candidates, key=lambda turn: turn.urgency)

    def _dispatch(self) -> None:
        candidates = self._candidates()
        stopping = [turn for turn in candidates if turn.is_stopping]
        if stopping and not self._has_warm_process(candidates):
            # They free warm processes within moments, which is sooner than a cold one could load.
            chosen, wants_process = stopping, False
        else:
            chosen, wants_process = self._choose([t for t in candidates if not t.is_stopping])
        needs_quiet = any(turn.needs_quiet for turn in chosen) and not wants_process
        self._top_up(wants_process)
        starting = [slot.process for slot in self._slots if not slot.ready]
        for process in starting:
            process.set_paused(needs_quiet)
        is_quiet = needs_quiet and all(process.is_paused for process in starting)
        for slot in self._slots:
            if turn := slot.turn:
                turn.active = turn in chosen
                turn.alone &= chosen == [turn] and is_quiet
                slot.process.set_paused(not turn.active)

    def _has_warm_process(self, candidates: Sequence[_Turn]) -> bool:
        """Whether the most urgent step is a quick picture that can be had at once."""
        turn = next((turn for turn in candidates if turn.job), None)
        if turn is None or turn.step.rank != Rank.QUICK_PICTURE or not turn.is_quick:
            return False
        free = (slot for slot in self._slots if slot.is_idle or slot.turn is turn)
        return any(turn.step.subject in slot.subjects for slot in free)

    def _choose(self, candidates: Sequence[_Turn]) -> tuple[list[_Turn], bool]:
        """Start or resume what may run together. Also says whether a step lacked a process."""
        chosen: list[_Turn] = []
        wants_process = False
        for place, turn in enumerate(candidates):
            if chosen and (chosen[0].needs_quiet or len(chosen) == BACKGROUND_LANES):
                break
            if chosen and turn.needs_quiet:
                continue
            if any(slot.turn is turn for slot in self._slots) or self._start(turn):
                chosen.append(turn)
            else:
                wants_process = True
                if not chosen:
                    self._make_room(candidates[place + 1 :])
        return chosen, wants_process

    def _make_room(self, less_urgent: Sequence[_Turn]) -> None:
        """Where no more processes may start, stop the least urgent step. It will start again."""
        holders = {slot.turn: slot for slot in self._slots if slot.turn and slot.turn.job}
        movable = [turn for turn in less_urgent if turn in holders and not turn.is_compiling]
        if movable and len(holders) == MAX_PROCESSES:
            self._abandon(holders[movable[-1]])

    def _start(self, turn: _Turn) -> bool:
        idle = [slot for slot in self._slots if slot.is_idle]
        if not idle:
            return False
        subject = turn.step.subject
        # Slow work keeps off the process that makes the quick pictures, so that it stays free.
        slot = max(
            idle,
            key=lambda each: (turn.is_quick or not each.serves_quick, subject in each.subjects),
        )
        if isinstance(subject, Variant):
            slot.subjects.add(subject)
        if turn.is_quick:
            for each in self._slots:
                each.serves_quick = each is slot
        slot.turn = turn
        slot.process.start(turn.step.task)
        return True

    def _top_up(self, wanted: bool) -> None:
        """Start a process where one is wanted or the spare is in use."""
        if not self._may_start or any(not slot.ready for slot in self._slots):
            return
        no_spare = len(self._slots) < 2 or not any(slot.is_idle for slot in self._slots)
        if (wanted or (self._keep_spare and no_spare)) and len(self._slots) < MAX_PROCESSES:
            self._slots.append(_Slot())
