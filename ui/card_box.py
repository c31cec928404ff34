"""Picks the card that CUDA code is compiled for, and shows the occupancy there."""

from PySide6.QtWidgets import QVBoxLayout, QWidget

from kernelscope.compute.server import Answer
from kernelscope.insight import describing as words
from kernelscope.insight.inspection import code_question
from kernelscope.ui.controller import Controller
from kernelscope.ui.widgets import Choices, label, restyle, row_of, sentence, tip

NO_OTHER = "no other"


class CardBox(Choices):
    def __init__(self, controller: Controller, second: bool = False) -> None:
        super().__init__("Second card" if second else "Card")
        self._controller, self._second = controller, second
        about = "The GPU that registers, occupancy and machine code are shown for."
        self.setToolTip(tip("Another GPU to compare with." if second else about))
        self.activated.connect(self._choose)
        controller.setup_changed.connect(self._show)
        self._show()

    def _choose(self) -> None:
        name = self.currentText()
        self._controller.set_gpu("" if name == NO_OTHER else name, self._second)

    def _show(self) -> None:
        card = self._controller.gpus.second if self._second else self._controller.gpus.first
        self.offer([*[NO_OTHER] * self._second, *self._controller.gpus.by_name])
        self.setCurrentText(card.name if card else NO_OTHER)


class OccupancyGauge(QWidget):
    """For the selected pane, while that is on the CUDA engine."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.card, self.figure = CardBox(controller), label(role="heading")
        self.detail = label(role="muted", wrap=True)
        self.detail.setMinimumHeight(2 * self.fontMetrics().height())
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 2, 0, 6)
        column.setSpacing(2)
        column.addLayout(row_of(label("theoretical occupancy"), None, self.figure))
        column.addWidget(self.detail)
        column.addLayout(row_of(label("on", "muted"), self.card, None))
        controller.setup_changed.connect(self._show)
        controller.reports_changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        controller = self._controller
        on_gpu, case = controller.setup.selected.engine == "cuda", controller.cuda_case
        questions = [code_question(case, controller.gpus.first)] if on_gpu and case else []
        controller.requests.want(self, questions)
        if self.parentWidget():
            self.setVisible(on_gpu)
        reply = next(map(controller.requests.reply, questions), None)
        figure, detail, about, fits = "…", "", "", True
        if isinstance(reply, Answer) and reply.value.gpu:
            kernel = reply.value.gpu[0]
            found, fits = kernel.occupancy, kernel.occupancy.blocks_per_sm > 0
            figure = words.share_text(found.occupancy)
            spills = f", {kernel.cubin.spill_bytes} B spilled" * bool(kernel.cubin.spill_bytes)
            detail = (
                f"Limited by {words.limiters_text(found)}.\n{kernel.cubin.registers} registers"
                f"{spills or ' a thread'}."
                if fits
                else f"{sentence(found.message)}."
            )
            about = " ".join([f"{kernel.name}: {words.occupancy_text(found)}.", *kernel.notes])
        elif reply:
            figure, detail = (
                "–",
                "No kernel." if isinstance(reply, Answer) else sentence(reply.reason),
            )
        self.figure.setText(figure)
        self.detail.setText(detail)
        restyle(self.figure, "role", "heading" if fits else "wrong")
        self.setToolTip(tip(f"{about} {words.ACHIEVED}"))
