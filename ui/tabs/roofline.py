"""Each pane under the ceiling that applies to its size, and this machine's ceilings."""

import html
from collections.abc import Hashable, Sequence

from PySide6.QtWidgets import QHBoxLayout, QTextBrowser, QVBoxLayout

from kernelscope.charts.roofline import Standing, roofline
from kernelscope.compute.questions import Question
from kernelscope.insight.ceilings import Ceilings, ceilings_question, published_roof, roof_for
from kernelscope.insight.describing import ceilings_table
from kernelscope.ui.chart_view import ChartView
from kernelscope.ui.controller import Controller
from kernelscope.ui.help import explained
from kernelscope.ui.tabs.base import Tab
from kernelscope.ui.theme import colours
from kernelscope.ui.widgets import ClippedLabel, button, label, row_of


class RooflineTab(Tab):
    title = "Roofline"
    help = "How near each pane is to the most that memory and arithmetic allow"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.view, self.table = ChartView("Roofline"), QTextBrowser()
        self.summary = ClippedLabel(lines=2)
        self.table.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 42)
        self.table.setAccessibleName("Ceilings")
        self.table.setToolTip("<p>The most that was measured here. L1 to L3 are caches.</p>")
        again = button(
            "Measure again", "They are measured once, and kept", controller.measure_again
        )
        middle, side = QHBoxLayout(), QVBoxLayout()
        side.addLayout(row_of(label("This machine", "heading"), None, again))
        side.addWidget(self.table)
        middle.addWidget(self.view, 1)
        middle.addLayout(side)
        self.column.addLayout(middle, 1)
        self.column.addWidget(self.summary)

    def questions(self) -> list[Question]:
        return [ceilings_question(self.controller.measurement)]

    def state(self) -> Hashable:
        reports = map(self.controller.report, self.controller.setup.panes)
        figures = (each and (each.case.variant, each.timing, each.verdict) for each in reports)
        return self.controller.gpus.first, *figures

    def _standings(self, ceilings: Ceilings) -> list[Standing]:
        controller, standings = self.controller, []
        for number, pane in enumerate(controller.setup.panes):
            report = controller.report(pane)
            if not (report and report.work and report.is_right):
                continue
            card = controller.gpus.first
            if roof := published_roof(card) if report.emulated else roof_for(report, ceilings):
                name = f"{number + 1} {pane.engine} {pane.variant}"
                seconds = report.timing.median if report.timing else None
                standings.append(Standing(number, name, report.work, roof, seconds))
        return standings

    def refresh(self) -> None:
        ceilings, notice = self.answer(self.questions()[0])
        standings: list[Standing] = []
        if not self.controller.workspace.filter.built_in:
            notice = "This filter gives no count of its operations."
        elif ceilings:
            standings, notice = self._standings(ceilings), "A pane appears here once it is right."
        self.view.show_chart(roofline(standings) if standings else None, notice)
        counting = "Only the operations that the filter needs are counted."
        self.summary.show_text(" ".join([*map(_share_text, standings), counting]) * bool(standings))
        self.summary.setToolTip(self.summary.toolTip() + explained("Roofline", "GFLOP/s"))
        self.table.setHtml(_table_of(ceilings) if ceilings else "")


def _share_text(standing: Standing) -> str:
    pane, share = f"Pane {standing.number + 1}", standing.share
    if not share:
        return f"{pane} is emulated, so it has no point."
    return f"{pane} reaches {f'{share:.0%}' if share >= 0.005 else 'under 1%'} of its ceiling."


def _table_of(ceilings: Ceilings) -> str:
    def row(cells: Sequence[str], colour: str) -> str:
        name, *figures = map(html.escape, cells)
        rest = "".join(f'<td align="right">{each}</td>' for each in figures)
        return f'<tr style="color: {colour}"><td>{name}</td>{rest}</tr>'

    headings, rows = ceilings_table(ceilings)
    lines = [row(headings, colours().muted), *(row(each, colours().text) for each in rows)]
    return f'<table width="100%" cellpadding="1">{"".join(lines)}</table>'
