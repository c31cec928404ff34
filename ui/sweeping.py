"""Starts sweeps of the window's panes, and holds the results that the Sweep tab shows."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from kernelscope.engines.errors import InputError
from kernelscope.engines.image import Image
from kernelscope.engines.settings import Setting
from kernelscope.files.opening import Opened
from kernelscope.records.plotting import can_overlay
from kernelscope.records.record import SIZE, Record, SweptAxis, read_record
from kernelscope.results import Result
from kernelscope.sweeps.ranges import INPUT_SIZE, resized
from kernelscope.sweeps.search import Search
from kernelscope.sweeps.sweep import Curve, Plan, Sweep
from kernelscope.ui.controller import Controller
from kernelscope.view.examples import Example
from kernelscope.view.workspace import Pane, values_of


class Sweeps(QObject):
    changed = Signal()
    begun = Signal(str, str)
    """The tab to show, and the metric, if any."""
    told = Signal(str)

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.record: Record | None = None
        self.baseline: Record | None = None
        self.file_name = ""
        """Where the record was read from one."""
        self._controller = controller
        self._sweep: Sweep | None = None
        self._example: Example | None = None
        self._resized: tuple[Opened, Sequence[Image]] | None = None
        """What a click on a size opened, and the whole images, which the next sweep starts from."""
        controller.swept.connect(self._take)
        controller.opener.results_dropped.connect(self.open)
        controller.source_changed.connect(self._go_on_with_example)

    @property
    def is_running(self) -> bool:
        return self._controller.is_sweeping

    def settings(self) -> dict[str, Setting]:
        """What can be swept, the selected pane's knobs first."""
        controller = self._controller
        variants = map(controller.variant, (controller.setup.selected, *controller.setup.panes))
        knobs = [knob for each in variants if each for knob in each.knobs]
        return {each.name: each for each in (*knobs, *controller.parameters, INPUT_SIZE)}

    def _curve(self, pane: Pane) -> Curve | None:
        controller, variant = self._controller, self._controller.variant(pane)
        if variant is None:
            return None
        settings = *controller.parameters, *variant.knobs
        values = values_of(settings, controller.setup.parameters | pane.knobs)
        return Curve(variant, {each.name: each.plain(values[each.name]) for each in settings})

    def _curves(self, names: Sequence[str]) -> list[Curve]:
        """The panes that have these settings, and differ in some other way."""
        controller = self._controller
        curves: dict[object, Curve] = {}
        setup, has_gpu = controller.setup, controller.ready and controller.ready.gpu
        for curve in map(self._curve, [setup.selected] * (len(names) > 1) + setup.panes):
            if curve and all(name in curve.settings() for name in names):
                rest = (item for item in curve.values.items() if item[0] not in names)
                curves.setdefault((curve.variant, *rest), curve)
        timed = [each for each in curves.values() if has_gpu or each.variant.engine != "cuda"]
        return (timed or list(curves.values()))[: 1 if len(names) > 1 else None]

    def _begin(self, kind: type[Sweep], curves: Sequence[Curve], axes: Sequence[SweptAxis]) -> bool:
        controller, source, ready = (
            self._controller,
            self._controller.source,
            self._controller.ready,
        )
        try:
            if not (source and source.inputs and ready) or controller.opener.is_busy:
                raise InputError("there is nothing to sweep until the panes have an input")
            if not curves:
                raise InputError(f"no pane has {' and '.join(axis.name for axis in axes)}")
            images = source.used
            if (
                self._resized
                and self._resized[0] is source.opened
                and any(a.name == SIZE for a in axes)
            ):
                images = self._resized[1]
            plan = Plan(
                images,
                curves,
                axes,
                controller.card,
                ready.machine,
                max_pixels=controller.opener.max_pixels,
            )
            self._sweep = kind(plan)
        except InputError as error:
            controller.problem.emit(str(error))
            return False
        self.record, self.file_name = self._sweep.record(), ""
        controller.start_sweep(self._sweep)
        self.changed.emit()
        return True

    def start(self, axes: Sequence[SweptAxis]) -> None:
        if self._begin(Sweep, self._curves([axis.name for axis in axes]), axes):
            self.begun.emit("Sweep", "")

    def find_best(self) -> None:
        curve = self._curve(self._controller.setup.selected)
        if curve and self._begin(Search, [curve], []):
            self.begun.emit("Sweep", "")

    def _take(self, sweep: Sweep, record: Record, is_finished: bool) -> None:
        if sweep is self._sweep:
            self.record = record
            is_still_wanted = self._curve(self._controller.setup.selected) in sweep.plan.curves
            if is_finished and is_still_wanted and record.sweep and record.sweep.best is not None:
                self.apply(record.results[record.sweep.best])
        self.changed.emit()

    def apply(self, result: Result) -> None:
        """Set the sliders to a point's values."""
        controller, sweep = self._controller, self._sweep
        if not controller.adopt(result):
            controller.problem.emit(
                f"{result.filter} has no {result.engine} variant '{result.variant}' here"
            )
        elif sweep and result.shape and any(axis.name == SIZE for axis in sweep.axes):
            images, size = sweep.plan.images, (result.shape[-1], result.shape[-2])
            if result.status != "skipped":
                controller.opener.open(partial(self._resize, images, size))

    def _resize(self, images: Sequence[Image], size: tuple[int, int]) -> Opened:
        opened = Opened([resized(each, size) for each in images])
        self._resized = opened, images
        return opened

    def open(self, path: Path, as_baseline: bool = False) -> None:
        def opened(record: Record) -> None:
            if not as_baseline:
                self._controller.start_sweep(None)
                self._sweep, self.record, self.file_name = None, record, path.name
                self._controller.workspace.note_opened(path)
            elif self.record is None or can_overlay(self.record, record):
                self.baseline = record
            else:
                self._controller.problem.emit(f"{path.name} has no points on this sweep's one axis")
            self.changed.emit()
            self.begun.emit("Sweep", "")

        self._controller.errands.run("results", partial(read_record, path), opened)

    def drop_baseline(self) -> None:
        self.baseline = None
        self.changed.emit()

    def open_example(self, example: Example) -> None:
        controller, self._example = self._controller, example
        if controller.ready is None:
            controller.setup_changed.connect(self._open_when_ready)
            return
        controller.start_sweep(None)
        controller.set_up(example.filter, example.setup(bool(controller.ready.gpu)), example.open)

    def _open_when_ready(self) -> None:
        if self._controller.ready:
            self._controller.setup_changed.disconnect(self._open_when_ready)
            if self._example:
                self.open_example(self._example)

    def _go_on_with_example(self) -> None:
        controller, example = self._controller, self._example
        if example is None or controller.ready is None:
            return
        self._example, pane = None, controller.setup.selected
        if controller.workspace.filter_name != example.filter:
            return  # The user has moved on.
        others = [
            Curve(each, {})
            for name in example.filters
            for each in controller.ready.variants
            if (each.filter, each.engine, each.name) == (name, pane.engine, pane.variant)
        ]
        self._begin(Sweep, others or self._curves(list(example.sweep)), example.axes)
        self.begun.emit(example.tab, example.metric or "")
        self.told.emit(example.text)
