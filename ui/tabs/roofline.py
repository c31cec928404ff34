"""Each pane under the ceiling that applies to its size, and this machine's ceilings."""

import html
from collections.abc import Hashable

from PySide6.QtWidgets import QHBoxLayout, QTextBrowser, QVBoxLayout

from kernelscope.charts.roofline import Standing, roofline
from kernelscope.compute.questions import Question
from kernelscope.insight.ceilings import Ceilings, ceilings_question, published_roof, roof_for
from kernelscope.insight.describing import ceilings_table
from kernelscope.ui.chart_view import ChartView
from kernelscope.ui.controller import Controller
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
        self.again = button(
            "Measure again", "They are measured once, and kept", controller.measure_again
        )
        middle, side = QHBoxLayout(), QVBoxLayout()
        side.addLayout(row_of(label("This machine", "heading"), None, self.again))
        side.addWidget(self.table)
        middle.addWidget(self.view, 1)
        middle.addLayout(side)
        self.column.addLayout(middle, 1)
        self.column.addWidget(self.summary)

    def questions(self) -> list[Question]:
        return [ceilings_question(self.controller.measurement)]

    def state(self) -> Hashable:
        reports = map(self.controller.report, self.controller.setup.panes)
        return (
            self.controller.gpus.first,
            colours(),
            *(r and (r.case.variant, r.timing, r.verdict) for r in reports),
        )

    def _standings(self, ceilings: Ceilings) -> list[Standing]:
        controller, standings = self.controller, []
        for number, pane in enumerate(controller.setup.panes):
            report = controller.report(pane)
            if not (report and report.work and report.is_right):
                continue
            if (
                roof := published_roof(controller.gpus.first)
                if report.emulated
                else roof_for(report, ceilings)
            ):
                name, timing = f"{number + 1} {pane.engine} {pane.variant}", report.timing
                standings.append(
                    Standing(number, name, report.work, roof, timing.median if timing else None)
                )
        return standings

    def refresh(self) -> None:
        ceilings, notice = self.answer(self.questions()[0])
        has_model = self.controller.workspace.filter.built_in
        standings = self._standings(ceilings) if ceilings and has_model else []
        waiting = (
            "A pane appears here once it is right."
            if has_model
            else "This filter gives no count of its operations."
        )
        self.view.show_chart(roofline(standings) if standings else None, notice or waiting)
        shares = [
            f"Pane {each.number + 1} reaches {each.share:.0%} of its ceiling."
            if each.share and each.share >= 0.005
            else f"Pane {each.number + 1} "
            + ("reaches under 1%." if each.share else "is emulated, so it has no point.")
            for each in standings
        ]
        self.summary.show_text(
            " ".join([*shares, "Only the operations that the filter needs are counted."])
        )
        headings, rows = ceilings_table(ceilings) if ceilings else ((), [])
        lines = [
            f'<tr style="color: {colours().text if row is not headings else colours().muted}">'
            + "".join(
                f'<td align="{"right" if n else "left"}">{html.escape(c)}</td>'
                for n, c in enumerate(row)
            )
            + "</tr>"
            for row in (headings, *rows)
        ]
        self.table.setHtml(f'<table width="100%" cellpadding="1">{"".join(lines)}</table>')
