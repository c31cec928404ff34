"""Back and Forward: what the window showed before each of the user's choices."""

from copy import deepcopy
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from kernelscope.case import Case
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.controllers.examples import Examples
from kernelscope.ui.controllers.sweeps import ShownSweep, Sweeps
from kernelscope.ui.panes.board import Board
from kernelscope.ui.tabs.drawer import Drawer
from kernelscope.viewmodel.colormaps import Display
from kernelscope.viewmodel.examples import Example
from kernelscope.viewmodel.loaded_input import LoadedInput
from kernelscope.viewmodel.region import Selection
from kernelscope.viewmodel.scene import Mode
from kernelscope.viewmodel.workspace import Setup, TabId

MOST_STEPS = 20
KEPT_STEPS = 4
"""The nearest steps keep their outputs and times. Those further back are run again."""
MOST_BYTES = 2**30
"""The limit on what the steps' inputs and outputs hold together, unless there is only one."""


class _Step(NamedTuple):
    """The window's state at one moment."""

    filter_name: str
    setups: dict[str, Setup]
    source: LoadedInput | None
    display: Display
    cases: list[Case]
    sweep: ShownSweep
    example: Example | None
    tab: TabId
    mode: Mode
    selection: Selection | None


def _bytes_held(steps: list[_Step]) -> int:
    """A source holds its pixels twice, and a case an output, a repeat and a reference."""
    sources = {step.source for step in steps if step.source}
    cases = {case for step in steps[-KEPT_STEPS:] for case in step.cases}
    opened = sum(image.pixels.nbytes for source in sources for image in source.opened.images)
    return 2 * opened + 3 * sum(case.inputs.arrays[0].nbytes for case in cases)


class History(QObject):
    """Stores the window's state before each choice, and restores it."""

    changed = Signal()

    def __init__(
        self,
        controller: Controller,
        sweeps: Sweeps,
        examples: Examples,
        board: Board,
        drawer: Drawer,
    ) -> None:
        super().__init__(controller)
        self.earlier: list[_Step] = []
        self.later: list[_Step] = []
        self._controller, self._sweeps, self._examples = controller, sweeps, examples
        self._board, self._drawer = board, drawer
        controller.choosing.connect(self._remember)

    def _now(self) -> _Step:
        controller = self._controller
        return _Step(
            controller.workspace.filter_name,
            deepcopy(controller.workspace.setups),
            controller.source,
            controller.display,
            list(controller.requests.cases.values()),
            self._sweeps.shown,
            self._examples.current,
            self._drawer.current.title,
            self._board.mode,
            self._board.viewport.selection,
        )

    def _remember(self) -> None:
        self.earlier, self.later = [*self.earlier, self._now()][-MOST_STEPS:], []
        while len(self.earlier) > 1 and _bytes_held(self.earlier) > MOST_BYTES:
            del self.earlier[0]
        self._keep_results()

    def _keep_results(self) -> None:
        near = *self.earlier[-KEPT_STEPS:], *self.later[-KEPT_STEPS:]
        self._controller.requests.kept = {case for step in near for case in step.cases}
        self.changed.emit()

    def back(self) -> None:
        self._move(self.earlier, self.later)

    def forward(self) -> None:
        self._move(self.later, self.earlier)

    def _move(self, towards: list[_Step], away: list[_Step]) -> None:
        controller = self._controller
        step = towards.pop()
        if controller.ready and not controller.variants.variants_of(step.filter_name):
            controller.problem.emit(f"the filter {step.filter_name} is no longer in its file")
        else:
            away.append(self._now())
            self._examples.restore(None)
            self._sweeps.restore(step.sweep)
            controller.restore(step.filter_name, step.setups, step.source, step.display)
            self._examples.restore(step.example)
            self._drawer.show_tab(step.tab)
            self._board.set_mode(step.mode)
            self._board.viewport.select(step.selection)
        self._keep_results()
