"""The text over a picture, and the keys to its colours."""

from bisect import bisect_left
from typing import NamedTuple

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QFontMetrics, QLinearGradient, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from kernelscope.ui.theme import colours, small_font
from kernelscope.viewmodel.colormaps import ABOVE, BELOW
from kernelscope.viewmodel.pyramid import INFINITY_COLOUR, NAN_COLOUR

GROUND = QColor(14, 17, 22, 205)
LONGEST_SCALE = 200


class Tags(NamedTuple):
    """What is written over a picture."""

    caption: str = ""
    read_out: str = ""
    notice: str = ""
    scale: float | None = None
    """For a difference, the size that has the brightest colour."""
    has_flaws: bool = False
    """Whether the picture has NaN or infinite values."""


def fitted(text: str, metrics: QFontMetrics, room: QRect) -> str:
    """Elide `text` so that it fits in `room` when word-wrapped."""

    def overflows(shown: str) -> bool:
        box = metrics.boundingRect(room, Qt.TextFlag.TextWordWrap.value, shown)
        return box.height() > room.height()

    if not overflows(text):
        return text
    too_many = bisect_left(range(len(text)), True, key=lambda count: overflows(text[:count] + "…"))
    return text[: max(too_many - 1, 0)] + "…"


def _ground(painter: QPainter, box: QRect) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(GROUND)
    painter.drawRoundedRect(box.adjusted(-5, -2, 5, 2), 4, 4)
    painter.setPen(QColor("white"))


def _write(painter: QPainter, text: str, room: QRect, where: Qt.AlignmentFlag) -> None:
    if text:
        flags, metrics = where.value | Qt.TextFlag.TextWordWrap.value, painter.fontMetrics()
        text = fitted(text, metrics, room)
        _ground(painter, metrics.boundingRect(room, flags, text))
        painter.drawText(room, flags, text)


def _draw_scale(painter: QPainter, line: QRect, scale: float) -> None:
    """A bar from the colour of −scale, through black, to that of +scale."""
    size, flag = f"{scale:,.0f}" if 100 <= scale < 1e5 else f"{scale:.2g}", Qt.AlignmentFlag
    _ground(painter, line)
    painter.drawText(line, flag.AlignLeft, f"−{size}")
    painter.drawText(line, flag.AlignRight, f"+{size}")
    margin = painter.fontMetrics().horizontalAdvance(f"+{size}") + 4
    bar, stops = line.adjusted(margin, 3, -margin, -3), [*BELOW[::-1], *ABOVE[1:]]
    gradient = QLinearGradient(bar.left(), 0, bar.right(), 0)
    gradient.setStops([(n / (len(stops) - 1), QColor(*each)) for n, each in enumerate(stops)])
    painter.fillRect(bar, gradient)


def _draw_flaw_key(painter: QPainter, line: QRect) -> None:
    metrics = painter.fontMetrics()
    line.setLeft(line.right() - metrics.horizontalAdvance("■ NaN  ■ ∞"))
    _ground(painter, line)
    painter.setPen(QColor(*NAN_COLOUR))
    painter.drawText(line, Qt.AlignmentFlag.AlignLeft, "■ NaN")
    painter.setPen(QColor(*INFINITY_COLOUR))
    painter.drawText(line, Qt.AlignmentFlag.AlignRight, "■ ∞")


class Overlay(QWidget):
    """A transparent widget over a picture. It also shows that the picture has the keyboard."""

    def __init__(self, view: QWidget) -> None:
        super().__init__(view)
        self._view, self.tags = view, Tags()
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)

    def show_tags(self, tags: Tags) -> None:
        if tags != self.tags:
            self.tags = tags
            self.update()

    def paintEvent(self, _event: QPaintEvent) -> None:
        tags, flag, room = self.tags, Qt.AlignmentFlag, self.rect().adjusted(9, 6, -9, -6)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            _write(painter, tags.notice, room, flag.AlignCenter)
            painter.setFont(small_font())
            _write(painter, tags.caption, room, flag.AlignTop | flag.AlignHCenter)
            height = painter.fontMetrics().height()
            line = QRect(room.left(), room.bottom() - height, room.width(), height)
            if tags.scale:
                spare = max(0, line.width() - LONGEST_SCALE) // 2
                _draw_scale(painter, line.adjusted(spare, 0, -spare, 0), tags.scale)
                line.translate(0, -height - 6)
                room.setBottom(line.bottom())
            if tags.has_flaws:
                _draw_flaw_key(painter, line)
            _write(painter, tags.read_out, room, flag.AlignBottom | flag.AlignLeft)
            by_keys = self.window().testAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange)
            if self._view.hasFocus() and by_keys:
                painter.setPen(QPen(QColor(colours().accent), 2))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawRect(self.rect().adjusted(1, 1, -1, -1))
