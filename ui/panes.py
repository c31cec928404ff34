"""The cards that hold the pictures: one for the input, and one for each pane."""

from collections.abc import Sequence

from PySide6.QtCore import QElapsedTimer, QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QMouseEvent, QResizeEvent
from PySide6.QtWidgets import (
    QComboBox,
    QFrame,
    QHBoxLayout,
    QMenu,
    QProgressBar,
    QSizePolicy,
    QSlider,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from kernelscope import wording
from kernelscope.compute.report import NO_DIFFERENCE, Report
from kernelscope.engines.knobs import ENGINES
from kernelscope.engines.variant import Variant
from kernelscope.measure.cropping import size_text
from kernelscope.results import status_of
from kernelscope.ui.dialogs import show_text
from kernelscope.ui.picture_view import PictureView
from kernelscope.ui.viewport import Viewport
from kernelscope.ui.widgets import ClippedLabel, button, label, restyle, row_of, sentence, tip
from kernelscope.view.pictures import Picture
from kernelscope.view.scenes import Scene
from kernelscope.view.source import Source
from kernelscope.view.workspace import Pane

HEADER_HEIGHT = 34
NARROW_WIDTH = 250
FADE_MS = 250
"""An outdated picture fades after this long. A quick kernel has replaced it by then."""


class Card(QFrame):
    """A header, a picture, a headline and two lines of detail. All cards line up."""

    def __init__(self, viewport: Viewport) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.view = PictureView(viewport)
        self.progress = QProgressBar(textVisible=False)
        self.progress.setFixedHeight(3)
        self.detail = ClippedLabel("muted", lines=2)
        top = QWidget()
        top.setFixedHeight(HEADER_HEIGHT)
        self.header, self.headline, footer = QHBoxLayout(top), QHBoxLayout(), QVBoxLayout()
        self.header.setContentsMargins(6, 0, 2, 0)
        self.header.setSpacing(4)
        self.headline.setSpacing(8)
        footer.setContentsMargins(9, 2, 7, 5)
        footer.setSpacing(1)
        footer.addLayout(self.headline)
        footer.addWidget(self.detail)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(top)
        column.addWidget(self.view, 1)
        column.addWidget(self.progress)
        column.addLayout(footer)

    def show_progress(self, busy: bool, share: float | None = None) -> None:
        self.progress.setRange(0, 0 if busy and share is None else 100)
        self.progress.setValue(round(100 * share) if busy and share else 0)


class InputCard(Card):
    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self.name, self.summary = ClippedLabel("muted"), ClippedLabel()
        self.header.addSpacing(3)
        self.header.addWidget(label("Input", "heading"))
        self.header.addSpacing(4)
        self.header.addWidget(self.name, 1)
        self.headline.addWidget(self.summary)
        self.view.setAccessibleName("Input picture")
        self.slice = QSlider(Qt.Orientation.Horizontal)
        self.slice.setAccessibleName("Slice")
        self.slice.setToolTip("The slice or map that every pane shows")
        self.slice.hide()
        self._page_names: Sequence[str] = ()
        self.header.addWidget(self.slice, 2)
        self.header.addSpacing(6)

    def show_source(self, source: Source) -> None:
        self.name.show_text(source.image.name)
        self.summary.show_text(source.image.describe())
        hint = "A sample. Drop or paste your own image anywhere." if source.is_sample else ""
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

    def show_opening(self, opening: bool) -> None:
        self.show_progress(opening)


class PaneCard(Card):
    variant_chosen = Signal(str, str)
    picked = Signal()
    full_asked = Signal()

    def __init__(self, pane: Pane, viewport: Viewport, menu: QMenu) -> None:
        super().__init__(viewport)
        self.pane = pane
        self.engine, self.variant = QComboBox(), QComboBox()
        self._number = label(role="muted")
        self.header.addSpacing(2)
        self.header.addWidget(self._number)
        self.engine.addItems(ENGINES)
        self.engine.setToolTip("The engine: one thread, several threads, or an NVIDIA GPU")
        self.variant.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._more = more = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
        more.setText("⋮")
        more.setToolTip("Baseline, save, remove")
        more.setMenu(menu)
        more.pressed.connect(self.picked)
        for widget, name in (self.engine, "Engine"), (self.variant, "Variant"), (more, "Pane menu"):
            widget.setAccessibleName(name)
            self.header.addWidget(widget, widget is self.variant)
        self.view.setAccessibleName("Output picture")
        self.engine.activated.connect(self._choose)
        self.variant.activated.connect(self._choose)

        self.verdict, self.time, self.gain = label(), label(), ClippedLabel("heading")
        for part in self.verdict, self.time, self.gain:
            self.headline.addWidget(part, part is self.gain)
        self.run_full = QToolButton(self.view)
        self.run_full.setProperty("role", "overlay")
        self.run_full.setText("Run in full")
        self.run_full.clicked.connect(self.full_asked)
        self._details = ""
        about = "The whole error, and what the kernel printed"
        self.details = button(
            "Details", about, lambda: show_text(self, "Details", self._details), "overlay"
        )
        corner = QVBoxLayout(self.view)
        corner.setContentsMargins(6, 6, 6, 6)
        corner.addStretch()
        corner.addLayout(row_of(None, self.details, self.run_full))
        self.run_full.hide()
        self.details.hide()
        self._compiling = QElapsedTimer()
        self._fade = QTimer(self, singleShot=True, interval=FADE_MS)
        self._fade.timeout.connect(self._fade_picture)

    def mousePressEvent(self, _event: QMouseEvent) -> None:
        self.picked.emit()

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._fit_header()

    def _fit_header(self) -> None:
        """On a narrow card the variant's name comes first. The Pane menu is in the menu bar too."""
        is_narrow, width_of = (
            self.width() < NARROW_WIDTH,
            self.engine.fontMetrics().horizontalAdvance,
        )
        spare = max(map(width_of, ENGINES)) - width_of(self.pane.engine)
        self.engine.view().setMinimumWidth(usual := self.engine.sizeHint().width())
        self.engine.setMaximumWidth(usual - spare * is_narrow)
        self._more.setHidden(is_narrow)

    def _choose(self) -> None:
        self.variant_chosen.emit(self.engine.currentText(), self.variant.currentData())

    def show_setup(self, number: int, ladder: Sequence[Variant], selected: bool) -> None:
        self._number.setText(str(number))
        restyle(self, "selected", selected)
        self.engine.setCurrentText(self.pane.engine)
        self._fit_header()
        entries = {each.name: each for each in ladder}
        if [self.variant.itemData(i) for i in range(self.variant.count())] != list(entries):
            self.variant.clear()
            for index, name in enumerate(entries or [self.pane.variant]):
                entry = entries.get(name)
                self.variant.addItem(f"{name} †" if entry and entry.pitfall else name, name)
                self.variant.setItemData(
                    index,
                    tip(wording.idea_text(entry) if entry else ""),
                    Qt.ItemDataRole.ToolTipRole,
                )
            self.variant.view().setMinimumWidth(self.variant.view().sizeHintForColumn(0) + 24)
        self.variant.setCurrentIndex(self.variant.findData(self.pane.variant))
        self.variant.setToolTip(self.variant.currentData(Qt.ItemDataRole.ToolTipRole))

    def show_scene(self, scene: Scene) -> None:
        self._fade.stop()
        self.view.show_scene(scene)

    def set_outdated(self, outdated: bool) -> None:
        if not outdated:
            self._fade.stop()
            if self.view.is_stale:
                self.view.show_scene(self.view.scene)
        elif not self._fade.isActive() and not self.view.is_stale:
            self._fade.start()

    def _fade_picture(self) -> None:
        self.view.is_stale = True
        self.view.update()

    def _show(self, status: str, verdict: str, detail: str, notice: str = "") -> None:
        restyle(self.verdict, "role", status)
        self.verdict.setText(verdict)
        self.detail.show_text(detail)
        if notice != self.view.notice:
            self.view.notice = notice
            self.view.update()

    def show_nothing(self, refusal: str, stopped: bool) -> None:
        """There is no case: the window is starting, or the filter refuses the input."""
        if refusal:
            self._show("failed", "! Not run", refusal, refusal)
        else:
            self._show("skipped", "Stopped" if stopped else "Starting…", "")
        self.time.clear()
        self.gain.show_text("")
        self.run_full.hide()
        self.details.hide()
        self.show_progress(not refusal and not stopped)

    def show_report(self, report: Report, baseline: Report | None, stopped: bool) -> None:
        busy = bool(report.activity) and not stopped
        doing = report.activity + "…" * busy
        detail, notice = self._detail(report), ""
        self._offer_details(report.details, report.printed and f"It printed:\n{report.printed}")
        if report.failure or report.skipped:
            notice = sentence(report.message)
        elif report.activity == "Compiling":
            if not self._compiling.isValid():
                self._compiling.start()
            notice = f"Compiling… {self._compiling.elapsed() // 1000} s"
            detail = "A kernel is compiled when it is first used."
        if report.activity != "Compiling":
            self._compiling.invalidate()
        self._show(status_of(report), wording.verdict_text(report) or doing, detail, notice)
        self.time.setText("" if report.activity == "Emulating" else wording.time_text(report))
        gain = wording.speedup_text(report, baseline)
        self.gain.show_text(gain)
        if gain == NO_DIFFERENCE:
            self.gain.setText("no difference")
        restyle(self.gain, "role", "heading" if gain.endswith(("×", ")")) else "muted")
        self.run_full.setVisible(report.crop is not None and not report.failure)
        # An animated bar would be repainted all through a timing.
        self.show_progress(
            busy and report.activity not in ("Timing", "Waiting"),
            report.progress or (None if notice else 0),
        )

    def _offer_details(self, *texts: str) -> None:
        self._details = "\n\n".join(filter(None, texts))
        self.details.setVisible(bool(self._details))

    def show_previous(self, previous: Report) -> None:
        """Beside the present time, after the kernel's file has changed."""
        if time := wording.time_text(previous) if previous.timing else "":
            self.detail.show_text(f"Was {time} before the edit. {self.detail.text()}")

    def show_race(self) -> None:
        self.gain.show_text("⚠ race")
        restyle(self.gain, "role", "wrong")
        self.detail.show_text("Right in the emulator's order, but threads race: see the Why tab.")

    def show_stale(self, last_good: Report | None, reason: str, details: str) -> None:
        """The file no longer works, so what is shown is from before."""
        was = (
            f"{wording.verdict_text(last_good)} {wording.time_text(last_good)}" if last_good else ""
        )
        self._show("failed", "! Stale", f"Before the edit: {was}", sentence(reason))
        self.time.clear()
        self.gain.show_text("")
        self._offer_details(details)

    def _detail(self, report: Report) -> str:
        if report.failure:
            return "Change anything, or press F5, to run it again."
        if report.skipped:
            return "Its registers, occupancy, code and findings are in the tabs."
        if report.verdict:
            parts = wording.values_text(report), sentence(report.message)
            if report.printed.strip():
                return f"{parts[1]}. It printed: {' '.join(report.printed.split())[:200]}"
            return ". ".join(filter(None, parts if report.is_right else parts[::-1]))
        if report.crop:
            return (
                f"Too slow for the whole image, so it runs on the middle {size_text(report.crop)}."
            )
        return "No GPU here, so the kernel runs on the CPU, untimed." if report.emulated else ""
