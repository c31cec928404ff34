"""The zoom, pan, pointer, wipe and selection that every picture shares."""

from PySide6.QtCore import QObject, QPointF, QSize, Signal

from kernelscope.viewmodel.region import Selection, Shape

MAX_ZOOM = 64.0
CLOSE_UP_ZOOM = 16.0


class Viewport(QObject):
    """The view state that all pictures share, so that they pan and zoom together."""

    changed = Signal()
    tool_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.size = QSize(1, 1)
        """The input's size, in pixels."""
        self.zoom: float | None = None
        """Screen pixels per input pixel, or None to fit the whole picture."""
        self.centre = QPointF()
        self.pointer: tuple[int, int] | None = None
        """The (row, col) of the pixel whose value is shown."""
        self.wipe = 0.5
        """The wipe line's position, as a fraction of the view's width."""
        self.selection: Selection | None = None
        self.tool: Shape | None = None
        """What the next drag draws. With none, it pans."""

    def show_input(self, size: QSize) -> None:
        if size != self.size:
            self.size, self.pointer, self.selection = size, None, None
            self.fit()

    def fit(self) -> None:
        self.look_at(QPointF(self.size.width() / 2, self.size.height() / 2), None)

    def look_at(self, centre: QPointF, zoom: float | None) -> None:
        x = min(max(centre.x(), 0), self.size.width())
        y = min(max(centre.y(), 0), self.size.height())
        self.centre, self.zoom = QPointF(x, y), zoom
        self.changed.emit()

    def _fitting_zoom(self, view: QSize) -> float:
        return min(view.width() / self.size.width(), view.height() / self.size.height(), MAX_ZOOM)

    def zoom_in(self, view: QSize) -> float:
        """The zoom that a view of this size has."""
        return self.zoom or self._fitting_zoom(view)

    def zoom_to(self, centre: QPointF, zoom: float, view: QSize) -> None:
        """Look at `centre`, but never zoom out past the whole picture."""
        if zoom <= min(self._fitting_zoom(view), 1) * 1.001:
            self.fit()
        else:
            self.look_at(centre, min(zoom, MAX_ZOOM))

    def select(self, selection: Selection | None) -> None:
        self.selection = selection and selection.within(self.size.height(), self.size.width())
        self.changed.emit()

    def take_tool(self, tool: Shape | None) -> None:
        self.tool = tool
        self.tool_changed.emit()
        self.changed.emit()

    def point_at(self, row: int, col: int) -> None:
        inside = 0 <= row < self.size.height() and 0 <= col < self.size.width()
        self.pointer = (row, col) if inside else None
        self.changed.emit()

    def close_up(self, row: int, col: int) -> None:
        self.pointer = row, col
        self.look_at(QPointF(col + 0.5, row + 0.5), CLOSE_UP_ZOOM)

    def set_wipe(self, share: float) -> None:
        self.wipe = min(max(share, 0.0), 1.0)
        self.changed.emit()
