"""The frame around every picture, and the input's frame. A pane's frame is in `pane.py`."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QProgressBar,
    QSlider,
    QVBoxLayout,
    QWidget,
)

from kernelscope.ui.panes.view import PaneView
from kernelscope.ui.panes.viewport import Viewport
from kernelscope.ui.widgets.basic import ClippedLabel, label, row_of
from kernelscope.viewmodel.loaded_input import LoadedInput
from kernelscope.viewmodel.pyramid import Picture
from kernelscope.viewmodel.scene import Scene

NARROW_WIDTH = 225
"""In a narrower frame, the header takes two lines, and the headline three."""
HEADER_HEIGHT, NARROW_HEADER_HEIGHT = 34, 60
_EDGES = 12
"""The height of the borders, the progress bar and the footer's margins."""


class PaneFrame(QFrame):
    """A header, a picture, a headline and its detail, which line up from frame to frame."""

    def __init__(self, viewport: Viewport) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._top = QWidget(self)
        self.view = PaneView(viewport)
        self.progress = QProgressBar(textVisible=False)
        self.progress.setFixedHeight(3)
        policy = self.progress.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.progress.setSizePolicy(policy)
        self._progress = 100, 0
        self.detail = ClippedLabel("muted")
        self.header, self.headline = QHBoxLayout(self._top), QHBoxLayout()
        self.header.setContentsMargins(8, 3, 6, 3)
        self.header.setSpacing(4)
        footer = QVBoxLayout()
        footer.setContentsMargins(9, 2, 7, 5)
        footer.setSpacing(0)
        footer.addLayout(self.headline)
        footer.addWidget(self.detail)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(self._top)
        column.addWidget(self.view, 1)
        column.addWidget(self.progress)
        column.addLayout(footer)

    def trim(self, is_narrow: bool, detail_lines: int) -> int:
        """The height of everything but the picture, in the given layout."""
        text = (1 + 2 * is_narrow + detail_lines) * self.fontMetrics().height()
        return (NARROW_HEADER_HEIGHT if is_narrow else HEADER_HEIGHT) + text + _EDGES

    def set_shape(self, is_narrow: bool, detail_lines: int) -> None:
        way = QBoxLayout.Direction
        for parts in self.header, self.headline:
            parts.setDirection(way.TopToBottom if is_narrow else way.LeftToRight)
        self._top.setFixedHeight(NARROW_HEADER_HEIGHT if is_narrow else HEADER_HEIGHT)
        self.headline.setSpacing(0 if is_narrow else 8)
        self.detail.set_lines(detail_lines)

    def show_progress(self, busy: bool, share: float | None = None) -> None:
        shown = 0 if busy and share is None else 100, round(100 * share) if busy and share else 0
        # Under a style sheet, Qt goes on animating a bar that was once busy until it is hidden.
        self.progress.setVisible(busy)
        if shown != self._progress:  # Setting it repaints it at once.
            self._progress = shown
            self.progress.setRange(0, shown[0])
            self.progress.setValue(shown[1])


class InputFrame(PaneFrame):
    """The frame that shows the input image, with a slider for its slices."""

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self.name, self.summary = ClippedLabel("muted"), ClippedLabel()
        self.slice = QSlider(Qt.Orientation.Horizontal)
        self.slice.setAccessibleName("Slice")
        self.slice.setToolTip("The slice or map that every pane shows")
        self._page_names: Sequence[str] = ()
        self.header.addWidget(label("Input", "heading"))
        self.header.addLayout(rest := row_of(self.name), 1)
        rest.addWidget(self.slice, 1)
        self.slice.hide()
        self.headline.addWidget(self.summary)
        self.view.setAccessibleName("Input picture")

    def set_shape(self, is_narrow: bool, detail_lines: int) -> None:
        super().set_shape(is_narrow, detail_lines)
        self.header.setStretch(0, is_narrow)
        self.name.setContentsMargins(0 if is_narrow else 4, 0, 0, 0)
        self.summary.set_lines(1 + 2 * is_narrow)
        self.name.set_lines(1 + is_narrow)

    def show_source(self, source: LoadedInput) -> None:
        self.name.show_text(source.image.name)
        self.summary.show_text(source.image.describe())
        hint = "A sample. Drop or paste your own." if source.is_sample else ""
        self.detail.show_text(" ".join(source.notes) or hint)
        if self._page_names == source.page_names:
            return  # Such as the next frame of a video: stay on the same map.
        self._page_names = source.page_names
        self.slice.setVisible(len(source.pages) > 1)
        with QSignalBlocker(self.slice):
            self.slice.setMaximum(len(source.pages) - 1)
            self.slice.setValue(len(source.pages) // 2)

    def show_page(self, picture: Picture) -> None:
        if self.slice.maximum():
            self.name.show_text(self._page_names[self.slice.value()])
        self.view.show_scene(Scene(picture))
