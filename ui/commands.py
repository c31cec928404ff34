"""Every command, with its shortcut, its place in the menus and toolbar, and when it applies."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QSignalBlocker, Signal
from PySide6.QtGui import (
    QAction,
    QActionGroup,
    QKeySequence,
)
from PySide6.QtWidgets import (
    QComboBox,
    QMenu,
    QMessageBox,
    QSizePolicy,
    QToolBar,
    QToolButton,
    QWidget,
)

from kernelscope.engines import catalogue
from kernelscope.engines.tolerance import amount_text
from kernelscope.files.samples import sample_titles
from kernelscope.kernels.files import TEMPLATES
from kernelscope.machine import version_of
from kernelscope.records.record import SIZE
from kernelscope.ui.picture_view import ZOOM_STEP
from kernelscope.ui.widgets import label
from kernelscope.view.examples import examples
from kernelscope.view.scenes import Against, Mode, Worst, worst_of
from kernelscope.view.workspace import MAX_PANES

if TYPE_CHECKING:
    from kernelscope.ui.window import MainWindow

MODE_HELP = {
    Mode.OUTPUT: "Show each pane's output",
    Mode.DIFFERENCE: "Show where each output differs: black is equal, and brighter is further off",
    Mode.WIPE: "Show each output left of a line that you drag, and the other image right of it",
}


class Commands(QObject):
    found = Signal(str)
    """A line for the status bar."""

    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window, controller = window, window.controller
        self._controller, self._documents, self._board = controller, window.documents, window.board
        self._banner, self._drawer = window.banner, window.drawer
        self._actions: dict[str, QAction] = {}
        self.filter_box, self.against_box = QComboBox(), QComboBox()
        self._build_toolbar(*self._build_menus())
        controller.setup_changed.connect(self._enable)
        controller.reports_changed.connect(self._enable)
        window.sweeps.changed.connect(self._enable)
        self._enable()

    def __getitem__(self, name: str) -> QAction:
        return self._actions[name]

    def _command(
        self, menu: QMenu, text: str, keys: str, act: Callable[[], object], about: str = ""
    ) -> QAction:
        action = menu.addAction(text)
        action.setShortcuts([QKeySequence(each) for each in keys.split()])
        name = text.replace("&", "").rstrip("…")
        action.setToolTip((about or name) + (f" ({keys.split()[0]})" if keys else ""))
        action.triggered.connect(lambda: act())
        self._actions[name] = action
        return action

    def _build_menus(self) -> tuple[QMenu, QMenu]:
        """Returns the menus that the toolbar shows too."""
        controller, documents, add, bar = (
            self._controller,
            self._documents,
            self._command,
            self._window.menuBar(),
        )
        files = bar.addMenu("&File")
        add(files, "&Open…", "Ctrl+O", documents.ask_to_open, "Open an image, or saved results")
        self.recent_menu = files.addMenu("Open &recent")
        self.recent_menu.aboutToShow.connect(partial(documents.fill_recent, self.recent_menu))
        samples = files.addMenu("Sa&mples")
        for name, title in sample_titles().items():
            add(samples, title, "", partial(controller.opener.open_sample, name))
        add(files, "&Paste image", "Ctrl+V", documents.paste)
        files.addSeparator()
        kernels = self._window.kernels
        add(
            files, "Load &kernels…", "Ctrl+L", kernels.ask_to_load, "Run a .py or .cu file of yours"
        )
        templates = files.addMenu("&New kernel from template")
        for name, title in TEMPLATES.items():
            add(templates, f"{title}…", "", partial(kernels.ask_for_template, name))
        copy = add(files, "Copy this &variant to a file…", "", kernels.ask_to_copy)
        files.addSeparator()
        save = add(
            files,
            "&Save output…",
            "Ctrl+S",
            documents.ask_to_save,
            "Save the selected pane's output",
        )
        sharing, sweeps = self._window.sharing, self._window.sweeps
        add(files, "Save res&ults…", "Ctrl+Shift+S", partial(sharing.ask_to_export, ".json"))
        add(
            files, "&Export report, plot or CSV…", "Ctrl+E", partial(sharing.ask_to_export, ".html")
        )
        add(files, "&Copy as Markdown", "Ctrl+Shift+C", sharing.copy_markdown)
        files.addSeparator()
        add(files, "&Lay results over the sweep…", "", sharing.ask_for_baseline)
        add(files, "Remove t&hose results", "", sweeps.drop_baseline)
        files.addSeparator()
        add(files, "&Quit", "Ctrl+Q", self._window.close)

        view, modes = bar.addMenu("&View"), QActionGroup(self)
        for number, mode in enumerate(Mode, 1):
            action = add(
                view,
                f"&{mode.title()}",
                f"Ctrl+{number}",
                partial(self._board.set_mode, mode),
                MODE_HELP[mode],
            )
            action.setCheckable(True)
            action.setChecked(mode == self._board.mode)
            modes.addAction(action)
        add(
            view,
            "Worst &pixel",
            "Ctrl+J",
            self._find_worst_pixel,
            "Go to where the selected pane differs most",
        )
        view.addSeparator()
        viewport, picture = self._board.viewport, self._board.input.view
        add(view, "Zoom &in", "Ctrl++ Ctrl+=", partial(picture.zoom_by, ZOOM_STEP**2))
        add(view, "Zoom o&ut", "Ctrl+-", partial(picture.zoom_by, ZOOM_STEP**-2))
        add(view, "&Fit", "Ctrl+0", viewport.fit, "Show the whole image")
        add(view, "&Actual size", "Ctrl+9", lambda: viewport.look_at(viewport.centre, 1.0))

        view.addSeparator()
        for number, title in enumerate(self._drawer.titles, 1):
            add(view, title, f"Alt+{number}", partial(self._drawer.show_tab, title))
        pane = self._board.pane_menu
        bar.addMenu(pane)
        add(
            pane,
            "Use as &baseline",
            "Ctrl+B",
            lambda: controller.set_baseline(controller.setup.selected),
        )
        add(
            pane,
            "Run in &full",
            "Ctrl+F",
            lambda: controller.run_in_full(controller.setup.selected),
        )
        about = (
            "Run the selected pane's variant over awkward sizes and knobs, with bounds checks on"
        )
        add(pane, "&Stress", "Ctrl+R", self._window.stressing.start, about)
        pane.addActions([copy, save])
        pane.addSeparator()
        add(pane, "&Add pane", "Ctrl+T", controller.add_pane, "Add a copy of the selected pane")
        add(
            pane,
            "&Remove pane",
            "Ctrl+W",
            lambda: controller.remove_pane(controller.setup.selected),
        )
        add(pane, "Select &next pane", "F6", self._select_next)
        add(pane, "R&eset panes and sliders", "", controller.reset)

        run = bar.addMenu("&Run")
        add(run, "&Run again", "F5", controller.run_again, "Run and time every pane afresh")
        add(run, "&Cancel", "Esc", controller.cancel, "Stop all work")
        run.addSeparator()
        add(run, "Sweep the input's &size", "", partial(self._window.sweep_tab.sweep, SIZE))
        add(run, "&Find best knobs", "Ctrl+K", sweeps.find_best)
        worked = bar.addMenu("&Examples")
        for example in examples().values():
            add(worked, example.title, "", partial(sweeps.open_example, example))
        add(bar.addMenu("&Help"), "&About Kernelscope", "", self._about)
        return samples, worked

    def _build_toolbar(self, samples: QMenu, worked: QMenu) -> None:
        self._show_filter()
        self._controller.setup_changed.connect(self._show_filter)
        self.filter_box.currentIndexChanged.connect(
            lambda: self._controller.set_filter(self.filter_box.currentData())
        )
        self.filter_box.setAccessibleName("Filter")
        self.against_box.addItems([f"against the {each}" for each in Against])
        self.against_box.currentIndexChanged.connect(
            lambda index: self._board.set_against(list(Against)[index])
        )
        self.against_box.setToolTip("What Difference, Wipe and Worst pixel compare with")
        choosers = [
            QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup) for _ in "12"
        ]
        for chooser, menu, text in zip(
            choosers, (samples, worked), ("Samples", "Examples"), strict=True
        ):
            chooser.setText(f"{text} ▾")
            chooser.setMenu(menu)
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        toolbar = QToolBar("Tools", movable=False)
        toolbar.toggleViewAction().setVisible(False)
        self._window.addToolBar(toolbar)
        for part in (
            *("Open", *choosers, None, label("Filter ", "muted"), self.filter_box, None),
            *("Output", "Difference", "Wipe", self.against_box, "Worst pixel", None, "Fit", gap),
            *("Add pane", "Stress", None, "Run again", "Cancel"),
        ):
            if part is None:
                toolbar.addSeparator()
            elif isinstance(part, str):
                toolbar.addAction(self._actions[part])
            else:
                toolbar.addWidget(part)

    def _show_filter(self) -> None:
        with QSignalBlocker(box := self.filter_box):
            for name, definition in catalogue.filters().items():
                if box.findData(name) < 0:
                    box.addItem(definition.title, name)
            box.setCurrentIndex(box.findData(self._controller.workspace.filter_name))

    def _enable(self) -> None:
        setup = self._controller.setup
        report = self._controller.report(setup.selected)
        has_picture = bool(report and report.has_picture and not report.failure)
        for name, enabled in {
            "Save output": has_picture,
            "Worst pixel": has_picture,
            "Run in full": bool(report and report.crop),
            "Use as baseline": setup.selected is not setup.baseline,
            "Add pane": len(setup.panes) < MAX_PANES,
            "Remove pane": len(setup.panes) > 1,
            "Remove those results": self._window.sweeps.baseline is not None,
            "Stress": report is not None,
            "Copy this variant to a file": bool(report and report.case.variant.built_in),
            "Cancel": self._controller.is_busy,
        }.items():
            self._actions[name].setEnabled(enabled)

    def _select_next(self) -> None:
        panes, selected = self._controller.setup.panes, self._controller.setup.selected
        following = panes[(panes.index(selected) + 1) % len(panes)]
        self._controller.select(following)
        self._board.cards[following].view.setFocus()

    def _find_worst_pixel(self) -> None:
        report, against = (
            self._controller.report(self._controller.setup.selected),
            self._board.against,
        )
        if report is None or (output := report.output) is None:
            return
        if (other := self._board.counterpart(report)) is None or other.crop != report.crop:
            state = "ran on another part of the image" if other else "is not ready yet"
            self._banner.tell(f"The {against} {state}.")
            return

        def go(worst: Worst) -> None:
            if worst.amount == 0:
                self._banner.tell(f"No pixel of the selected pane differs from the {against}.")
                return
            self._banner.hide()
            if worst.page is not None:
                self._board.input.slice.setValue(worst.page)
            self._board.viewport.close_up(worst.row, worst.col)
            amount = "differs" if other.mismatches else amount_text(worst.amount, output)
            self.found.emit(
                f"Worst pixel: row {worst.row}, column {worst.col}, {amount} from the {against}"
            )

        self._controller.errands.run("worst pixel", partial(worst_of, report, output, other), go)

    def _about(self) -> None:
        QMessageBox.about(
            self._window,
            "About Kernelscope",
            f"<h3>Kernelscope {version_of('kernelscope')}</h3>"
            "<p>Is a parallel image filter right, is it faster, and why?</p>"
            "<p>MIT licence. Sample photographs by Lav Varshney, Stefan van der Walt and "
            "Rachel Michetti (CC0), and SpaceX (public domain).</p>",
        )
