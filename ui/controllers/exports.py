"""Getting results out of the window: files, Markdown, and the picture of the panes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer, QObject, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QWidget

from kernelscope.engines.core.errors import InputError
from kernelscope.io.write import replacing
from kernelscope.result import Result, with_speedup
from kernelscope.results.export import FORMATS, export, markdown_of
from kernelscope.results.file import Record
from kernelscope.results.plotting import usual_plots
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.controllers.sweeps import Sweeps
from kernelscope.ui.panes.board import Board
from kernelscope.ui.panes.snapshot import snapshot
from kernelscope.ui.tabs.drawer import Drawer
from kernelscope.ui.tabs.sweep import SweepTab
from kernelscope.ui.widgets.dialogs import ask_for_file, ask_where_to_save

Deliver = Callable[[Record, bool], None]
"""Takes the results, and whether they are final. Those so far come first, and at once."""


def _write_png(picture: QImage, path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise InputError(f"the picture is saved as PNG, so end its name in .png, not {path.name}")
    picture.save(encoded := QBuffer(), "PNG")  # type: ignore[call-overload]
    with replacing(path) as file:
        file.write(encoded.data().data())


class Sharing(QObject):
    """Saves and copies results: the sweep's while its tab is in front, and otherwise the panes'."""

    told = Signal(str)

    def __init__(
        self, window: QWidget, controller: Controller, sweeps: Sweeps, board: Board, drawer: Drawer
    ) -> None:
        super().__init__(window)
        self._window, self._controller = window, controller
        self._sweeps, self._board, self._drawer = sweeps, board, drawer

    def _export(self) -> Callable[[Deliver], None] | None:
        """A function that delivers the present results, or None if there are none."""
        controller, swept = self._controller, self._sweeps.record
        if isinstance(self._drawer.current, SweepTab) and swept and swept.results:
            return lambda deliver: deliver(swept, True)
        states = filter(None, map(controller.state, controller.setup.panes))
        cases = [each.case for each in states if each.has_verdict or each.failure]
        if not (cases and controller.ready and controller.source):
            controller.problem.emit("there are no results yet")
            return None
        empty = Record([], controller.ready.machine, controller.source.image.title)
        baseline = controller.case(controller.setup.baseline)

        diagnosis = controller.diagnosis(cases)

        def take(deliver: Deliver, results: list[Result], is_last: bool) -> None:
            base = results[cases.index(baseline)] if baseline in cases else None
            deliver(replace(empty, results=[with_speedup(each, base) for each in results]), is_last)

        def begin(deliver: Deliver) -> None:
            self.told.emit("Gathering the findings…")
            controller.requests.start(diagnosis, partial(take, deliver))
            if controller.requests.is_stopped:
                controller.requests.cancel(diagnosis)

        return begin

    def ask_to_export(self, first: str) -> None:
        """`first` is the extension that is offered first."""
        if (begin := self._export()) is None:
            return
        tab, controller = self._drawer.current, self._controller
        in_front = tab.plots

        def write(path: Path, record: Record, is_final: bool) -> None:
            if is_final:
                usual = usual_plots(record) if tab.adds_to_usual_plots or not in_front else []
                self._save(path, partial(export, record, path, [*usual, *in_front]))

        def save(path: Path) -> None:
            begin(partial(write, path))

        stem = controller.workspace.folder / f"{controller.workspace.filter_name}-results"
        formats = {first: FORMATS[first]} | FORMATS
        ask_where_to_save(self._window, "Save the results", stem, formats, save)

    def _save(self, path: Path, write: Callable[[], None]) -> None:
        done = f"Saved {path}"
        self._controller.background.run(("saving", path), write, lambda _: self.told.emit(done))

    def copy_picture(self) -> None:
        QApplication.clipboard().setImage(snapshot(self._controller, self._board))
        self.told.emit("The picture of the panes is on the clipboard.")

    def ask_to_save_picture(self) -> None:
        picture, workspace = snapshot(self._controller, self._board), self._controller.workspace

        def save(path: Path) -> None:
            self._save(path, partial(_write_png, picture, path))

        stem = workspace.folder / f"{workspace.filter_name}-panes"
        ask_where_to_save(self._window, "Save the picture", stem, {".png": "PNG"}, save)

    def copy_markdown(self) -> None:
        clipboard = QApplication.clipboard()
        held = clipboard.text()

        def copy(record: Record, is_final: bool) -> None:
            nonlocal held
            if clipboard.text() == held:  # The user may have copied something else meanwhile.
                clipboard.setText(held := markdown_of(record))
                if is_final:
                    self.told.emit("The results are on the clipboard, as Markdown.")

        if begin := self._export():
            begin(copy)

    def ask_for_baseline(self) -> None:
        def lay_over(paths: Sequence[Path]) -> None:
            self._sweeps.open(paths[0], as_baseline=True)

        title, folder = "Lay results over the sweep", self._controller.workspace.folder
        ask_for_file(self._window, title, folder, "Results (*.json)", lay_over)
