"""Two panes' source and machine code, side by side."""

import keyword
import re
from collections.abc import Hashable

from PySide6.QtCore import Signal
from PySide6.QtGui import QColor, QFontDatabase, QSyntaxHighlighter
from PySide6.QtWidgets import QHBoxLayout, QPlainTextEdit, QVBoxLayout, QWidget

from kernelscope.analysis import format as words
from kernelscope.analysis.queries import code_query
from kernelscope.engines.core.code import Code, CpuKernel, GpuKernel
from kernelscope.io.text import printable_lines
from kernelscope.scheduler.query import AnyQuery
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.help import term_tooltip
from kernelscope.ui.tabs.base import NOTHING_RAN, Tab
from kernelscope.ui.theme import colours
from kernelscope.ui.widgets.basic import Choices, ClippedLabel, row_of
from kernelscope.viewmodel.workspace import Pane, Setup, TabId

SOURCE = "Source"
LISTING_GAP = 24
_TOKENS = re.compile(
    rf'(?P<muted>(?:#|""").*|^\s*@.*)|(?P<accent>\b(?:{"|".join(keyword.kwlist)})\b)'
)


class _Highlighter(QSyntaxHighlighter):
    """Colours source and machine code."""

    def highlightBlock(self, text: str) -> None:
        for found in _TOKENS.finditer(text):
            colour = QColor(getattr(colours(), str(found.lastgroup)))
            self.setFormat(found.start(), len(found[0]), colour)


def _listings(code: Code, kernel: CpuKernel | GpuKernel | None) -> tuple[dict[str, str], str]:
    """Its texts by name, and its figures."""
    if kernel is None:
        return {SOURCE: code.source}, "It calls no compiled kernel of its own."
    source = kernel.source if code.source in kernel.source else f"{kernel.source}\n\n{code.source}"
    if isinstance(kernel, CpuKernel):
        return {SOURCE: source, "Assembly": kernel.assembly}, words.cpu_kernel_text(kernel)
    texts = {SOURCE: source, "PTX": kernel.cubin.ptx, "SASS": kernel.cubin.sass}
    figures = " ".join([f"{kernel.card.name}: {words.gpu_kernel_text(kernel)}.", *kernel.notes])
    return {name: text for name, text in texts.items() if text is not None}, figures


class Listing(QWidget):
    """A read-only view of code, with the choice of pane, kernel and view."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.pane, self.kernel, self.view = Choices("Pane"), Choices("Kernel"), Choices("View")
        self.figures, self.text = ClippedLabel("muted", lines=2), QPlainTextEdit(readOnly=True)
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(0.95 * self.font().pointSizeF())
        self.text.setFont(font)
        self.text.setAccessibleName("Code")
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.text.setTabChangesFocus(True)
        self._highlighter = _Highlighter(self)
        self._shown = "", colours()
        self._wants_source = True
        self.kernel.setToolTip("The variant's compiled functions")
        self.view.setToolTip("<p>The source, or the machine code.</p>" + term_tooltip("PTX, SASS"))
        self.view.activated.connect(self._choose_view)
        self.pane.activated.connect(self.changed)
        self.kernel.activated.connect(self.changed)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(3)
        column.addLayout(row_of(self.pane, self.kernel, self.view, None))
        column.addWidget(self.figures)
        column.addWidget(self.text, 1)

    def _choose_view(self) -> None:
        self._wants_source = self.view.currentText() == SOURCE
        self.changed.emit()

    def show_code(self, code: Code | None, notice: str) -> None:
        texts, figures = {SOURCE: ""}, notice
        if code:
            kernels: list[CpuKernel | GpuKernel] = [*code.cpu, *code.gpu]
            self.kernel.offer([each.name for each in kernels])
            kernel = kernels[self.kernel.currentIndex()] if kernels else None
            texts, figures = _listings(code, kernel)
            self.view.offer(list(texts))
            if self.view.currentText() == SOURCE and not self._wants_source:
                self.view.setCurrentIndex(len(texts) - 1)
        self.kernel.setVisible(bool(code and (code.cpu or code.gpu)))
        self.view.setVisible(code is not None)
        self.figures.show_text(figures)
        text = texts.get(self.view.currentText(), "")
        if (text, colours()) != self._shown:
            # Machine code is long, and colouring it would hold the window up.
            self._highlighter.setDocument(None)
            self.text.setPlainText(printable_lines(text))
            self._shown = text, colours()
            if self.view.currentText() == SOURCE:
                self._highlighter.setDocument(self.text.document())


class CodeTab(Tab):
    """Shows the selected pane's source beside its machine code."""

    title = TabId.CODE
    help = "Each pane's source, and what the compiler made of it"
    wanted_height = 300

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.listings = [Listing(), Listing()]
        self._setup: Setup | None = None
        self._selected: Pane | None = None
        row = QHBoxLayout()
        row.setSpacing(LISTING_GAP)
        for listing in self.listings:
            listing.changed.connect(self.update_tab)
            row.addWidget(listing, 1)
        self.column.addLayout(row)

    def _query(self, listing: Listing) -> AnyQuery | None:
        controller = self.controller
        case = controller.case(controller.setup.panes[listing.pane.currentIndex()])
        return code_query(case, controller.gpus.first) if case else None

    def _follow_selection(self) -> None:
        """A newly selected pane comes into sight, and another filter starts from the first two."""
        setup = self.controller.setup
        is_same_setup = self._setup is setup
        shown = [each.pane.currentIndex() for each in self.listings] if is_same_setup else [0, 1]
        selected = setup.panes.index(setup.selected)
        if setup.selected is not self._selected and selected not in shown:
            shown[1] = selected
        self._setup, self._selected = setup, setup.selected
        for listing, index in zip(self.listings, shown, strict=True):
            listing.pane.offer([setup.title(pane) for pane in setup.panes])
            listing.pane.setCurrentIndex(min(index, len(setup.panes) - 1))

    def queries(self) -> list[AnyQuery]:
        self._follow_selection()
        return [each for each in map(self._query, self.listings) if each]

    def cache_key(self) -> Hashable:
        boxes = (box for each in self.listings for box in (each.kernel, each.view))
        return tuple(box.currentIndex() for box in boxes)

    def refresh(self) -> None:
        for listing in self.listings:
            query = self._query(listing)
            listing.show_code(*(self.answer(query) if query else (None, NOTHING_RAN)))
