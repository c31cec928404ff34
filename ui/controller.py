"""Turns what the user sets into cases, and the worker's reports into what each pane shows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from PySide6.QtCore import QElapsedTimer, QObject, QTimer, Signal

from kernelscope.cases import Case
from kernelscope.compute.questions import Question, Reply
from kernelscope.compute.report import Report
from kernelscope.compute.server import Failure, Ready
from kernelscope.compute.session import Session
from kernelscope.engines.cuda.cards import USUAL_CARD, Card, cards
from kernelscope.engines.settings import Real, Setting, Value
from kernelscope.engines.variant import Variant
from kernelscope.files.opening import Opened
from kernelscope.insight.evidence import Evidence, evidence_on
from kernelscope.records.record import Record
from kernelscope.results import Result
from kernelscope.sweeps.sweep import Sweep
from kernelscope.ui.opener import Opener
from kernelscope.ui.worker import Errands, Worker
from kernelscope.view.source import Source
from kernelscope.view.workspace import Pane, Setup, Workspace, values_of

DEBOUNCE_MS = 10
GRACE_MS = 70
"""How long a request has to deliver a picture before the next, so that a drag shows some."""
CANCELLED = "Cancelled"


class Controller(QObject):
    """Lives on the window's thread. Panels change things through it, and redraw on its signals."""

    source_changed = Signal()
    setup_changed = Signal()
    """The filter, the panes, their variants, the baseline or the selection."""
    reports_changed = Signal()
    swept = Signal(object, object, bool)
    """As the worker's."""
    problem = Signal(str)

    def __init__(self, session: Session, workspace: Workspace, max_pixels: int) -> None:
        super().__init__()
        self.workspace = workspace
        self.ready: Ready | None = None
        self.errands = Errands()
        self.opener = Opener(workspace, self.errands, max_pixels)
        self.opener.opened.connect(self._take_source)
        self.opener.busy_changed.connect(self.reports_changed)
        self.errands.failed.connect(self.problem)
        self._cases: dict[Pane, Case] = {}
        self._reports: dict[Case, Report] = {}
        self.measurement = 0
        """How often the ceilings have been measured again."""
        self.previous: dict[Pane, Report] = {}
        """Each pane's last good result from before its file was saved."""
        self._own: list[Variant] = []
        self._broken: dict[str, Failure] = {}
        self._sweep: Sweep | None = None
        self._wanted: dict[object, tuple[list[Question], list[Case]]] = {}
        self._replies: dict[Question, Reply | None] = {}
        self._submitted: dict[Pane, Case] = {}
        self._since_submitted = QElapsedTimer()
        self._cancelled = False
        self._debounce = QTimer(self, singleShot=True)
        self._debounce.timeout.connect(self._submit)
        self._worker = Worker(session)
        self._worker.ready.connect(self._take_catalogue)
        self._worker.reported.connect(self._take_reports)
        self._worker.swept.connect(self._take_sweep)
        self._worker.broke.connect(self._worker_broke)
        self._worker.start()

    def close(self) -> None:
        self._debounce.stop()
        self._cancelled = True
        self._worker.stop()
        self.errands.finish()

    @property
    def setup(self) -> Setup:
        return self.workspace.setup

    @property
    def source(self) -> Source | None:
        return self.opener.source

    @property
    def is_busy(self) -> bool:
        reports = map(self.report_on, self._all_cases)
        unfinished = any(report is None or report.activity for report in reports)
        unanswered = None in map(self.reply, self._questions)
        return self.is_sweeping or (not self._cancelled and (unfinished or unanswered))

    @property
    def is_sweeping(self) -> bool:
        return self._sweep is not None

    def start_sweep(self, sweep: Sweep | None) -> None:
        self._sweep = sweep
        self._worker.sweep(sweep)
        self.reports_changed.emit()

    def _take_sweep(self, sweep: Sweep, record: Record, is_finished: bool) -> None:
        if is_finished and sweep is self._sweep:
            self.start_sweep(None)
        self.swept.emit(sweep, record, is_finished)

    @property
    def parameters(self) -> list[Setting]:
        """The filter's, with sliders that suit the input's levels."""
        levels = self.source.levels if self.source else (0, 255)
        return [
            each.spanning(*levels) if isinstance(each, Real) and each.in_levels else each
            for each in self.workspace.filter.parameters
        ]

    @property
    def variants(self) -> list[Variant]:
        return [*self.ready.variants, *self._own] if self.ready else []

    def take_variants(self, variants: Sequence[Variant], path: str) -> None:
        """All of the user's, after the file at `path` has loaded. Its new ones get panes."""
        for pane in self.setup.panes:
            report = self.report(pane)
            if (
                report
                and report.case.variant.origin
                and report.verdict
                and report.case.variant not in variants
            ):
                self.previous[pane] = report
        known = {(each.filter, each.engine, each.name) for each in self._own}
        self._own = list({(v.filter, v.engine, v.name): v for v in variants}.values())
        self._broken.pop(path, None)
        new = [
            v
            for v in variants
            if v.origin[-1].path == path and (v.filter, v.engine, v.name) not in known
        ]
        if self._sweep and any(c.variant not in self.variants for c in self._sweep.plan.curves):
            self.start_sweep(None)
        name = new[-1].filter if new else self.workspace.filter_name
        if self.variants and all(each.filter != name for each in self.variants):
            name = self.variants[0].filter  # The file has dropped its filter.
        is_another, self.workspace.filter_name = name != self.workspace.filter_name, name
        for each in (each for each in new if each.filter == name):
            self.setup.show(each.engine, each.name)
        if is_another:
            self.set_filter(name)
            return
        if not self.workspace.filter.built_in:
            self.opener.prepare_again()
        self._settle_panes()
        self._request()

    def mark_broken(self, path: str, failure: Failure) -> None:
        """The file's last good version stays in its panes, as stale."""
        self._broken[path] = failure
        self.reports_changed.emit()

    def broken(self, pane: Pane) -> Failure | None:
        origin = variant.origin if (variant := self.variant(pane)) else ()
        return next((self._broken[each.path] for each in origin if each.path in self._broken), None)

    def ladder(self, engine: str) -> list[Variant]:
        return [
            each
            for each in self.variants
            if (each.filter, each.engine) == (self.workspace.filter_name, engine)
        ]

    def variant(self, pane: Pane) -> Variant | None:
        return next((each for each in self.ladder(pane.engine) if each.name == pane.variant), None)

    def case(self, pane: Pane) -> Case | None:
        return self._cases.get(pane)

    @property
    def _cuda_pane(self) -> Pane | None:
        panes = self.setup.selected, *self.setup.panes
        return next((pane for pane in panes if pane.engine == "cuda"), None)

    @property
    def cuda_case(self) -> Case | None:
        """The selected pane's if that is on the CUDA engine, or else the first that is."""
        case = self._cuda_pane and self.case(self._cuda_pane)
        return case if case and case.variant.engine == "cuda" else None

    @property
    def cuda_title(self) -> str:
        return self.setup.title(pane) if (pane := self._cuda_pane) else ""

    @property
    def cards(self) -> dict[str, Card]:
        own = self.ready and self.ready.gpu
        return ({own.name: own} if own else {}) | cards()

    @property
    def card(self) -> Card:
        own = self.ready and self.ready.gpu
        return self.cards.get(self.workspace.cards[0]) or own or cards()[USUAL_CARD]

    @property
    def other_card(self) -> Card | None:
        return self.cards.get(self.workspace.cards[1])

    def set_card(self, name: str, second: bool = False) -> None:
        self.workspace.cards[second] = name
        self.resume()
        self.setup_changed.emit()

    @property
    def _questions(self) -> list[Question]:
        return [question for questions, _ in self._wanted.values() for question in questions]

    @property
    def _all_cases(self) -> list[Case]:
        return [*self._cases.values(), *(c for _, cases in self._wanted.values() for c in cases)]

    def want(
        self,
        asker: object,
        questions: Sequence[Question],
        cases: Sequence[Case] = (),
        at_once: bool = False,
    ) -> None:
        """In place of what that panel asked before. `reports_changed` tells of the replies."""
        if self._wanted.get(asker, ([], [])) != (wanted := (list(questions), list(cases))):
            self._wanted[asker] = wanted
            if not self._cancelled:
                self._submit() if at_once else self._schedule()

    def reply(self, question: Question) -> Reply | None:
        return self._replies.get(question)

    def report_on(self, case: Case) -> Report | None:
        return self._reports.get(case)

    def evidence(self, report: Report) -> Evidence:
        """As much as has been gathered."""
        return evidence_on(report, self.card, self.reply, self.report_on, self.measurement)

    def measure_again(self) -> None:
        self.measurement += 1
        self._request()

    def report(self, pane: Pane) -> Report | None:
        """Always of the pane's present case, so a late reply can never show."""
        if (case := self._cases.get(pane)) is None:
            return None
        report = self._reports.get(case) or Report(case)
        stopped = self._cancelled and report.activity
        return replace(report, activity=CANCELLED, progress=None) if stopped else report

    def overtaken(self, pane: Pane) -> Report | None:
        """The picture of the values that a slider has just left, to draw until the next comes."""
        case, earlier = self._cases.get(pane), self._submitted.get(pane)
        if case and earlier and (case.variant, case.inputs) == (earlier.variant, earlier.inputs):
            report = self._reports.get(earlier)
            return report if report and report.has_picture else None
        return None

    @property
    def is_stopped(self) -> bool:
        return self._cancelled

    def _take_source(self, earlier: Source | None) -> None:
        if not (earlier and self.source and earlier.image.title == self.source.image.title):
            self.previous.clear()
        self.source_changed.emit()
        self._changed()

    def set_filter(self, name: str) -> None:
        self.workspace.filter_name, self._cases = name, {}
        self._settle_panes()
        self.opener.follow_filter()
        self._changed()

    def set_up(self, filter_name: str, setup: Setup, read: Callable[[], Opened]) -> None:
        """Another filter, panes and sample, all at once."""
        self.workspace.filter_name, self.workspace.setups[filter_name] = filter_name, setup
        self.opener.source, self._cases = None, {}
        self._settle_panes()
        self.opener.open(read, is_sample=True)
        self._request()

    def adopt(self, result: Result) -> bool:
        """Give a pane the result's variant and values, if that variant is here."""
        named = result.filter, result.engine, result.variant
        if all((each.filter, each.engine, each.name) != named for each in self.variants):
            return False
        if result.filter != self.workspace.filter_name:
            self.set_filter(result.filter)
        setup = self.setup
        alike = [p for p in (setup.selected, *setup.panes) if (p.engine, p.variant) == named[1:]]
        pane = next(iter(alike), setup.selected)
        setup.parameters, pane.knobs = dict(result.parameters), dict(result.knobs)
        self.set_variant(pane, result.engine, result.variant)
        return True

    def set_parameter(self, setting: Setting, value: Value) -> None:
        self.previous.clear()
        self.setup.parameters[setting.name] = setting.plain(value)
        self._changed()

    def set_knob(self, setting: Setting, value: Value) -> None:
        self.setup.selected.knobs[setting.name] = setting.plain(value)
        self._changed(self.setup.selected)

    def set_variant(self, pane: Pane, engine: str, variant: str) -> None:
        pane.engine, pane.variant, self.setup.selected = engine, variant, pane
        self._settle_panes()
        self._changed(pane)

    def select(self, pane: Pane) -> None:
        if self.setup.selected is not pane:
            self.setup.selected = pane
            self.setup_changed.emit()

    def set_baseline(self, pane: Pane) -> None:
        self.setup.baseline = pane
        self.setup_changed.emit()

    def add_pane(self) -> None:
        self.setup.add_pane()
        self.setup_changed.emit()
        self._request()

    def remove_pane(self, pane: Pane) -> None:
        self.setup.remove_pane(pane)
        self.setup_changed.emit()
        self._request()

    def reset(self) -> None:
        del self.workspace.setups[self.workspace.filter_name]
        self.setup_changed.emit()
        self._request()

    def run_in_full(self, pane: Pane) -> None:
        pane.full = True
        self._request()

    def cancel(self) -> None:
        self._debounce.stop()
        self._cancelled = True
        self._worker.submit([])
        self.start_sweep(None)

    def run_again(self) -> None:
        self.cancel()
        self._request()

    def _settle_panes(self) -> None:
        """A pane whose variant is not on its engine moves to `tuned`, or else to what there is."""
        for pane in self.setup.panes if self.ready else ():
            ladder = self.ladder(pane.engine) or self.ladder("serial")
            if ladder and self.variant(pane) is None:
                usual = next((each for each in ladder if each.name == Pane.variant), ladder[-1])
                pane.engine, pane.variant = usual.engine, usual.name
        self.setup_changed.emit()

    def _changed(self, only: Pane | None = None) -> None:
        """Asking for a full run holds for that case alone, not for every later slider move."""
        for pane in [only] if only else self.setup.panes:
            pane.full = False
        if only:
            self.previous.pop(only, None)
        self._request()

    def resume(self) -> None:
        """After Cancel, so that a new wish is not left waiting."""
        if self._cancelled:
            self._request()

    def _request(self) -> None:
        if self._cancelled:
            self._cancelled, self._reports, self._replies = False, {}, {}
        self._cases, source, definition = {}, self.source, self.workspace.filter
        if source and source.inputs and source.filter_name == definition.name:
            parameters = values_of(definition.parameters, self.setup.parameters)
            for pane in self.setup.panes:
                if variant := self.variant(pane):
                    values = parameters | values_of(variant.knobs, pane.knobs)
                    self._cases[pane] = Case.of(variant, source.inputs, values, pane.full)
        self._schedule()
        self.reports_changed.emit()

    def _schedule(self) -> None:
        if not self._debounce.isActive():
            waited = (
                self._since_submitted.elapsed() if self._since_submitted.isValid() else GRACE_MS
            )
            self._debounce.start(max(DEBOUNCE_MS, GRACE_MS - waited))

    def _submit(self) -> None:
        self._submitted = self._cases
        self._since_submitted.start()
        self._worker.submit(self._all_cases, self._questions)

    def _take_catalogue(self, ready: Ready) -> None:
        self.ready = ready
        self._settle_panes()
        if not self._cancelled:
            self._request()

    def _take_reports(
        self, reports: dict[Case, Report], replies: dict[Question, Reply | None]
    ) -> None:
        if not self._cancelled:
            self._reports, self._replies = reports, replies
            self.reports_changed.emit()

    def _worker_broke(self, reason: str) -> None:
        self._cancelled, self._sweep = True, None
        self.reports_changed.emit()
        self.problem.emit(reason)
