"""Opens a worked example: its panes and sample, and then its sweep."""

from PySide6.QtCore import QObject, Signal

from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.controllers.sweeps import ShownSweep, Sweeps
from kernelscope.viewmodel.examples import Example
from kernelscope.workflows.sweep import Curve


class Examples(QObject):
    """The controller that sets up a worked example and starts its sweep."""

    shown = Signal(object)
    """Emitted with the Example, once its input is open and any sweep has begun."""
    left = Signal(str)
    """Emitted with the example's text, when the panes are no longer its own."""

    def __init__(self, controller: Controller, sweeps: Sweeps) -> None:
        super().__init__(controller)
        self._controller, self._sweeps = controller, sweeps
        self._example: Example | None = None
        """The example that is waiting for the list of variants, or for its sample image."""
        self.current: Example | None = None
        controller.setup_changed.connect(self._notice_leaving)
        controller.requests.ready.connect(self._set_up)
        controller.source_changed.connect(self._sweep)

    def open(self, example: Example) -> None:
        self._example = example
        self._set_up()

    def restore(self, example: Example | None) -> None:
        self._leave()
        self._example, self.current = None, example
        if example:
            self.shown.emit(example)

    def _set_up(self) -> None:
        controller, example = self._controller, self._example
        if example and controller.ready:
            controller.choosing.emit()
            self._sweeps.restore(ShownSweep(None, None, None, ""))
            setup = example.setup(has_gpu=controller.gpus.installed is not None)
            controller.set_up(example.filter, setup, example.open)

    def _sweep(self) -> None:
        controller, example = self._controller, self._example
        if example is None or controller.ready is None:
            return
        self._example = None
        if controller.workspace.filter_name != example.filter:
            return  # The user has moved on.
        pane = controller.setup.selected
        others = (controller.variants.get(f, pane.engine, pane.variant) for f in example.filters)
        if example.sweep:
            curves = [Curve(each, {}) for each in others if each]
            self._sweeps.start(example.axes, curves, is_choice=False)
        self.current = example
        self.shown.emit(example)

    def _notice_leaving(self) -> None:
        if self.current and self.current.filter != self._controller.workspace.filter_name:
            self._leave()

    def _leave(self) -> None:
        if example := self.current:
            self.current = None
            self.left.emit(example.text)
