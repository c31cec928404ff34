"""The findings on every pane, the selected one first, each with its evidence and advice."""

import html
from collections.abc import Hashable

from PySide6.QtWidgets import QTextBrowser

from kernelscope import wording
from kernelscope.cases import Case
from kernelscope.compute.questions import Question
from kernelscope.compute.report import Report
from kernelscope.insight.evidence import companion, questions_for
from kernelscope.insight.findings import findings
from kernelscope.ui.controller import Controller
from kernelscope.ui.tabs.base import Tab
from kernelscope.ui.theme import colours
from kernelscope.ui.widgets import sentence
from kernelscope.view.workspace import Pane


class WhyTab(Tab):
    title = "Why"
    help = "Why each pane is wrong or no faster, and what to try next"
    wanted_height = 250

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.text, self._page = QTextBrowser(openLinks=False), ""
        self.text.setAccessibleName("Findings")
        self.column.addWidget(self.text)

    @property
    def _reports(self) -> list[Report]:
        return [each for each in map(self.controller.report, self.controller.setup.panes) if each]

    def questions(self) -> list[Question]:
        controller = self.controller
        return [
            q
            for r in self._reports
            for q in questions_for(r, controller.gpus.first, controller.measurement)
        ]

    def cases(self) -> list[Case]:
        return [each for each in map(companion, self._reports) if each]

    def state(self) -> Hashable:
        reports = *self._reports, *map(self.controller.requests.report_on, self.cases())
        states = (r and (id(r.case), r.activity, r.verdict, r.failure) for r in reports)
        return colours(), self.controller.setup.selected, *states

    def _rows(self, pane: Pane) -> list[tuple[str, str]]:
        controller = self.controller
        if (report := controller.report(pane)) is None:
            return [("", "Nothing has run.")]
        single, asked = (
            companion(report),
            questions_for(report, controller.gpus.first, controller.measurement),
        )
        alone = single and controller.requests.report_on(single)
        if (
            report.activity
            or None in map(controller.requests.reply, asked)
            or (single and (not alone or alone.activity))
        ):
            return [
                (
                    "",
                    "Cancelled. F5 goes on."
                    if controller.requests.is_stopped
                    else "Gathering the evidence…",
                )
            ]
        rows = [] if report.is_right else [("", f"{sentence(report.message)}.")]
        return [*rows, *findings(controller.evidence(report))] or [("", "Nothing stands out.")]

    def refresh(self) -> None:
        theme, lines = colours(), list[str]()
        setup = self.controller.setup
        for pane in dict.fromkeys((setup.selected, *setup.panes)):
            report = self.controller.report(pane)
            figures = (
                f"{wording.verdict_text(report)}  {wording.time_text(report)}" if report else ""
            )
            lines.append(
                f'<tr><td colspan="2" style="padding-top: {6 * bool(lines)}px">'
                f"<b>{html.escape(setup.title(pane))}</b> &nbsp; "
                f'<span style="color: {theme.muted}">{html.escape(figures)}</span></td></tr>'
            )
            lines += (
                f'<tr><td width="120" style="color: {theme.accent}">{name}</td>'
                '<td style="color: '
                f'{theme.text if name else theme.muted}">{html.escape(text)}</td></tr>'
                for name, text in self._rows(pane)
            )
        if (page := f'<table width="100%" cellpadding="1">{"".join(lines)}</table>') != self._page:
            scrolled, self._page = self.text.verticalScrollBar().value(), page
            self.text.setHtml(page)
            self.text.verticalScrollBar().setValue(scrolled)
