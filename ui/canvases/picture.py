"""Draws a pane's scene with pyqtgraph, through the viewport that all panes share."""

import math
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QGraphicsItem, QGraphicsRectItem

from kernelscope.ui.canvases import leave_to_parent, set_background
from kernelscope.ui.canvases.selection import SelectionItems, pixel_at
from kernelscope.ui.panes.viewport import MAX_ZOOM, Viewport
from kernelscope.ui.theme import colours
from kernelscope.viewmodel.pyramid import Picture
from kernelscope.viewmodel.region import Selection
from kernelscope.viewmodel.scene import Scene

FADED = 0.3
BLOCKY = 2
"""From this many screen pixels for each of a picture's, those are drawn as squares."""


class _PictureItem(pg.ImageItem):  # type: ignore[misc]
    """The visible part of a picture, from the smallest of its copies that has enough detail.

    It is always contiguous `uint8` with no levels, which pyqtgraph hands straight to Qt. It is
    also resampled to the screen beforehand, since Qt's smoothing is many times slower.
    """

    def __init__(self) -> None:
        super().__init__()
        self._shown: tuple[Picture, float, QRect] | None = None

    def show_part(self, picture: Picture | None, seen: QRectF, density: float) -> None:
        """`density` is the screen's pixels for each of the input's."""
        if picture is None:
            self._shown = self.qimage = None
            self.clear()
            return
        level = max(0, min(math.floor(-math.log2(picture.cell * density)), len(picture.copies) - 1))
        (rows, cols), (height, width) = picture.copies[level].shape[:2], picture.extent
        across, down = width / cols, height / rows
        x, y = (seen.x() - picture.left) / across, (seen.y() - picture.top) / down
        part = QRectF(x, y, seen.width() / across, seen.height() / down).toAlignedRect()
        part &= QRect(0, 0, cols, rows)
        self.setVisible(not part.isEmpty())
        if not part.isEmpty() and self._shown != (picture, density, part):
            self._shown = picture, density, part
            index = slice(part.top(), part.bottom() + 1), slice(part.left(), part.right() + 1)
            width, height = part.width() * across, part.height() * down
            size = max(1, round(width * density)), max(1, round(height * density))
            pixels = picture.pixels(level, index, size if across * density < BLOCKY else None)
            self.setImage(pixels, autoLevels=False)
            self.setRect(
                picture.left + part.x() * across, picture.top + part.y() * down, width, height
            )


class _PictureBox(pg.ViewBox):  # type: ignore[misc]
    """A view box in which a drag pans, or draws a selection if a tool is in hand."""

    def __init__(self, shared: Viewport) -> None:
        super().__init__(invertY=True, enableMenu=False)
        self._shared = shared
        self.disableAutoRange()

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        shared = self._shared
        if event.button() == Qt.MouseButton.RightButton:
            event.ignore()
        elif shared.tool:
            event.accept()
            ends = (pixel_at(self.mapToView(each)) for each in (event.buttonDownPos(), event.pos()))
            shared.select(Selection(shared.tool, *(each for end in ends for each in end)))
            if event.isFinish():
                shared.take_tool(None)
        elif shared.zoom:
            super().mouseDragEvent(event, axis)


