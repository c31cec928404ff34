"""A CUDA pane's memory trace: each access in the source, and the addresses that a warp touches."""

from collections.abc import Hashable

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHBoxLayout, QHeaderView, QTreeWidget, QTreeWidgetItem

from kernelscope.analysis import format as words
from kernelscope.analysis.queries import trace_query
from kernelscope.engines.cuda.traces import Access, Trace
from kernelscope.plots.warp import warp_plots
from kernelscope.scheduler.query import AnyQuery
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.help import term_tooltip
from kernelscope.ui.tabs.base import Tab
from kernelscope.ui.theme import colours
from kernelscope.ui.widgets.basic import ClippedLabel, label, row_of, sentence, tip
from kernelscope.ui.widgets.plot_view import PlotView
from kernelscope.viewmodel.workspace import TabId

TERMS = "Load efficiency", "Bank conflict", "Race"


class MemoryTab(Tab):
    """Shows a CUDA pane's memory trace: coalescing, bank conflicts and races."""

    title = TabId.MEMORY
    help = "Sectors, bank conflicts and races of a CUDA kernel, by source line"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.subject, self.summary = label(role="heading"), ClippedLabel()
        self.problems, self.note = ClippedLabel("problem", lines=2), ClippedLabel("muted")
        self.accesses, self.warp = QTreeWidget(), PlotView("One warp's addresses")
        self.block = PlotView("The warp in its block")
        self.accesses.setAccessibleName("Accesses")
        self.accesses.setHeaderLabels(["Line", "Access", "Kind", "For a warp", "Kernel"])
        headings = self.accesses.headerItem()
        headings.setToolTip(1, tip("Each indexing in the source, the costliest first."))
        headings.setToolTip(3, term_tooltip("Warp", "Sector", "Bank conflict"))
        self.accesses.setRootIsDecorated(False)
        self.accesses.header().setStretchLastSection(False)
        self.accesses.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.accesses.header().setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.accesses.currentItemChanged.connect(self._draw)
        self._listed: tuple[Access, ...] = ()
        self._chosen: tuple[object, ...] = ()
        self._notice = ""
        middle = QHBoxLayout()
        middle.addWidget(self.accesses, 9)
        middle.addWidget(self.block, 3)
        middle.addWidget(self.warp, 7)
        self.column.addLayout(row_of(self.subject, self.summary))
        self.column.addWidget(self.problems)
        self.column.addLayout(middle, 1)
        self.column.addWidget(self.note)

    def queries(self) -> list[AnyQuery]:
        return [trace_query(case)] if (case := self.controller.cuda_case) else []

    def cache_key(self) -> Hashable:
        return self.controller.setup.cuda_title

    def refresh(self) -> None:
        trace: Trace | None
        trace, self._notice = next(map(self.answer, self.queries()), (None, self.cuda_notice()))
        self.subject.setText(self.controller.setup.cuda_title)
        self.summary.show_text(words.trace_text(trace) if trace else "")
        self.summary.setToolTip(self.summary.toolTip() + term_tooltip(*TERMS))
        problems = " ".join(f"⚠ {sentence(each.text)}." for each in trace.problems) if trace else ""
        self.problems.show_text(problems)
        self.problems.setVisible(bool(problems))
        self.note.show_text(f"{words.MODEL} {words.coverage_text(trace)}" if trace else "")
        # The same line stays chosen as the block changes, so that its picture can be followed.
        chosen, self._listed = self._chosen, trace.accesses if trace else ()
        self.accesses.setVisible(bool(self._listed))
        self.accesses.setColumnHidden(4, len({each.kernel for each in self._listed}) < 2)
        self.accesses.clear()
        self.accesses.addTopLevelItems([_item(each) for each in self._listed])
        if self._listed:
            places = [_identity(each) for each in self._listed]
            wasteful = next((n for n, a in enumerate(self._listed) if words.is_wasteful(a)), 0)
            row = places.index(chosen) if chosen in places else wasteful
            self.accesses.setCurrentIndex(self.accesses.model().index(row, 0))
        self._draw()

    def _draw(self) -> None:
        if 0 <= (row := self.accesses.currentIndex().row()) < len(self._listed):
            self._chosen = _identity(self._listed[row])
            block, warp = warp_plots(self._listed[row])
            self.block.show_plot(block)
            self.warp.show_plot(warp)
        else:
            self.block.show_plot(None)
            self.warp.show_plot(None, self._notice or "It makes no access to memory.")
        self.block.setVisible(self.block.plot is not None)


def _identity(access: Access) -> tuple[object, ...]:
    return access.kernel, access.file, access.line, access.text, access.space, access.kind


def _item(access: Access) -> QTreeWidgetItem:
    cost = ("⚠ " if words.is_wasteful(access) else "") + words.cost_text(access)
    kind = f"{access.space} {access.kind}"
    item = QTreeWidgetItem([str(access.line), access.text, kind, cost, access.kernel])
    for column in range(item.columnCount()):
        item.setToolTip(column, tip(f"{access.text}, in {access.kernel}: {access.place}"))
    if words.is_wasteful(access):
        item.setForeground(3, QColor(colours().wrong))
    return item
