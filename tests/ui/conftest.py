import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QStyle, QStyleOptionSlider

from kernelscope.io.write import write_image
from kernelscope.scheduler.session import Session
from kernelscope.ui.main_window import MainWindow
from kernelscope.ui.theme import follow_system_theme
from support import picture

LEFT = Qt.MouseButton.LeftButton


class Driver:
    """Drives the real window as a user would, and waits for its results."""

    def __init__(self, qtbot, files):
        self.qtbot, self.session = qtbot, Session(interactive=True)
        # A spare process costs each test seconds of imports. The session's own tests cover it.
        self.session._dispatcher._keeps_spare = lambda _candidates: not self.session._slots
        self.window = MainWindow(self.session, files)
        self.controller, self.board = self.window.controller, self.window.board
        qtbot.addWidget(self.window)
        self.first_height = self.window.height()
        self.window.showNormal()
        self.window.resize(1280, 690)

    @property
    def frames(self):
        return list(self.board.frames.values())

    @property
    def states(self):
        return [self.controller.state(pane) for pane in self.controller.setup.panes]

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=90_000)

    def checked(self):
        """Wait until every pane has its verdict, and its picture is drawn."""
        self.until(
            lambda: (
                not self.controller.opener.is_busy
                and not self.controller.drawing.is_running(self.board.input)
                and all(state and (state.has_verdict or state.failure) for state in self.states)
                and not any(map(self.controller.drawing.is_running, self.board.frames))
            )
        )

    def idle(self):
        """Wait until all work is done, and the Timings tab shows it."""
        self.checked()
        timings, requests = self.window.drawer["Timings"], self.controller.requests
        self.until(lambda: not requests.is_busy and (timings.is_current or not timings.isVisible()))

    def hover(self, widget, place):
        # QTest would move the real cursor, which the offscreen platform may give to another window.
        place, nothing = QPointF(place), Qt.MouseButton.NoButton
        state = nothing, nothing, Qt.KeyboardModifier.NoModifier
        event = QMouseEvent(QMouseEvent.Type.MouseMove, place, widget.mapToGlobal(place), *state)
        QApplication.sendEvent(widget, event)

    def drag(self, widget, *places, rest_ms=0):
        """Press at the first place, move through the others, and let go."""
        first, *others = (QPointF(each).toPoint() for each in places)
        self.hover(widget, first)
        self.qtbot.mousePress(widget, LEFT, pos=first)
        for place in others:
            self.qtbot.mouseMove(widget, place)
            self.qtbot.wait(rest_ms)
        self.qtbot.mouseRelease(widget, LEFT, pos=others[-1])

    def slide(self, control, *values, rest_ms=0):
        """Drag a slider's handle through these values."""
        slider, option = control.slider, QStyleOptionSlider()
        slider.initStyleOption(option)

        def handle(position):
            option.sliderPosition = position
            parts = QStyle.ComplexControl.CC_Slider, option, QStyle.SubControl.SC_SliderHandle
            return slider.style().subControlRect(*parts, slider).center()

        positions = slider.value(), *map(control.setting.stops.index, values)
        self.drag(slider, *map(handle, positions), rest_ms=rest_ms)

    def scroll(self, widget, steps):
        held = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
        middle = QPointF(widget.rect().center())
        turn = QPoint(), QPoint(0, 120 * steps)
        event = QWheelEvent(middle, widget.mapToGlobal(middle), *turn, *held, False)
        QApplication.sendEvent(widget, event)

    def click_point(self, view, is_wanted):
        """Click the one point of a plot whose result is wanted."""
        QApplication.processEvents()
        (spot,) = (s for s in view.canvas.spots if s.item.key and is_wanted(s.item.key))
        self.qtbot.mouseClick(
            view.canvas.viewport(), LEFT, pos=view.canvas.place_of(spot).toPoint()
        )

    def save_as(self, command, path):
        self.do(command)
        dialog = self.window.findChildren(QFileDialog)[-1]
        dialog.fileSelected.emit(str(path))
        dialog.reject()

    def do(self, command):
        assert self.window.commands[command].isEnabled()
        self.window.commands[command].trigger()

    def choose(self, box, index):
        assert index >= 0
        box.setCurrentIndex(index)
        box.activated.emit(index)

    def choose_filter(self, name):
        box = self.window.commands.filter_box
        box.setCurrentIndex(box.findData(name))
        self.checked()

    def type(self, control, text):
        control.field.setText(text)
        control.field.editingFinished.emit()

    def tab(self, title):
        self.do(title)
        return self.window.drawer[title]

    def choose_variant(self, frame, name):
        self.choose(frame.variant, frame.variant.findData(name))


@pytest.fixture(scope="session", autouse=True)
def themed(qapp):
    follow_system_theme(qapp)


@pytest.fixture
def photo(tmp_path):
    write_image(path := tmp_path / "photo.png", picture((48, 64, 3)))
    return path


@pytest.fixture
def open_window(qtbot):
    drivers = []

    def opened(*files):
        drivers.append(Driver(qtbot, files))
        return drivers[-1]

    yield opened
    for driver in drivers:
        driver.session.close()


@pytest.fixture
def app(open_window, photo):
    driver = open_window(photo)
    driver.checked()
    return driver
