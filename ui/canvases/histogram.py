"""An upright histogram with two lines to drag: the black point and the white point."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, QSignalBlocker, Signal
from PySide6.QtGui import QColor

from kernelscope.engines.core.image import Array
from kernelscope.ui.canvases import leave_to_parent, set_background
from kernelscope.ui.theme import colours
from kernelscope.viewmodel.levels import Histogram, Levels

RAMP_WIDTH = 0.2
"""The width of the strip of colours, beside bars that are at most 1 long."""


class HistogramCanvas(pg.GraphicsView):  # type: ignore[misc]
    """The input's histogram, beside the colour that each value is shown in."""

    dragged = Signal(object)
    """Emitted with the new Levels."""

    def __init__(self) -> None:
        super().__init__(background=None)
        leave_to_parent(self)
        self.box = pg.ViewBox(enableMenu=False, enableMouse=False)
        self.setCentralItem(self.box)
        self._bars, self._ramp = pg.PlotCurveItem(), pg.ImageItem()
        self._bars.setRotation(90)
        self.points = pg.LinearRegionItem(orientation="horizontal", swapMode="block")
        for line in self.points.lines:
            line.addMarker("<|>", 0.6, 6)
        for item in self._bars, self._ramp, self.points:
            self.box.addItem(item, ignoreBounds=True)
        self.points.sigRegionChanged.connect(self._share)

    def _share(self) -> None:
        black, white = self.points.getRegion()
        if black < white:
            self.dragged.emit(Levels(black, white))

    def show_levels(self, histogram: Histogram, levels: Levels, ramp: Array) -> None:
        """`ramp` has the colours from black to white."""
        theme, (counts, edges) = colours(), histogram
        set_background(self, theme.card)
        lengths = np.sqrt(counts / max(counts.max(), 1))  # Rare values then still show.
        self._bars.setData(
            edges, -lengths, stepMode="center", fillLevel=0, pen=None, brush=theme.muted
        )
        self._ramp.setImage(ramp[:, np.newaxis], autoLevels=False)
        self._ramp.setRect(QRectF(-RAMP_WIDTH, levels[0], 0.8 * RAMP_WIDTH, levels[1] - levels[0]))
        tint = QColor(theme.accent)
        tint.setAlphaF(0.08)
        self.points.setBrush(tint)
        self.points.setHoverBrush(tint)
        for line in self.points.lines:
            line.setPen(theme.accent, width=2)
            line.setHoverPen(theme.accent, width=4)
        if not (self.points.moving or any(line.moving for line in self.points.lines)):
            with QSignalBlocker(self.points):
                self.points.setRegion(levels)
            span = min(edges[0], levels.black), max(edges[-1], levels.white)
            self.box.setXRange(-RAMP_WIDTH, 1, padding=0.02)
            self.box.setYRange(*span, padding=0.06)
