"""Zooms to the pixel where the selected pane differs most from the reference or the baseline."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.tolerance import amount_text
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.panes.board import Board
from kernelscope.viewmodel.difference import Counterpart, Worst
from kernelscope.viewmodel.scene import worst_of


class WorstPixel(QObject):
    """The controller that finds the largest error in the background, and zooms to it."""

    found = Signal(str)
    told = Signal(str)
    """Emitted with the reason when there is no such pixel."""

    def __init__(self, controller: Controller, board: Board) -> None:
        super().__init__(controller)
        self._controller, self._board = controller, board

    def find(self) -> None:
        state = self._controller.state(self._controller.setup.selected)
        if state is None or (output := state.output) is None:
            return
        other = self._board.counterpart(state)
        if other is None or other.crop != state.crop:
            reason = "ran on another part of the image" if other else "is not ready yet"
            self.told.emit(f"The {self._board.against} {reason}.")
            return
        search = partial(worst_of, state, output, other)
        self._controller.drawing.run("worst pixel", search, partial(self._go_to, output, other))

    def _go_to(self, output: Array, other: Counterpart, worst: Worst) -> None:
        if worst.amount == 0:
            self.told.emit(f"No pixel of the selected pane differs from the {other.name}.")
            return
        if worst.page is not None:
            self._board.input.slice.setValue(worst.page)
        self._board.viewport.close_up(worst.row, worst.col)
        amount = "differs" if other.mismatches else amount_text(worst.amount, output)
        place = f"row {worst.row}, column {worst.col}"
        self.found.emit(f"Worst pixel: {place}, {amount} from the {other.name}")
