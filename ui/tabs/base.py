"""What the tabs share: each asks its questions, and redraws, only while it is in sight."""

from collections.abc import Hashable, Sequence
from typing import Any

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from kernelscope.cases import Case
from kernelscope.compute.questions import Question
from kernelscope.compute.server import Answer
from kernelscope.ui.controller import Controller
from kernelscope.ui.widgets import sentence

NO_CUDA_PANE = "No pane is on the CUDA engine. Choose cuda above one of the pictures."


class Tab(QWidget):
    title: str
    help: str
    wanted_height = 300

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(8, 5, 8, 5)
        self.column.setSpacing(4)
        self._shown: Hashable = None
        for signal in controller.setup_changed, controller.reports_changed:
            signal.connect(self.update_tab)

    def questions(self) -> Sequence[Question]:
        return ()

    def cases(self) -> Sequence[Case]:
        """Any that it needs run, beside the panes'."""
        return ()

    def state(self) -> Hashable:
        """What `refresh` depends on, beside its questions' answers."""
        return None

    def refresh(self) -> None:
        raise NotImplementedError

    def update_tab(self) -> None:
        if self.isVisible():
            questions, controller = self.questions(), self.controller
            controller.requests.want(self, questions, self.cases())
            answers = tuple((each, id(controller.requests.reply(each))) for each in questions)
            if (shown := (self.state(), answers, controller.requests.is_stopped)) != self._shown:
                self._shown = shown
                self.refresh()

    def answer(self, question: Question) -> tuple[Any, str]:
        """Its answer, or else what to say in its place."""
        reply = self.controller.requests.reply(question)
        if isinstance(reply, Answer):
            return reply.value, ""
        if reply:
            return None, sentence(reply.reason)
        return (
            None,
            "Cancelled. F5 goes on."
            if self.controller.requests.is_stopped
            else question.activity + "…",
        )

    def showEvent(self, _event: QShowEvent) -> None:
        self.update_tab()

    def hideEvent(self, _event: QHideEvent) -> None:
        self.controller.requests.want(self, ())