class PictureCanvas(pg.GraphicsView):  # type: ignore[misc]
    """A zoomable picture, with the wipe, the pointer's box and the selection on top."""

    def __init__(self, shared: Viewport) -> None:
        super().__init__(background=colours().canvas)
        leave_to_parent(self)
        self.setCacheMode(self.CacheModeFlag.CacheNone)
        self._shared, self.box = shared, _PictureBox(shared)
        self._scene, self._is_stale = Scene(), False
        self._backdrop: Picture | None = None
        self.setCentralItem(self.box)
        self._behind, self.picture, self._other = _PictureItem(), _PictureItem(), _PictureItem()
        self._behind.setOpacity(FADED)
        self._right_of_wipe, self._outline = QGraphicsRectItem(), QGraphicsRectItem()
        self._right_of_wipe.setFlag(QGraphicsItem.GraphicsItemFlag.ItemClipsChildrenToShape)
        self._right_of_wipe.setPen(Qt.PenStyle.NoPen)
        self.wipe = pg.InfiniteLine(movable=True, markers=[("o", 0.7, 14)])
        self._pointer = QGraphicsRectItem(), QGraphicsRectItem()
        for mark, pen in zip(self._pointer, (pg.mkPen("k", width=3), pg.mkPen("w")), strict=True):
            mark.setPen(pen)
        layers = self._behind, self.picture, self._right_of_wipe, self._outline, self.wipe
        for item in *layers, *self._pointer:
            self.box.addItem(item, ignoreBounds=True)
        self._other.setParentItem(self._right_of_wipe)
        self.selection = SelectionItems(self.box, shared)
        self.box.sigRangeChangedManually.connect(self._share_view)
        self.wipe.sigDragged.connect(self._share_wipe)

    def _share_view(self) -> None:
        seen, shared = self.box.viewRect(), self._shared
        zoom = self.width() / seen.width()
        # Zooming past the limit would otherwise creep towards the mouse.
        centre = shared.centre if zoom > 1.001 * MAX_ZOOM else seen.center()
        shared.zoom_to(centre, zoom, self.size())

    def _share_wipe(self) -> None:
        seen = self.box.viewRect()
        self._shared.set_wipe((self.wipe.value() - seen.left()) / seen.width())

    def show_scene(self, scene: Scene, backdrop: Picture | None, is_stale: bool) -> None:
        """`backdrop` is drawn faded wherever the scene does not cover it."""
        self._scene, self._is_stale = scene, is_stale
        self._backdrop = None if scene.is_whole else backdrop
        self.follow_viewport()

    def follow_viewport(self) -> None:
        shared, scene, theme = self._shared, self._scene, colours()
        zoom = shared.zoom_in(self.size())
        seen = QRectF(0, 0, self.width() / zoom, self.height() / zoom)
        seen.moveCenter(shared.centre)
        self.box.setRange(seen, padding=0)
        set_background(self, theme.canvas)
        density = zoom * self.devicePixelRatioF()
        self._behind.show_part(self._backdrop, seen, density)
        for item, picture in (self.picture, scene.picture), (self._other, scene.other):
            item.show_part(picture, seen, density)
            item.setOpacity(FADED if self._is_stale else 1)
        self._outline.setVisible(bool(scene.picture and self._backdrop and not self._is_stale))
        if part := scene.picture:
            self._outline.setRect(part.left, part.top, *part.extent[::-1])
            self._outline.setPen(pg.mkPen(theme.accent))
        self.wipe.setVisible(scene.other is not None)
        if scene.other:
            self._right_of_wipe.setRect(seen.adjusted(shared.wipe * seen.width(), 0, 0, 0))
            self.wipe.setValue(self._right_of_wipe.rect().left())
            self.wipe.setPen(theme.accent, width=2)
            self.wipe.setHoverPen(theme.accent, width=4)
        self._show_pointer(zoom)
        self.selection.follow_viewport()

    def _show_pointer(self, zoom: float) -> None:
        pointer, reach = self._shared.pointer, (max(zoom / 2, 3) + 1) / zoom
        for mark in self._pointer:
            mark.setVisible(pointer is not None)
            if pointer:
                mark.setRect(pointer[1] + 0.5 - reach, pointer[0] + 0.5 - reach, *[2 * reach] * 2)

    def place_of(self, row: float, col: float) -> QPointF:
        """Where the middle of one of the input's pixels is on the widget."""
        return QPointF(self.box.mapViewToScene(QPointF(col + 0.5, row + 0.5)))

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if event:  # pyqtgraph also calls this while it is being constructed.
            self.follow_viewport()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if not event.buttons():
            self._shared.point_at(*pixel_at(self.box.mapSceneToView(event.position())))

    def mouseDoubleClickEvent(self, _event: QMouseEvent) -> None:
        self._shared.fit()

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._shared.point_at(-1, -1)
