"""The sliders: the filter's parameters, and the knobs of a pane on each engine."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QAbstractButton,
    QCheckBox,
    QComboBox,
    QFrame,
    QGridLayout,
    QLineEdit,
    QScrollArea,
    QSlider,
    QVBoxLayout,
    QWidget,
)

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.knobs import BLOCK, ENGINES, is_gpu_engine
from kernelscope.engines.core.settings import Integer, Real, Setting, Switch, Value, Word
from kernelscope.results import format as wording
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.widgets.basic import ClippedLabel, button, label, row_of, sentence, tip
from kernelscope.ui.widgets.gpu_box import OccupancyGauge
from kernelscope.viewmodel.workspace import Pane, values_of


def _magnitude(value: Value) -> float:
    assert not isinstance(value, str)
    return value[0] * value[1] if isinstance(value, tuple) else value or 0


def _sweep_link(setting: Setting, sweep: Callable[[str], None]) -> QAbstractButton:
    about = f"Check and time every pane over the values of {setting.name}"
    return button("sweep", about, partial(sweep, setting.name), "link")


class SettingControl(QWidget):
    """A slider over a setting's usual values, and a field that takes any valid one."""

    changed = Signal(object, bool)
    """Emitted with the value, and whether the slider is still held."""
    released = Signal()

    def __init__(self, setting: Setting, sweep: Callable[[str], None] | None) -> None:
        super().__init__()
        self.setting, self._value = setting, setting.default
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(len(setting.stops) - 1)
        self.slider.setPageStep(max(1, len(setting.stops) // 10))
        self.field = QLineEdit(alignment=Qt.AlignmentFlag.AlignRight)
        self.field.setFixedWidth(self.fontMetrics().horizontalAdvance("0000×00") + 6)
        self.field.setProperty("role", "value")
        self.problem = label(role="problem", wrap=True)
        self.problem.hide()
        self.setToolTip(tip(setting.help))
        for part in self.slider, self.field:
            part.setAccessibleName(setting.name)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        grid.setHorizontalSpacing(6)
        (name := ClippedLabel()).setText(setting.name)
        grid.addLayout(line := row_of(name), 0, 0)
        grid.addWidget(self.field, 0, 1)
        grid.addWidget(self.slider, 1, 0, 1, 2)
        if sweep:
            self.sweep = _sweep_link(setting, sweep)
            line.addWidget(self.sweep)
        self.slider.sliderReleased.connect(self.released)
        grid.addWidget(self.problem, 2, 0, 1, 2)
        self.slider.valueChanged.connect(self._slid)
        self.field.editingFinished.connect(self._typed)

    def show_value(self, value: Value) -> None:
        self._value, stops = value, self.setting.stops
        nearest = value
        if value not in stops:
            nearest = min(stops, key=lambda stop: abs(_magnitude(stop) - _magnitude(value)))
        with QSignalBlocker(self.slider):
            self.slider.setValue(stops.index(nearest))
        self.field.setText(self.setting.text(value))
        self.problem.hide()

    def _slid(self, position: int) -> None:
        self._set(self.setting.stops[position])

    def _typed(self) -> None:
        text = self.field.text()
        if isinstance(self.setting, Real):
            text = text.replace(",", ".")
        try:
            self._set(self.setting.parse(text))
        except InputError as error:
            self.show_value(self._value)
            self.problem.setText(sentence(str(error)))
            self.problem.show()

    def _set(self, value: Value) -> None:
        is_new = value != self._value
        self.show_value(value)
        if is_new:
            self.changed.emit(value, self.slider.isSliderDown())


class SwitchControl(QCheckBox):
    """A check box for an on/off setting."""

    changed = Signal(object, bool)
    released = Signal()

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting.name)
        self.setting = setting
        self.setToolTip(tip(setting.help))
        self.clicked.connect(lambda: self.changed.emit(self.isChecked(), False))

    def show_value(self, value: Value) -> None:
        self.setChecked(bool(value))


class WordControl(QWidget):
    """A combo box for a setting whose values are words."""

    changed = Signal(object, bool)
    released = Signal()

    def __init__(self, setting: Setting, sweep: Callable[[str], None] | None) -> None:
        super().__init__()
        self.setting, self.box = setting, QComboBox()
        self.box.addItems([setting.text(each) for each in setting.stops])
        self.box.setAccessibleName(setting.name)
        # A long word must not widen the sidebar.
        self.box.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.setFocusProxy(self.box)
        self.setToolTip(tip(setting.help))
        (name := ClippedLabel()).setText(setting.name)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(2)
        column.addLayout(line := row_of(name))
        column.addWidget(self.box)
        if sweep:
            line.addWidget(_sweep_link(setting, sweep))
        self.box.currentIndexChanged.connect(self._chosen)

    def show_value(self, value: Value) -> None:
        with QSignalBlocker(self.box):
            self.box.setCurrentIndex(self.setting.stops.index(value))

    def _chosen(self, index: int) -> None:
        self.changed.emit(self.setting.stops[index], False)


Control = SettingControl | SwitchControl | WordControl


class Section(QWidget):
    """A titled group of controls, one for each setting."""

    changed = Signal(object, object, bool)
    """Emitted with the setting, its value, and whether its slider is still held."""
    released = Signal()

    def __init__(self, sweep: Callable[[str], None] | None = None) -> None:
        super().__init__()
        self.title, self.about = label(role="heading", wrap=True), label(role="muted", wrap=True)
        self.controls: dict[str, Control] = {}
        self._sweep = sweep
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(4)
        self._column.addWidget(self.title)
        self._column.addWidget(self.about)

    def place_after(self, name: str, widget: QWidget) -> None:
        self._column.removeWidget(widget)
        before = self.controls.get(name, self.about)
        self._column.insertWidget(self._column.indexOf(before) + 1, widget)
        widget.raise_()  # The Tab key goes by the order of children.

    def _add_control(self, setting: Setting) -> Control:
        control: Control
        if isinstance(setting, Switch):
            control = SwitchControl(setting)
        elif isinstance(setting, Word):
            control = WordControl(setting, self._sweep)
        else:
            control = SettingControl(setting, self._sweep)
        control.changed.connect(partial(self.changed.emit, setting))
        control.released.connect(self.released)
        self._column.addWidget(control)
        return control

    def show_settings(
        self, title: str, about: str, settings: Sequence[Setting], chosen: Mapping[str, object]
    ) -> None:
        self.title.setText(title)
        self.about.setText(about)
        self.about.setVisible(bool(about))
        if [control.setting for control in self.controls.values()] != list(settings):
            for control in self.controls.values():
                control.hide()
                control.deleteLater()
            self.controls = {setting.name: self._add_control(setting) for setting in settings}
        for name, value in values_of(settings, chosen).items():
            self.controls[name].show_value(value)


class Sidebar(QFrame):
    """The controls for the parameters, a video's frame, and one pane's knobs for each engine."""

    sweep_asked = Signal(str)
    released = Signal()
    """A slider has been let go."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.setProperty("role", "card")
        self.parameters, self.video = Section(self.sweep_asked.emit), Section()
        self.parameters.changed.connect(controller.set_parameter)
        self.video.changed.connect(lambda _setting, frame: controller.opener.open_frame(frame))
        self.knobs = {engine: Section(self.sweep_asked.emit) for engine in ENGINES}
        self._panes: dict[str, Pane] = {}
        """For each engine, the pane whose knobs are shown: the one that was selected last."""
        self.gauge, self.idea = OccupancyGauge(controller), label(role="muted", wrap=True)
        contents = QWidget()
        contents.setObjectName("contents")
        column = QVBoxLayout(contents)
        column.setContentsMargins(10, 8, 8, 6)
        column.setSpacing(10)
        for section in self.parameters, self.video, *self.knobs.values():
            column.addWidget(section)
            section.released.connect(self.released)
        for engine, section in self.knobs.items():
            section.changed.connect(partial(self._set_knob, engine))
        column.addWidget(self.idea)  # It comes last, so that selecting a pane moves no slider.
        column.addStretch()
        self.scroller = QScrollArea(widgetResizable=True)
        self.scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroller.setWidget(contents)
        frame = QVBoxLayout(self)
        frame.setContentsMargins(1, 1, 1, 1)
        frame.addWidget(self.scroller)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("0") * 29)
        controller.setup_changed.connect(self._show_setup)
        controller.source_changed.connect(self._show_setup)
        self._show_setup()

    def _set_knob(self, engine: str, setting: Setting, value: Value, is_held: bool) -> None:
        self._controller.set_knob(self._panes[engine], setting, value, is_held)

    def focus_knobs(self) -> None:
        """Focus the first knob directly. Tabbing to it would select the panes on the way."""
        knobs = self.knobs[self._controller.setup.selected.engine]
        if controls := [*knobs.controls.values(), *self.parameters.controls.values()]:
            first = controls[0].slider if isinstance(controls[0], SettingControl) else controls[0]
            first.setFocus(Qt.FocusReason.ShortcutFocusReason)  # Qt then draws a focus ring.

    def _show_setup(self) -> None:
        controller, setup = self._controller, self._controller.setup
        definition = controller.workspace.filter
        self.parameters.show_settings(
            definition.title, definition.summary, controller.parameters, setup.parameters
        )
        self._show_video()
        earlier = (each for each in self._panes.values() if each in setup.panes)
        self._panes = {p.engine: p for p in (*setup.panes[::-1], *earlier, setup.selected)}
        for engine in ENGINES:
            self._show_knobs(engine)
        variant = controller.variant(setup.selected)
        number = setup.panes.index(setup.selected) + 1
        self.idea.setText(f"Pane {number}: {wording.idea_text(variant)}" if variant else "")

    def _show_video(self) -> None:
        clip = source.opened.clip if (source := self._controller.source) else None
        self.video.setVisible(clip is not None)
        if clip:
            about, stops = "The frames before it are its references.", range(clip.frames)
            frame = Integer(name="frame", help=about, default=0, low=0, high=stops[-1], stops=stops)
            self.video.show_settings("Video", about, [frame], {"frame": clip.frame})

    def _show_knobs(self, engine: str) -> None:
        section, pane = self.knobs[engine], self._panes.get(engine)
        variant = self._controller.variant(pane) if pane else None
        if pane and variant:
            section.show_settings(self._controller.setup.title(pane), "", variant.knobs, pane.knobs)
        section.setVisible(bool(variant and (variant.knobs or variant.uses_gpu)))
        if is_gpu_engine(engine):
            section.place_after(BLOCK.name, self.gauge)
            self.gauge.follow(pane)
