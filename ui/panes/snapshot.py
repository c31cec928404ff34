"""The panes side by side with their captions, as one picture to copy or save."""

import math

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QFrame, QGridLayout, QSizePolicy

from kernelscope.results import format as wording
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.panes.board import Board
from kernelscope.ui.panes.view import PaneView
from kernelscope.ui.panes.viewport import Viewport
from kernelscope.ui.widgets.basic import label

SIDE, LEAST_HEIGHT, MOST_COLUMNS = 512, 140, 4


def heading_of(controller: Controller) -> str:
    """The filter, its parameters and any display settings, which all the pictures share."""
    states = filter(None, map(controller.state, controller.setup.panes))
    parameters = next((wording.settings_text(each.result.parameters) for each in states), "")
    levels, gamma, _ = controller.display
    levels = levels or (controller.source.levels if controller.source else None)
    shown = f"levels {levels.black:g} to {levels.white:g}" if levels else ""
    parts = controller.workspace.filter.title, parameters, shown
    return " · ".join(filter(None, parts)) + ("" if gamma == 1 else f", gamma {gamma:g}")


def captions_of(controller: Controller, board: Board) -> list[tuple[str, str]]:
    """The text above and below the input's picture, and then each pane's."""
    captions = [(f"Input: {board.input.name.text()}", board.input.summary.text())]
    for pane, frame in board.frames.items():
        knobs = wording.knobs_text(state.result) if (state := controller.state(pane)) else ""
        figures = frame.verdict.text(), frame.time.text(), frame.gain.text()
        title = ", ".join(filter(None, (f"{pane.engine} {pane.variant}", knobs)))
        captions.append((title, "   ".join(filter(None, figures)) + f"\n{frame.detail.text()}"))
    return captions


def snapshot(controller: Controller, board: Board) -> QImage:
    """Draw what the panes show, at a size of its own whatever the window's."""
    seen, shared = board.input.view.size(), board.viewport
    size = (seen if shared.zoom else shared.size).toSizeF()
    size *= SIDE / max(size.width(), size.height())
    viewport, sheet = Viewport(), QFrame()
    viewport.show_input(shared.size)
    viewport.look_at(shared.centre, shared.zoom and shared.zoom * size.width() / seen.width())
    viewport.wipe, viewport.selection = shared.wipe, shared.selection
    sheet.setProperty("role", "sheet")
    grid, frames = QGridLayout(sheet), [board.input, *board.frames.values()]
    columns = math.ceil(len(frames) / math.ceil(len(frames) / MOST_COLUMNS))
    grid.addWidget(label(heading_of(controller), "muted"), 0, 0, 1, columns)
    for number, (above, below) in enumerate(captions_of(controller, board)):
        source, view = frames[number].view, PaneView(viewport)
        view.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        view.setFixedSize(size.toSize().expandedTo(QSize(SIDE // 2, LEAST_HEIGHT)))
        view.backdrop, view.notice = source.backdrop, source.notice
        view.show_scene(source.scene)
        if source.is_stale:
            view.fade()
        row, col = divmod(number, columns)
        parts = label(above, "heading", wrap=True), view, label(below, wrap=True)
        for line, part in enumerate(parts, 1 + 3 * row):
            part.setFixedWidth(view.width())
            grid.addWidget(part, line, col, Qt.AlignmentFlag.AlignTop)
    picture = sheet.grab().toImage()
    sheet.deleteLater()
    return picture
