"""A CUDA pane's occupancy against block size, registers and shared memory, on one card or two."""

from collections.abc import Hashable, Sequence
from itertools import zip_longest

from PySide6.QtWidgets import QHBoxLayout

from kernelscope.analysis import format as words
from kernelscope.analysis.queries import code_query
from kernelscope.engines.core.code import GpuKernel
from kernelscope.plots.occupancy import occupancy_plots
from kernelscope.scheduler.query import AnyQuery
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.help import term_tooltip
from kernelscope.ui.tabs.base import Tab
from kernelscope.ui.widgets.basic import Choices, ClippedLabel, label, row_of
from kernelscope.ui.widgets.gpu_box import GpuBox
from kernelscope.ui.widgets.plot_view import PlotView
from kernelscope.viewmodel.workspace import TabId


class OccupancyTab(Tab):
    """Plots a CUDA kernel's occupancy, and what limits it."""

    title = TabId.OCCUPANCY
    help = "How many of a GPU's warp slots a CUDA kernel can fill, and what limits that"
    wanted_height = 290

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.subject, self.kernel = ClippedLabel("heading"), Choices("Kernel")
        self.card, self.other_card = GpuBox(controller), GpuBox(controller, second=True)
        self.views = [PlotView(name) for name in ("By block", "By registers", "By shared memory")]
        self.lines = [ClippedLabel(), ClippedLabel()]
        self.notes = ClippedLabel("muted", lines=2)
        self.kernel.activated.connect(self.update_tab)
        plots = QHBoxLayout()
        for plot in self.views:
            plots.addWidget(plot)
        on, also = label("on", "muted"), label("and", "muted")
        self._kernel_picker = label("Kernel", "muted"), self.kernel
        self._card_pickers = on, self.card, also, self.other_card
        self.column.addLayout(row_of(self.subject, *self._kernel_picker, *self._card_pickers))
        self.column.addLayout(plots, 1)
        for line in *self.lines, self.notes:
            self.column.addWidget(line)

    def queries(self) -> list[AnyQuery]:
        case, gpus = self.controller.cuda_case, self.controller.gpus
        cards = dict.fromkeys((gpus.first, gpus.second))
        return [code_query(case, card) for card in cards if case and card]

    def cache_key(self) -> Hashable:
        return self.kernel.currentIndex(), self.controller.setup.cuda_title

    def refresh(self) -> None:
        answers = [self.answer(each) for each in self.queries()]
        first, notice = answers[0] if answers else (None, self.cuda_notice())
        shown: list[GpuKernel] = []
        texts: list[str] = []
        if first and first.gpu:
            self.kernel.offer([each.name for each in first.gpu])
            shown = [code.gpu[self.kernel.currentIndex()] for code, _ in answers if code]
            texts = [*map(_summary, shown), *(waiting for code, waiting in answers if not code)]
        elif first:
            notice = "This case launches no kernel."
        self.subject.show_text(self.controller.setup.cuda_title)
        for part in self._kernel_picker:
            part.setVisible(bool(shown))
        for part in self._card_pickers:
            part.setVisible(bool(answers))
        self._show_plots(shown, notice)
        for line, text in zip(self.lines, [*texts, "", ""], strict=False):
            line.show_text(text)
            line.setToolTip(line.toolTip() + term_tooltip("SM", "Warp", "Wave"))
            line.setVisible(bool(text))
        notes = [f"{k.card.name}: {k.notes[0]}" for k in shown if k.is_for_another_target]
        self.notes.show_text(" ".join([*notes, words.ACHIEVED]) if shown else "")

    def _show_plots(self, kernels: Sequence[GpuKernel], notice: str) -> None:
        plots = occupancy_plots(kernels) if kernels else [None]
        for view, plot in zip_longest(self.views, plots):
            view.show_plot(plot, notice)
            view.setVisible(plot is not None or view is self.views[0])


def _summary(kernel: GpuKernel) -> str:
    found = kernel.occupancy
    if not found.blocks_per_sm:
        return f"{kernel.card.name}: {words.occupancy_text(found)}."
    return (
        f"{kernel.card.name}: {words.share_text(found.occupancy)}, limited by "
        f"{words.limiters_text(found)}, at {words.counted(found.blocks_per_sm, 'block')} an SM. "
        f"The grid is {words.waves_text(kernel.waves)}."
    )
