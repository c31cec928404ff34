"""A soak test: seeded random actions on the real window. See docs/performance.md for a long run."""

import os
import random
from contextlib import suppress

import numpy as np
import psutil

from kernelscope.io.write import write_image
from kernelscope.ui.widgets.sidebar import SettingControl
from kernelscope.viewmodel.region import Selection, Shape
from support import DATA, picture, verdict_on

ACTIONS = int(os.environ.get("SOAK_ACTIONS", "200"))
ROUNDS = max(2, ACTIONS // 500)
COMMANDS = (
    *("Add pane", "Remove pane", "Select next pane", "Use as baseline", "Cancel", "Run again"),
    *("Output", "Difference", "Wipe", "Worst pixel", "Zoom in", "Fit", "Copy as Markdown"),
    *("Timings", "Sweep", "Occupancy", "Memory", "Roofline", "Code", "Why"),
    *("Find best knobs", "Stress", "Run in full", "Back", "Back", "Forward", "Region"),
    *("Fill in the slider's curve", "Copy picture of the panes"),
)
GROWTH_MB = 60


class Newcomer:
    """A simulated user. Each method is one action, taken without waiting for the previous one."""

    def __init__(self, app, files):
        self.app, self.files, self.chance = app, files, random.Random(7)
        weights = {self.slide: 90, self.command: 120, self.variant: 25, self.engine: 15}
        weights |= {self.filter: 12, self.open: 20, self.sweep: 10, self.kill: 1}
        weights |= {self.select: 10, self.levels: 10}
        self.acts, self.weights = list(weights), list(weights.values())

    def act(self):
        self.chance.choices(self.acts, self.weights)[0]()
        self.app.qtbot.wait(self.chance.choices((1, 20, 300), (80, 19, 1))[0])

    def control(self):
        sidebar = self.app.window.sidebar
        sections = sidebar.parameters, *(s for s in sidebar.knobs.values() if s.isVisible())
        controls = [each for section in sections for each in section.controls.values()]
        sliders = [each for each in controls if isinstance(each, SettingControl)]
        return self.chance.choice(sliders) if sliders else None

    def pick(self, box):
        if box.count():
            self.app.choose(box, self.chance.randrange(box.count()))

    def slide(self):
        if control := self.control():
            control.slider.setValue(self.chance.randint(0, control.slider.maximum()))

    def sweep(self):
        if control := self.control():
            control.sweep.click()

    def command(self):
        self.app.window.commands[self.chance.choice(COMMANDS)].trigger()

    def variant(self):
        self.pick(self.chance.choice(self.app.frames).variant)

    def engine(self):
        self.pick(self.chance.choice(self.app.frames).engine)

    def filter(self):
        self.pick(self.app.window.commands.filter_box)

    def open(self):
        self.app.controller.opener.open_files([self.chance.choice(self.files)])

    def select(self):
        ends = (self.chance.randrange(-5, 60) for _ in range(4))
        self.app.board.viewport.select(Selection(self.chance.choice(list(Shape)), *ends))

    def levels(self):
        gamma = self.app.window.levels.gamma
        gamma.setValue(self.chance.randint(0, gamma.maximum()))

    def kill(self):
        with suppress(IndexError, ValueError, psutil.NoSuchProcess):  # It may be ending anyway.
            psutil.Process(self.chance.choice(list(self.app.session._slots)).process.pid).kill()


def assert_nothing_stale_passes_for_current(app):
    controller, source = app.controller, app.controller.source
    for frame in app.frames:
        state = controller.state(frame.pane)
        if frame.verdict.text().startswith("✓"):
            assert state.is_right
            assert state.case.inputs == source.inputs
            assert state.case.variant.name == frame.pane.variant
            assert state.case.variant.filter == app.window.commands.filter_box.currentData()
        if frame.view.scene.picture and not (frame.view.is_stale or frame._fade.isActive()):
            assert app.board._drawn[frame.pane] == state.case


def assert_it_still_works(app, photo):
    for command in "Cancel", "Timings", "Output":
        app.window.commands[command].trigger()
    box = app.window.commands.filter_box
    box.setCurrentIndex(box.findData("grey"))
    app.do("Reset panes and sliders")
    app.controller.opener.open_files([photo])
    app.checked()
    for frame in app.frames:
        assert frame.verdict.text() == "✓ Right", frame.view.notice
        assert verdict_on(frame.view.scene.picture.values, "grey", np.load(photo)).right


def megabytes(process):
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss >> 20
    return 0


def test_a_random_drive_leaves_the_window_whole(app, tmp_path):
    files = [tmp_path / name for name in ("colour.npy", "deep.png", "floats.tif", "dot.png")]
    kinds = ((40, 56, 3), "u1"), ((33, 20), "u2"), ((24, 24), "f4"), ((1, 1), "u1")
    for path, kind in zip(files, kinds, strict=True):
        write_image(path, picture(*kind))
    odd = DATA / "awkward/truncated.jpg", DATA / "awkward/nan.tif", DATA / "results-1.json"
    user, own, sizes = Newcomer(app, [*files, *files, *odd]), psutil.Process(), []
    for number in range(ROUNDS):
        for _ in range(ACTIONS // ROUNDS):
            user.act()
            assert_nothing_stale_passes_for_current(app)
        assert_it_still_works(app, files[0])
        sizes.append(megabytes(own))
        others = sum(map(megabytes, own.children()))
        print(
            f"Round {number}: window {sizes[-1]} MB, compute {others} MB, "
            f"{own.num_threads()} threads"
        )
    assert sizes[-1] - sizes[(ROUNDS - 1) // 2] < GROWTH_MB
