"""The rectangle or line on a picture, which can be dragged and resized."""

import math
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QObject, QPointF, QRectF, QSignalBlocker

from kernelscope.ui.panes.viewport import Viewport
from kernelscope.viewmodel.region import Selection, Shape

COLOUR = "#ffd400"


def pixel_at(place: QPointF) -> tuple[int, int]:
    """The row and column of the input's pixel at a place in a picture's coordinates."""
    return math.floor(place.y()), math.floor(place.x())


class SelectionItems(QObject):
    """One picture's pyqtgraph ROIs. They follow the shared selection, and change it."""

    def __init__(self, box: Any, shared: Viewport) -> None:
        super().__init__()
        self._box, self._shared = box, shared
        self._items: dict[Shape, Any] = {}
        self._shown: Selection | None = None
        self._is_dragged = False

    def _item(self, shape: Shape) -> Any:
        if shape not in self._items:
            pens = dict.fromkeys(("pen", "handlePen"), pg.mkPen(COLOUR, width=1.5))
            if shape == Shape.LINE:
                item = pg.LineSegmentROI([(0, 0), (1, 1)], **pens)
            else:
                item = pg.ROI((0, 0), rotatable=False, translateSnap=True, scaleSnap=True, **pens)
                for x, y in (0, 0), (0, 1), (1, 0), (1, 1):
                    item.addScaleHandle((x, y), (1 - x, 1 - y))
            item.sigRegionChanged.connect(self._share)
            item.sigRegionChangeFinished.connect(self._let_go)
            self._box.addItem(item, ignoreBounds=True)
            self._items[shape] = item
        return self._items[shape]

    def _share(self, item: Any) -> None:
        self._is_dragged, self._shown = True, None
        if isinstance(item, pg.LineSegmentROI):
            first, last = (pixel_at(item.mapToParent(each)) for each in item.listPoints())
            self._shared.select(Selection(Shape.LINE, *first, *last))
        else:
            inside = QRectF(item.pos(), item.pos() + item.size()).adjusted(0.5, 0.5, -0.5, -0.5)
            ends = *pixel_at(inside.topLeft()), *pixel_at(inside.bottomRight())
            self._shared.select(Selection(Shape.RECTANGLE, *ends))

    def _let_go(self) -> None:
        self._is_dragged = False
        self.follow_viewport()

    def follow_viewport(self) -> None:
        selection = self._shared.selection
        if self._is_dragged:
            return
        item = selection and self._item(selection.shape)
        for each in self._items.values():
            each.setVisible(each is item)
            # With a tool in hand, a drag on the old shape draws a new one.
            each.translatable = not self._shared.tool
            for handle in each.getHandles():
                handle.setVisible(each.translatable)
        if item and selection and selection != self._shown:
            shape, row, col, end_row, end_col = self._shown = selection
            with QSignalBlocker(item):
                if shape == Shape.LINE:
                    item.setPos(0, 0)
                    ends = (col + 0.5, row + 0.5), (end_col + 0.5, end_row + 0.5)
                    for handle, end in zip(item.getHandles(), ends, strict=True):
                        item.movePoint(handle, QPointF(*end), coords="parent")
                else:
                    item.maxBounds = QRectF(0, 0, *self._shared.size.toTuple())
                    item.setPos(col, row)
                    item.setSize((end_col - col + 1, end_row - row + 1))
