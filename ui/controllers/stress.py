"""Stresses the selected pane's variant, and opens the input that it fails on."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from kernelscope.io.opening import Opened
from kernelscope.result import result_for
from kernelscope.ui.controllers.controller import Controller
from kernelscope.viewmodel.workspace import Pane, values_of
from kernelscope.workflows.stress import Stress, StressResult, outcome_text


class Stressing(QObject):
    """Runs a stress test on the selected pane, and reports its result."""

    told = Signal(str)
    progressed = Signal(str)

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._controller = controller
        self._stress: Stress | None = None
        controller.setup_changed.connect(self._cancel_if_edited)

    def start(self) -> None:
        controller, pane = self._controller, self._controller.setup.selected
        case, source = controller.case(pane), controller.source
        if case is None or source is None:
            return
        settings = *case.filter.parameters, *case.variant.knobs
        values = values_of(settings, controller.setup.parameters | pane.knobs)
        controller.resume()
        controller.requests.cancel(self._stress)
        self._stress = stress = Stress(case, source.used, values)
        controller.requests.start(stress, partial(self._take, stress, pane))

    def _cancel_if_edited(self) -> None:
        if self._stress and self._stress.variant not in self._controller.variants:
            self._controller.requests.cancel(self._stress)

    def _take(self, stress: Stress, pane: Pane, outcome: StressResult, is_last: bool) -> None:
        self.progressed.emit("" if is_last else f"{stress.progress.label}…")
        if not is_last:
            return
        controller, self._stress = self._controller, None
        text, failing = outcome_text(stress.variant, outcome), outcome.failing
        is_shown = stress.variant.filter == controller.workspace.filter_name
        if failing and is_shown and not failing.is_given:
            result = result_for(failing.case)
            controller.choosing.emit()
            controller.setup.parameters, pane.knobs = result.parameters, result.knobs
            controller.setup_changed.emit()
            controller.opener.open(lambda: Opened(failing.images), is_sample=True)
            text += " That input, the smallest that failed, is now in the panes."
        self.told.emit(text)
