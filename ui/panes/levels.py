"""The one control of every pane's display: black and white points, gamma and a colour map."""

import math
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QEvent, QSignalBlocker, Qt
from PySide6.QtWidgets import QComboBox, QFrame, QLineEdit, QSizePolicy, QSlider, QVBoxLayout

from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.widgets.basic import button, label, row_of, tip
from kernelscope.viewmodel.colormaps import BYTES, TABLES, ColourMap
from kernelscope.viewmodel.levels import Levels, to_bytes

if TYPE_CHECKING:
    from kernelscope.ui.canvases.histogram import HistogramCanvas

GAMMAS = 0.25, 0.33, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.8, 2.2, 2.5, 3, 4


class LevelsPanel(QFrame):
    """A narrow panel with the input's histogram. It changes only how values are shown."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.canvas: HistogramCanvas | None = None
        self.white, self.black = self._field("White"), self._field("Black")
        self.auto = button("Auto", "Choose black and white from the input", self._reset)
        self.gamma, self._gamma_text = QSlider(Qt.Orientation.Horizontal), label(role="muted")
        self.gamma.setMaximum(len(GAMMAS) - 1)
        self.gamma.setAccessibleName("Gamma")
        self.gamma.setToolTip(tip("Gamma. Above 1, it brightens the middle tones."))
        self.gamma.valueChanged.connect(lambda at: controller.set_display(gamma=GAMMAS[at]))
        self.colour_map = QComboBox()
        self.colour_map.addItems(list(ColourMap))
        self.colour_map.setAccessibleName("Colour map")
        self.colour_map.setToolTip(tip("The colours that grey pictures are shown in"))
        self.colour_map.textActivated.connect(
            lambda name: controller.set_display(colour_map=ColourMap(name))
        )
        for part in self.auto, self.gamma, self.colour_map:
            part.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._column = column = QVBoxLayout(self)
        column.setContentsMargins(4, 7, 4, 4)
        column.setSpacing(3)
        column.setSizeConstraint(QVBoxLayout.SizeConstraint.SetNoConstraint)
        column.addLayout(row_of(None, label("Levels", "heading"), None))
        column.addWidget(self.white)
        column.addStretch()
        for each in self.black, self.auto, self._gamma_text, self.gamma, self.colour_map:
            column.addWidget(each)
        self.setProperty("role", "card")
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("inverted") + 36)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Ignored)
        controller.source_changed.connect(self._show)
        controller.display_changed.connect(self._show)
        self._show()

    def _field(self, name: str) -> QLineEdit:
        field = QLineEdit(alignment=Qt.AlignmentFlag.AlignCenter)
        field.setProperty("role", "value")
        field.setAccessibleName(f"{name} point")
        field.setToolTip(tip(f"The value that shows as {name.lower()}"))
        field.editingFinished.connect(self._typed)
        return field

    def _reset(self) -> None:
        self._controller.set_display(levels=None, gamma=1)

    def _typed(self) -> None:
        source, fields = self._controller.source, (self.black, self.white)
        if source is None or not any(each.isModified() for each in fields):
            return
        try:
            black, white = (
                float(field.text().replace(",", ".")) if field.isModified() else old
                for field, old in zip(
                    fields, self._controller.display.levels or source.levels, strict=True
                )
            )
        except ValueError:
            black = white = math.nan
        if 0 < white - black < math.inf:
            self._controller.set_display(levels=Levels(black, white))
        else:
            self._controller.problem.emit("the levels must be numbers, with black below white")
            self._show()

    def _dragged(self, levels: Levels) -> None:
        source, (black, white) = self._controller.source, levels
        if source and source.pages.dtype.kind != "f":
            black, white = round(black), max(round(white), round(black) + 1)
        self._controller.set_display(levels=Levels(black, white))

    def _show(self) -> None:
        source, display = self._controller.source, self._controller.display
        with QSignalBlocker(self.gamma):
            self.gamma.setValue(GAMMAS.index(display.gamma))
        self._gamma_text.setText(f"γ {display.gamma:g}")
        self.colour_map.setCurrentText(display.colour_map)
        self.auto.setEnabled(display.levels is not None or display.gamma != 1)
        if source is None:
            return
        levels = display.levels or source.levels
        # A narrow range far from zero needs more digits to tell its ends apart.
        digits = 5 + max(0, int(math.log10(max(map(abs, levels)) / (levels.white - levels.black))))
        for field, value in zip((self.black, self.white), levels, strict=True):
            field.setText(f"{value:.{digits}g}")
            field.setCursorPosition(0)
        if self.canvas is None:
            from kernelscope.ui.canvases.histogram import HistogramCanvas

            self.canvas = HistogramCanvas()
            self.canvas.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            self.canvas.setToolTip(tip("The input's histogram. Drag its black and white points."))
            self.canvas.dragged.connect(self._dragged)
            self._column.insertWidget(2, self.canvas, 1)
        ramp = to_bytes(np.arange(256, dtype=np.uint8), BYTES, display.gamma)
        table = TABLES.get(display.colour_map)
        self.canvas.show_levels(source.histogram, levels, ramp if table is None else table[ramp])

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.canvas:
            self._show()
