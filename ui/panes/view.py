"""A frame's picture: the canvas, the text over it, and its keys."""

import math
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QPointF, QSize, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from kernelscope.ui.panes.overlay import Overlay, Tags
from kernelscope.ui.panes.viewport import Viewport
from kernelscope.ui.widgets.basic import tip
from kernelscope.viewmodel.pyramid import Picture
from kernelscope.viewmodel.scene import Scene

if TYPE_CHECKING:
    from kernelscope.ui.canvases.picture import PictureCanvas

WIPE_STEP = 0.05
_WIPE_KEYS: dict[int, int] = {Qt.Key.Key_BracketLeft: -1, Qt.Key.Key_BracketRight: 1}
_ARROWS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


class PaneView(QWidget):
    """Shows one scene, with its caption, the value under the pointer and any notice."""

    def __init__(self, viewport: Viewport) -> None:
        super().__init__()
        self.scene, self.is_stale, self.notice = Scene(), False, ""
        self.backdrop: Picture | None = None
        """The input, drawn faded wherever the scene does not cover it."""
        self.canvas: PictureCanvas | None = None
        self._viewport, self._overlay = viewport, Overlay(self)
        viewport.changed.connect(self._draw)
        self.setProperty("role", "canvas")
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setMinimumSize(QSize(60, 40))

    def show_scene(self, scene: Scene) -> None:
        self.scene, self.is_stale = scene, False
        self._draw()

    def show_backdrop(self, picture: Picture | None) -> None:
        self.backdrop = picture
        self._draw()

    def fade(self) -> None:
        self.is_stale = True
        self._draw()

    def show_notice(self, notice: str) -> None:
        if notice != self.notice:
            self.notice = notice
            self.setToolTip(tip(notice))
            self._draw()

    @property
    def zoom(self) -> float:
        return self._viewport.zoom_in(self.size())

    def zoom_by(self, factor: float) -> None:
        self._viewport.zoom_to(self._viewport.centre, self.zoom * factor, self.size())

    def read_out(self) -> str:
        """The pixel values under the pointer, as text."""
        pointer, scene = self._viewport.pointer, self.scene
        if pointer is None or self.is_stale:
            return ""
        values = (each.read_out(*pointer) for each in (scene.picture, scene.other) if each)
        return " | ".join(filter(None, values))

    def _draw(self) -> None:
        if self.canvas is None and (self.scene.picture or self.backdrop):
            from kernelscope.ui.canvases.picture import PictureCanvas

            self.canvas = PictureCanvas(self._viewport)
            self.canvas.setParent(self)
            self.canvas.setGeometry(self.rect())
            self.canvas.lower()
            self.canvas.show()
        if self.canvas:
            self.canvas.show_scene(self.scene, self.backdrop, self.is_stale)
        shown = Scene() if self.is_stale else self.scene
        has_flaws = bool(shown.picture and shown.picture.flaws)
        self._overlay.show_tags(
            Tags(shown.caption, self.read_out(), self.notice, shown.scale, has_flaws)
        )

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._overlay.setGeometry(self.rect())
        if self.canvas:
            self.canvas.setGeometry(self.rect())

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:  # The system has gone light or dark.
            self._draw()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Arrows pan and read out the middle pixel; with Shift, by one pixel. [ and ] wipe."""
        viewport = self._viewport
        if event.key() in _ARROWS:
            fine = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            step = QPointF(*_ARROWS[event.key()]) * (1 if fine else max(1, 32 / self.zoom))
            viewport.look_at(viewport.centre + step, self.zoom)
            viewport.point_at(math.floor(viewport.centre.y()), math.floor(viewport.centre.x()))
        elif event.key() in _WIPE_KEYS:
            viewport.set_wipe(viewport.wipe + WIPE_STEP * _WIPE_KEYS[event.key()])
        else:
            super().keyPressEvent(event)
