"""The main window. It only wires the panels, the menus and the controller together."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtGui import (
    QAction,
    QActionGroup,
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QKeySequence,
)
from PySide6.QtWidgets import (
    QComboBox,
    QMainWindow,
    QMenu,
    QMessageBox,
    QSizePolicy,
    QSplitter,
    QToolBar,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from kernelscope.compute.session import Session
from kernelscope.engines import catalogue
from kernelscope.engines.knobs import CORES
from kernelscope.engines.tolerance import amount_text
from kernelscope.files.reading import MAX_PIXELS
from kernelscope.files.samples import SAMPLES
from kernelscope.machine import version_of
from kernelscope.ui.board import GAP, Board
from kernelscope.ui.controller import Controller
from kernelscope.ui.documents import Documents
from kernelscope.ui.picture_view import ZOOM_STEP
from kernelscope.ui.sidebar import Sidebar
from kernelscope.ui.timings import TimingTable
from kernelscope.ui.widgets import Banner, card, label
from kernelscope.view.scenes import Against, Mode, Worst, worst_pixel
from kernelscope.view.workspace import MAX_PANES, load_workspace, save_workspace

FIRST_SIZE, FRAME_SIZE = QSize(1440, 720), QSize(10, 40)
HINT = "Scroll to zoom, drag to pan, double-click to fit. Click a pane to set its knobs."
MODE_HELP = {
    Mode.OUTPUT: "Show each pane's output",
    Mode.DIFFERENCE: "Show where each output differs: black is equal, and brighter is further off",
    Mode.WIPE: "Show each output left of a line that you drag, and the other image right of it",
}


class MainWindow(QMainWindow):
    def __init__(
        self, session: Session, files: Sequence[Path] = (), max_pixels: int = MAX_PIXELS
    ) -> None:
        super().__init__()
        self.setWindowTitle("Kernelscope")
        self.setAcceptDrops(True)
        self.controller = controller = Controller(session, load_workspace(), max_pixels)
        self.documents = Documents(self, controller)
        self.commands: dict[str, QAction] = {}
        self._pane_menu = QMenu("&Pane", self)
        self.sidebar = Sidebar(controller)
        self.banner = Banner()
        self.board = Board(controller, self._pane_menu)
        self.timings = TimingTable(controller)
        self.filter_box, self.against_box = QComboBox(), QComboBox()
        self.position, self._machine = label(HINT), label()
        self._lay_out()
        self._build_toolbar(self._build_menus())

        controller.problem.connect(partial(self.banner.tell, problem=True))
        self.documents.told.connect(self.banner.tell)
        controller.source_changed.connect(self._show_source)
        controller.setup_changed.connect(self._show_setup)
        controller.reports_changed.connect(self._enable_commands)
        self.board.viewport.changed.connect(self._show_position)
        self._show_setup()
        self.board.input.view.setFocus()
        if files:
            controller.open_files(files)
        else:
            controller.open_sample(controller.workspace.filter.sample)

    def _lay_out(self) -> None:
        table_card, pictures, centre = card(), QWidget(), QWidget()
        table_frame, column = QVBoxLayout(table_card), QVBoxLayout(pictures)
        table_frame.setContentsMargins(4, 4, 4, 4)
        table_frame.addWidget(self.timings)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(GAP)
        column.addWidget(self.banner)
        column.addWidget(self.board, 1)
        self._rows = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=GAP)
        self._columns = QSplitter(childrenCollapsible=False, handleWidth=GAP)
        for splitter, parts, stretching in (
            (self._columns, [self.sidebar, pictures], 1),
            (self._rows, [self._columns, table_card], 0),
        ):
            for part in parts:
                splitter.addWidget(part)
            splitter.setStretchFactor(stretching, 1)
            splitter.setSizes([10_000 if index == stretching else 1 for index in range(2)])
        frame = QVBoxLayout(centre)
        frame.setContentsMargins(GAP, GAP, GAP, 0)
        frame.addWidget(self._rows)
        self.setCentralWidget(centre)
        self.statusBar().setSizeGripEnabled(False)
        self.statusBar().setContentsMargins(GAP, 0, GAP, 0)
        self.statusBar().addWidget(self.position, 1)
        self.statusBar().addPermanentWidget(self._machine)
        self.resize(FIRST_SIZE.boundedTo(room := self.screen().availableSize()))
        if (room - FRAME_SIZE).boundedTo(FIRST_SIZE) != FIRST_SIZE:
            self.setWindowState(Qt.WindowState.WindowMaximized)
        saved = self.controller.workspace.layout
        for name, restore in (
            ("geometry", self.restoreGeometry),
            ("rows", self._rows.restoreState),
            ("columns", self._columns.restoreState),
        ):
            if name in saved:
                restore(QByteArray.fromHex(saved[name].encode()))

    def _command(
        self, menu: QMenu, text: str, keys: str, act: Callable[[], object], about: str = ""
    ) -> QAction:
        action = menu.addAction(text)
        action.setShortcuts([QKeySequence(each) for each in keys.split()])
        name = text.replace("&", "").rstrip("…")
        action.setToolTip((about or name) + (f" ({keys.split()[0]})" if keys else ""))
        action.triggered.connect(lambda: act())
        self.commands[name] = action
        return action

    def _build_menus(self) -> QMenu:
        """Returns the samples' menu, which the toolbar shows too."""
        controller, documents, add, bar = (
            self.controller,
            self.documents,
            self._command,
            self.menuBar(),
        )
        files = bar.addMenu("&File")
        add(files, "&Open…", "Ctrl+O", documents.ask_to_open, "Open an image")
        self.recent_menu = files.addMenu("Open &recent")
        self.recent_menu.aboutToShow.connect(partial(documents.fill_recent, self.recent_menu))
        samples = files.addMenu("Sa&mples")
        for name, sample in SAMPLES.items():
            add(samples, sample.title, "", partial(controller.open_sample, name))
        add(files, "&Paste image", "Ctrl+V", documents.paste)
        files.addSeparator()
        save = add(
            files,
            "&Save output…",
            "Ctrl+S",
            documents.ask_to_save,
            "Save the selected pane's output",
        )
        files.addSeparator()
        add(files, "&Quit", "Ctrl+Q", self.close)

        view, modes = bar.addMenu("&View"), QActionGroup(self)
        for number, mode in enumerate(Mode, 1):
            action = add(
                view,
                f"&{mode.title()}",
                f"Ctrl+{number}",
                partial(self.board.set_mode, mode),
                MODE_HELP[mode],
            )
            action.setCheckable(True)
            action.setChecked(mode == self.board.mode)
            modes.addAction(action)
        add(
            view,
            "Worst &pixel",
            "Ctrl+J",
            self._find_worst_pixel,
            "Go to where the selected pane differs most",
        )
        view.addSeparator()
        viewport, picture = self.board.viewport, self.board.input.view
        add(view, "Zoom &in", "Ctrl++ Ctrl+=", partial(picture.zoom_by, ZOOM_STEP**2))
        add(view, "Zoom o&ut", "Ctrl+-", partial(picture.zoom_by, ZOOM_STEP**-2))
        add(view, "&Fit", "Ctrl+0", viewport.fit, "Show the whole image")
        add(view, "&Actual size", "Ctrl+9", lambda: viewport.look_at(viewport.centre, 1.0))

        pane = self._pane_menu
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
        pane.addAction(save)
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
        add(bar.addMenu("&Help"), "&About Kernelscope", "", self._about)
        return samples

    def _build_toolbar(self, samples: QMenu) -> None:
        for name, definition in catalogue.filters().items():
            self.filter_box.addItem(definition.title, name)
        self.filter_box.setCurrentIndex(
            self.filter_box.findData(self.controller.workspace.filter_name)
        )
        self.filter_box.currentIndexChanged.connect(
            lambda: self.controller.set_filter(self.filter_box.currentData())
        )
        self.filter_box.setAccessibleName("Filter")
        self.against_box.addItems([f"against the {each}" for each in Against])
        self.against_box.currentIndexChanged.connect(
            lambda index: self.board.set_against(list(Against)[index])
        )
        self.against_box.setToolTip("What Difference, Wipe and Worst pixel compare with")
        chooser = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
        chooser.setText("Samples ▾")
        chooser.setMenu(samples)
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        toolbar = QToolBar("Tools", movable=False)
        toolbar.toggleViewAction().setVisible(False)
        self.addToolBar(toolbar)
        for part in (
            *("Open", chooser, None, label("Filter ", "muted"), self.filter_box, None),
            *("Output", "Difference", "Wipe", self.against_box, "Worst pixel", None, "Fit", gap),
            *("Add pane", "Save output", None, "Run again", "Cancel"),
        ):
            if part is None:
                toolbar.addSeparator()
            elif isinstance(part, str):
                toolbar.addAction(self.commands[part])
            else:
                toolbar.addWidget(part)

    def _show_source(self) -> None:
        if source := self.controller.source:
            self.setWindowTitle(f"{source.images[0].name} – Kernelscope")
            if not source.is_sample:
                self.banner.hide()

    def _show_setup(self) -> None:
        if ready := self.controller.ready:
            gpu = ready.gpu or "no GPU: CUDA is emulated"
            self._machine.setText(f"{CORES} core{'s' * (CORES > 1)}  ·  {gpu}")
        self.timings.setMinimumHeight(self.timings.height_for_rows())
        self._enable_commands()

    def _show_position(self) -> None:
        pointer, zoom = self.board.viewport.pointer, self.board.input.view.zoom
        self.position.setText(
            f"Row {pointer[0]}, column {pointer[1]}  ·  zoom {zoom:.0%}" if pointer else HINT
        )

    def _enable_commands(self) -> None:
        setup = self.controller.setup
        report = self.controller.report(setup.selected)
        has_picture = bool(report and report.has_picture and not report.failure)
        for name, enabled in {
            "Save output": has_picture,
            "Worst pixel": has_picture,
            "Run in full": bool(report and report.crop),
            "Use as baseline": setup.selected is not setup.baseline,
            "Add pane": len(setup.panes) < MAX_PANES,
            "Remove pane": len(setup.panes) > 1,
            "Cancel": self.controller.is_busy,
        }.items():
            self.commands[name].setEnabled(enabled)

    def _select_next(self) -> None:
        panes, selected = self.controller.setup.panes, self.controller.setup.selected
        following = panes[(panes.index(selected) + 1) % len(panes)]
        self.controller.select(following)
        self.board.cards[following].view.setFocus()

    def _find_worst_pixel(self) -> None:
        report, against = self.controller.report(self.controller.setup.selected), self.board.against
        if report is None or (output := report.output) is None:
            return
        if (other := self.board.counterpart(report)) is None or other.crop != report.crop:
            state = "ran on another part of the image" if other else "is not ready yet"
            self.banner.tell(f"The {against} {state}.")
            return

        def go(worst: Worst) -> None:
            if worst.amount == 0:
                self.banner.tell(f"No pixel of the selected pane differs from the {against}.")
                return
            self.banner.hide()
            self.board.viewport.close_up(worst.row, worst.col)
            amount = amount_text(worst.amount, output)
            self.position.setText(
                f"Worst pixel: row {worst.row}, column {worst.col}, {amount} from the {against}"
            )

        self.controller.errands.run("worst pixel", partial(worst_pixel, output, other), go)

    def _about(self) -> None:
        QMessageBox.about(
            self,
            "About Kernelscope",
            f"<h3>Kernelscope {version_of('kernelscope')}</h3>"
            "<p>Is a parallel image filter right, is it faster, and why?</p>"
            "<p>MIT licence. Sample photographs by Lav Varshney, Stefan van der Walt and "
            "Rachel Michetti (CC0), and SpaceX (public domain).</p>",
        )

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasImage():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.documents.take(event.mimeData())
        event.acceptProposedAction()

    def closeEvent(self, _event: QCloseEvent) -> None:
        states = {
            "geometry": self.saveGeometry(),
            "rows": self._rows.saveState(),
            "columns": self._columns.saveState(),
        }
        self.controller.workspace.layout = {
            name: bytes(state.data()).hex() for name, state in states.items()
        }
        save_workspace(self.controller.workspace)
        self.controller.close()
