"""The findings on every pane, the selected one first, each with its evidence and advice."""

import html
from collections.abc import Hashable, Sequence

from PySide6.QtWidgets import QTextBrowser

from kernelscope.analysis.diagnosis import Diagnosis
from kernelscope.case import Case
from kernelscope.results import format as wording
from kernelscope.scheduler.query import AnyQuery
from kernelscope.scheduler.state import JobState
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.tabs.base import NOTHING_RAN, Tab
from kernelscope.ui.theme import colours
from kernelscope.ui.widgets.basic import sentence
from kernelscope.viewmodel.workspace import TabId


class WhyTab(Tab):
    """Lists each pane's findings."""

    title = TabId.WHY
    help = "Why each pane is wrong or no faster, and what to try next"
    wanted_height = 250

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.text, self._page = QTextBrowser(openLinks=False), ""
        self.text.setAccessibleName("Findings")
        self.column.addWidget(self.text)

    def _diagnosis(self) -> Diagnosis:
        return self.controller.diagnosis(list(self.controller.requests.cases.values()))

    def queries(self) -> Sequence[AnyQuery]:
        return self._diagnosis().wanted.queries

    def cases(self) -> Sequence[Case]:
        return self._diagnosis().wanted.cases

    def cache_key(self) -> Hashable:
        states = map(self.controller.requests.answers.states.get, self.cases())
        stages = (each and (id(each.case), each.activity, each.result.message) for each in states)
        return self.controller.setup.selected, *stages

    def _rows(self, state: JobState | None) -> list[tuple[str, str]]:
        """Each has a finding's name, if it is one, and a text."""
        if state is None:
            return [("", NOTHING_RAN)]
        if not (diagnosis := self._diagnosis()).is_complete(state.case):
            return [("", self.waiting_for("Gathering the evidence"))]
        rows = [] if state.is_right else [("", f"{sentence(state.result.message)}.")]
        rows += ((each["id"], each["text"]) for each in diagnosis.result_of(state.case).findings)
        return rows or [("", "Nothing stands out.")]

    def refresh(self) -> None:
        theme, setup = colours(), self.controller.setup
        lines: list[str] = []
        for pane in dict.fromkeys((setup.selected, *setup.panes)):
            state = self.controller.state(pane)
            figures = wording.cells_of(state.result)[:2] if state else ()
            lines.append(
                f'<tr><td colspan="2" style="padding-top: {6 * bool(lines)}px">'
                f"<b>{html.escape(setup.title(pane))}</b> &nbsp; "
                f"{_coloured(', '.join(filter(None, figures)), theme.muted)}</td></tr>"
            )
            lines += (
                f'<tr><td width="120">{_coloured(name, theme.accent)}</td>'
                f"<td>{_coloured(text, theme.text if name else theme.muted)}</td></tr>"
                for name, text in self._rows(state)
            )
        if (page := f'<table width="100%" cellpadding="1">{"".join(lines)}</table>') != self._page:
            scrolled, self._page = self.text.verticalScrollBar().value(), page
            self.text.setHtml(page)
            self.text.verticalScrollBar().setValue(scrolled)


def _coloured(text: str, colour: str) -> str:
    return f'<span style="color: {colour}">{html.escape(text)}</span>'
