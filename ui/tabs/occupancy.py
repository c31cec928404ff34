"""A CUDA pane's occupancy against block size, registers and shared memory, on one card or two."""

from collections.abc import Hashable

from PySide6.QtWidgets import QHBoxLayout

from kernelscope.charts.occupancy import occupancy_plots
from kernelscope.compute.questions import Question
from kernelscope.engines.code import GpuKernel
from kernelscope.insight import describing as words
from kernelscope.insight.inspection import code_question
from kernelscope.ui.card_box import CardBox
from kernelscope.ui.chart_view import ChartView
from kernelscope.ui.controller import Controller
from kernelscope.ui.tabs.base import NO_CUDA_PANE, Tab
from kernelscope.ui.widgets import Choices, ClippedLabel, label, row_of


class OccupancyTab(Tab):
    title = "Occupancy"
    help = "How many of a GPU's warp slots a CUDA kernel can fill, and what limits that"
    wanted_height = 330

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.subject, self.kernel = ClippedLabel("heading"), Choices("Kernel")
        self.card, self.other_card = CardBox(controller), CardBox(controller, second=True)
        self.plots = [ChartView(name) for name in ("By block", "By registers", "By shared memory")]
        self.lines = [ClippedLabel(), ClippedLabel()]
        self.notes = ClippedLabel("muted", lines=2)
        self.kernel.activated.connect(self.update_tab)
        plots = QHBoxLayout()
        for plot in self.plots:
            plots.addWidget(plot)
        pickers = label("Kernel", "muted"), self.kernel, label("on", "muted"), self.card
        self.column.addLayout(
            row_of(self.subject, *pickers, label("and", "muted"), self.other_card)
        )
        self.column.addLayout(plots, 1)
        for line in *self.lines, self.notes:
            self.column.addWidget(line)

    def questions(self) -> list[Question]:
        case, cards = (
            self.controller.cuda_case,
            (self.controller.gpus.first, self.controller.gpus.second),
        )
        return [code_question(case, card) for card in dict.fromkeys(cards) if case and card]

    def state(self) -> Hashable:
        return self.kernel.currentIndex(), self.controller.setup.cuda_title

    def refresh(self) -> None:
        answers = [self.answer(each) for each in self.questions()]
        first, notice = answers[0] if answers else (None, NO_CUDA_PANE)
        if first and not first.gpu:
            first, notice = None, "This case launches no kernel."
        self.subject.show_text(self.controller.setup.cuda_title)
        if first:
            self.kernel.offer([each.name for each in first.gpu])
        shown: list[GpuKernel] = [
            code.gpu[self.kernel.currentIndex()] for code, _ in answers if first and code
        ]
        for number, view in enumerate(self.plots):
            view.show_chart(
                occupancy_plots(shown)[number] if shown else None, notice * (number == 1)
            )
        texts = [*map(_summary, shown), *(waiting for _, waiting in answers[1:] if first), "", ""]
        for line, text in zip(self.lines, texts, strict=False):
            line.show_text(text)
            line.setVisible(bool(text))
        notes = [
            f"{each.card.name}: {each.notes[0]}" for each in shown if each.is_for_another_target
        ]
        self.notes.show_text(" ".join([*notes, words.ACHIEVED]))


def _summary(kernel: GpuKernel) -> str:
    found = kernel.occupancy
    if not found.blocks_per_sm:
        return f"{kernel.card.name}: {words.occupancy_text(found)}."
    return (
        f"{kernel.card.name}: {words.share_text(found.occupancy)}, limited by "
        f"{words.limiters_text(found)}, at {words.counted(found.blocks_per_sm, 'block')} an SM. "
        f"The grid is {words.waves_text(kernel.waves)}."
    )
