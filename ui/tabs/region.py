"""Each picture's statistics, error and profile in a rectangle or along a line."""

import html
from collections.abc import Hashable, Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QHBoxLayout, QSpinBox, QTextBrowser, QWidget

from kernelscope.io.opening import Opened
from kernelscope.plots.spec import Plot
from kernelscope.scheduler.state import JobState
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.panes.board import Board
from kernelscope.ui.tabs.base import Tab
from kernelscope.ui.theme import colours
from kernelscope.ui.widgets.basic import Choices, ClippedLabel, button, label, row_of, tip
from kernelscope.ui.widgets.plot_view import PlotView
from kernelscope.viewmodel.difference import Counterpart
from kernelscope.viewmodel.region import (
    Plane,
    Selection,
    Shape,
    Statistics,
    cut_out,
    measure,
    profile_plot,
)
from kernelscope.viewmodel.scene import plane_of
from kernelscope.viewmodel.workspace import TabId

CHANNELS = "all channels", "red", "green", "blue"
EMPTY = "Choose Rectangle or Line, and drag on any picture."
HEADINGS = "", "Mean", "SD", "Min", "Max", "Mean error", "RMS error", "Worst"


def _number(value: float, sign: str = "") -> str:
    return (
        f"{value:{sign},.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:{sign if value else ''}.4g}"
    )


def _cells(found: Statistics | None) -> list[str]:
    if found is None:
        return ["–"] * (len(HEADINGS) - 1)
    figures = [_number(each) for each in (found.mean, found.deviation, found.least, found.most)]
    if errors := found.errors:
        rounded = (float(f"{each:.3g}") for each in errors[:2])
        return [*figures, *map(_number, rounded, ("+", "")), _number(errors.largest, "+")]
    return [*figures, "", "", ""]


def _measured(
    selection: Selection,
    names: Sequence[str],
    source: Plane,
    panes: Sequence[tuple[JobState, Counterpart | None] | None],
    page: int,
    channel: int | None,
) -> tuple[list[Statistics | None], Plot]:
    planes = [source, *(each and plane_of(*each, page) for each in panes)]
    found = [each and measure(selection, each, channel) for each in planes]
    return found, profile_plot(selection, names, found)


class RegionTab(Tab):
    """A table and a profile of the real values in the selection."""

    title = TabId.REGION
    help = "Each pane's statistics, error and profile in a rectangle or along a line"
    wanted_height = 225

    def __init__(self, controller: Controller, board: Board) -> None:
        super().__init__(controller)
        self._board, self._viewport = board, board.viewport
        self.found: list[Statistics | None] = []
        self.size_text, self.channel = ClippedLabel("heading"), Choices("Channel")
        self.channel.offer(CHANNELS)
        self.channel.activated.connect(self.update_tab)
        self.ends = [self._end(name) for name in ("Row", "Column", "Last row", "Last column")]
        self.use = button("Use as input", "Run every pane on this rectangle alone", self._use)
        self.clear = button("Clear", "Remove the selection", partial(self._viewport.select, None))
        self.table, self.profile = QTextBrowser(), PlotView("Profile")
        self.table.setAccessibleName("Statistics")
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        row, col, end_row, end_col = self.ends
        self._controls: list[QWidget] = [
            *(label("rows", "muted"), row, label("to", "muted"), end_row),
            *(label("columns", "muted"), col, label("to", "muted"), end_col),
        ]
        middle = QHBoxLayout()
        middle.addWidget(self.table, 6)
        middle.addWidget(self.profile, 5)
        self.column.addLayout(
            row_of(self.size_text, *self._controls, self.channel, self.use, self.clear)
        )
        self.column.addLayout(middle, 1)
        self._viewport.changed.connect(self.update_tab)
        board.view_changed.connect(self.update_tab)

    def _end(self, name: str) -> QSpinBox:
        box = QSpinBox()
        box.setKeyboardTracking(False)
        box.setAccessibleName(name)
        box.setToolTip(tip("Counted from 0. Both ends are included."))
        box.valueChanged.connect(self._typed)
        return box

    def _typed(self) -> None:
        old = self._viewport.selection
        shape = self._viewport.tool or (old.shape if old else Shape.RECTANGLE)
        self._viewport.select(Selection(shape, *(box.value() for box in self.ends)))
        self._viewport.take_tool(None)

    def _use(self) -> None:
        source, selection = self.controller.source, self._viewport.selection
        if source and selection:
            self.controller.opener.choose(lambda: Opened(cut_out(source.opened.images, selection)))

    def _panes(self) -> list[tuple[JobState, Counterpart | None] | None]:
        states = map(self.controller.state, self.controller.setup.panes)
        return [(s, self._board.counterpart(s)) if s and s.has_picture else None for s in states]

    def cache_key(self) -> Hashable:
        arrays = (p and (id(p[0].output), p[1] and id(p[1].array)) for p in self._panes())
        shown = (
            self._board.input.slice.value(),
            self.channel.currentIndex(),
            id(self.controller.source),
        )
        return self._viewport.selection, *shown, *arrays, *self.controller.setup.short_names

    def refresh(self) -> None:
        controller, selection = self.controller, self._viewport.selection
        source, size = controller.source, self._viewport.size
        for number, box in enumerate(self.ends):
            with QSignalBlocker(box):
                box.setMaximum((size.width() if number % 2 else size.height()) - 1)
                box.setValue(int(selection[number + 1]) if selection else 0)
        self.size_text.show_text(
            f"{selection.shape.title()}, {selection.text}" if selection else ""
        )
        self.use.setEnabled(bool(selection and selection.shape == Shape.RECTANGLE))
        self.clear.setEnabled(selection is not None)
        self.channel.setVisible(bool(source and source.pages.ndim == 4))
        self.table.setVisible(selection is not None)
        if source is None or selection is None:
            controller.drawing.drop(self)
            self.found = []
            self.profile.show_plot(None, EMPTY)
            return
        page, at = self._board.input.slice.value(), self.channel.currentIndex()
        names, plane = ["input", *controller.setup.short_names], Plane(source.pages[page])
        given = selection, names, plane, self._panes(), page, at - 1 if at else None
        controller.drawing.run(self, partial(_measured, *given), partial(self._show, names))

    def _show(self, names: Sequence[str], measured: tuple[list[Statistics | None], Plot]) -> None:
        (self.found, plot), theme = measured, colours()

        def line(cells: Sequence[str], colour: str) -> str:
            name, *figures = map(html.escape, cells)
            rest = "".join(f'<td align="right">{each}</td>' for each in figures)
            return f'<tr style="color: {colour}"><td>{name}</td>{rest}</tr>'

        pairs = list(zip(names, self.found, strict=True))
        rows = (line([name, *_cells(each)], theme.text) for name, each in pairs)
        notes = [f"Errors are the output less the {self._board.against}."]
        if unchecked := [n for n, each in pairs if each and each.errors and each.errors.is_partial]:
            notes.append(f"They cover only the tiles checked so far in {', '.join(unchecked)}.")
        if cropped := [name for name, each in pairs if each and each.is_partial]:
            notes.append(f"Only part of the selection was run in {', '.join(cropped)}.")
        notes += (
            f"{name}: {each.non_finite:,} NaN or infinite values are left out."
            for name, each in pairs
            if each and each.non_finite
        )
        self.table.setHtml(
            f'<table width="99%" cellpadding="1">{line(HEADINGS, theme.muted)}{"".join(rows)}'
            f'</table><p style="color: {theme.muted}">{html.escape(" ".join(notes))}</p>'
        )
        self.profile.show_plot(plot)
