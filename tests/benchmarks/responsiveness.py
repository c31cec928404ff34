"""Measures how quickly the real window responds. Run it with `uv run python`.

It is a benchmark, not a test. It needs a display, and a machine that is otherwise idle.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAUNCHES = 5


def launched(started):
    """Run the real command, and print when the window and each pane's picture were first drawn."""
    from PySide6.QtCore import QTimer

    from kernelscope.cli import main
    from kernelscope.ui.panes.overlay import Overlay

    paint, seen = Overlay.paintEvent, set()

    def note(name):
        if name not in seen:
            seen.add(name)
            print(name, time.time() - started, flush=True)

    def watched(overlay, event):
        paint(overlay, event)
        note("window")
        view = overlay.parent()
        if view.scene.picture and (pane := getattr(view.parent(), "pane", None)):
            note(pane.engine)
        if len(seen) == 4:
            QTimer.singleShot(0, view.window().close)  # A window cannot close while it paints.

    Overlay.paintEvent = watched
    main([])


def launch():
    command = [sys.executable, __file__, str(time.time())]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return {name: float(seconds) for name, seconds in map(str.split, lines)}


def print_times(name, seconds):
    median, worst = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"{name:<62} median {median:7.0f} ms   worst {worst:7.0f} ms   n = {len(seconds)}")


class Drive:
    def __init__(self, session):
        from PySide6.QtCore import Qt, QTimer
        from PySide6.QtWidgets import QApplication

        from kernelscope.ui.main_window import MainWindow
        from kernelscope.ui.theme import follow_system_theme

        self.application, self.session = QApplication([]), session
        follow_system_theme(self.application)
        self.window = MainWindow(session)
        self.controller = self.window.controller
        self.window.show()
        self.beats = []
        self.heart = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
        self.heart.timeout.connect(lambda: self.beats.append(time.perf_counter()))
        self.heart.start()

    def until(self, condition):
        from PySide6.QtCore import QEventLoop

        start = time.perf_counter()
        while not condition():
            self.application.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        return time.perf_counter() - start

    def pause(self, seconds):
        end = time.perf_counter() + seconds
        self.until(lambda: time.perf_counter() > end)

    def settle(self):
        controller = self.controller
        self.until(
            lambda: (
                controller.ready
                and not controller.opener.is_busy
                and not controller.requests.is_busy
            )
        )

    def stalls(self, name):
        beats, self.beats = self.beats, []
        print_times(name, [later - earlier for earlier, later in itertools.pairwise(beats)])

    def slider_moves(self):
        pane, board = self.controller.setup.panes[1], self.window.board
        delays = []
        for move in range(30):
            name = ("sigma", "patch")[move % 2]
            slider = self.window.sidebar.parameters.controls[name].slider
            start = time.perf_counter()
            slider.setValue(slider.value() + (1 if move % 4 < 2 else -1))
            self.until(lambda: board._drawn[pane] == self.controller.state(pane).case)
            board.frames[pane].view.repaint()
            delays.append(time.perf_counter() - start)
            self.pause(0.1 + 0.37 * (move % 7))  # To meet the other panes at every stage.
        return delays

    def cancels(self, engine, variant):
        pane, delays = self.controller.setup.panes[0], []
        self.controller.set_variant(pane, engine, variant)
        for _ in range(3):
            self.controller.run_again()
            self.controller.run_in_full(pane)
            self.until(lambda: self.controller.state(pane).progress)
            self.pause(0.3)
            self.window.commands["Cancel"].trigger()
            delays.append(self.until(lambda: not any(slot.running for slot in self.session._slots)))
        return delays

    def large_image(self, path):
        self.controller.opener.open_files([path])
        self.settle()
        for command in "Difference", "Wipe", "Output":
            self.window.commands[command].trigger()
            self.pause(0.1)
            for zoom in ["Zoom in"] * 10 + ["Zoom out"] * 10:
                self.window.commands[zoom].trigger()
                self.pause(0.1)

    def image_tools(self):
        from kernelscope.viewmodel.region import Selection, Shape

        self.window.commands["Region"].trigger()
        for step in range(10):
            self.window.levels.gamma.setValue(step)
            self.window.board.viewport.select(Selection(Shape.RECTANGLE, 0, 0, 3000, 500 * step))
            self.pause(0.3)
        self.window.levels.auto.click()
        self.window.commands["Timings"].trigger()


def in_the_window(folder):
    import gc

    from PIL import Image

    from kernelscope.io.samples import load_sample
    from kernelscope.scheduler.session import Session

    large = Path(folder) / "large.jpg"
    Image.fromarray(load_sample("coffee").pixels).resize((4900, 3266)).save(large)
    with Session(interactive=True) as session:
        drive = Drive(session)
        gc.freeze()
        drive.pause(0.5)
        drive.beats.clear()
        drive.settle()
        print_times("Slider move to the tuned 512×512 nlm picture", drive.slider_moves())
        drive.stalls("Event loop turn, 512×512")
        for name in "nlm", "grey":
            # A user's actions come one at a time, each in a turn of its own.
            drive.controller.set_filter(name)
            drive.pause(0.1)
            drive.controller.add_pane()
            drive.pause(0.1)
            drive.large_image(large)
        drive.stalls("Event loop turn, four 16-MP panes (open, run, compare, zoom)")
        drive.image_tools()
        drive.stalls("Event loop turn, four 16-MP panes (levels, region)")
        drive.controller.set_filter("nlm")
        drive.controller.remove_pane(drive.controller.setup.panes[3])
        drive.controller.remove_pane(drive.controller.setup.panes[2])
        drive.controller.remove_pane(drive.controller.setup.panes[1])
        drive.until(lambda: not drive.controller.opener.is_busy)
        for case in ("multicore", "tuned"), ("serial", "per-pixel-fft"), ("cuda", "direct"):
            print_times(f"Cancel, 16 megapixels, {' '.join(case)}", drive.cancels(*case))
        drive.window.close()


def measure():
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"KERNELSCOPE_CACHE": folder, "KERNELSCOPE_CONFIG": folder}
        for title, runs in (
            ("First launch", [launch()]),
            ("Launch", [launch() for _ in range(LAUNCHES)]),
        ):
            for name in "window", "multicore", "serial", "cuda":
                print_times(
                    f"{title} to {name}{' picture' * (name != 'window')}",
                    [run[name] for run in runs],
                )
        in_the_window(folder)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        launched(float(sys.argv[1]))
    else:
        measure()
