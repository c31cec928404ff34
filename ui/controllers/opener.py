"""Opens the input on a background thread, and prepares it for the current filter."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from kernelscope.engines.user.files import is_kernel_file
from kernelscope.io.opening import Opened, open_files, with_clean
from kernelscope.io.samples import load_sample
from kernelscope.results.file import is_record
from kernelscope.ui.controllers.threads import BackgroundTasks
from kernelscope.viewmodel.loaded_input import LoadedInput
from kernelscope.viewmodel.workspace import Workspace

_TOPIC = "opening"


def _sample(name: str) -> Opened:
    return Opened([load_sample(name)])


class _Opening(NamedTuple):
    """A load in progress, kept so that it can be restarted for another filter."""

    read: Callable[[], Opened]
    is_sample: bool
    paths: Sequence[Path]
    is_choice: bool


class Opener(QObject):
    """The controller that loads the input. If a load fails, the previous input stays."""

    opened = Signal(object)
    """Emitted after a load, with the previous LoadedInput or None."""
    replacing = Signal()
    """Emitted just before an input that the user chose takes the place of another."""
    busy_changed = Signal()
    results_dropped = Signal(object)
    """Emitted with the path of a results file that the user opened."""
    kernels_dropped = Signal(object)
    """Emitted with the paths of the kernel files that the user opened."""

    def __init__(self, workspace: Workspace, background: BackgroundTasks, max_pixels: int) -> None:
        super().__init__()
        self.source: LoadedInput | None = None
        self.max_pixels, self._workspace, self._background = max_pixels, workspace, background
        self._opening: _Opening | None = None
        background.failed.connect(self._task_failed)

    @property
    def is_busy(self) -> bool:
        return self._opening is not None

    def open_files(self, paths: Sequence[Path]) -> None:
        kernels = [each for each in paths if is_kernel_file(each)]
        records = [each for each in paths if each not in kernels and is_record(each)]
        if kernels:
            self.kernels_dropped.emit(kernels)
        if records:
            self.results_dropped.emit(records[0])
        if images := [each for each in paths if each not in (*records, *kernels)]:
            self.choose(lambda: open_files(images, self.max_pixels), paths=images)
        elif self.source is None and not self.is_busy:
            self.follow_filter()

    def open_frame(self, frame: int) -> None:
        if self.source and (clip := self.source.opened.clip):
            self.open(lambda: open_files([clip.path], self.max_pixels, frame))

    def open_sample(self, name: str) -> None:
        self.choose(partial(_sample, name), is_sample=True)

    def open_clean(self, path: Path) -> None:
        """Attach a clean version of the input, which outputs are then rated against."""
        if source := self.source:
            images, clip = source.opened
            self.choose(lambda: Opened(with_clean(images, path, self.max_pixels), clip))

    def choose(
        self, read: Callable[[], Opened], is_sample: bool = False, paths: Sequence[Path] = ()
    ) -> None:
        """Open an input as a step that Back can undo."""
        self.open(read, is_sample, paths, is_choice=True)

    def open(
        self,
        read: Callable[[], Opened],
        is_sample: bool = False,
        paths: Sequence[Path] = (),
        is_choice: bool = False,
    ) -> None:
        """Call `read` on a background thread, and make its images the input."""
        definition = self._workspace.filter
        self._opening = _Opening(read, is_sample, paths, is_choice)

        def take(source: LoadedInput) -> None:
            if is_choice and self.source:
                self.replacing.emit()
            earlier, self.source, self._opening = self.source, source, None
            for path in paths:
                self._workspace.note_opened(path)
            self.opened.emit(earlier)

        self._background.run(
            _TOPIC, lambda: LoadedInput.prepare(read(), definition, is_sample), take
        )
        self.busy_changed.emit()

    def follow_filter(self) -> None:
        """Prepare the user's image for the current filter, or else open the filter's sample."""
        if self._opening and not self._opening.is_sample:
            self.open(*self._opening)
        elif (source := self.source) and not source.is_sample:
            self.open(lambda: source.opened)
        else:
            self.open(partial(_sample, self._workspace.filter.sample), is_sample=True)

    def restore(self, source: LoadedInput | None) -> None:
        """Go back to an earlier input. It is prepared again if its filter has been edited."""
        self._background.drop(_TOPIC)
        self.source, self._opening = source, None
        if source is None or source.filter.name != self._workspace.filter_name:
            self.follow_filter()
        elif source.filter is not self._workspace.filter:
            self.prepare_again()

    def prepare_again(self) -> None:
        """Prepare the same images again, after an edit that may change what the filter takes."""
        if self._opening:
            self.open(*self._opening)
        elif source := self.source:
            self.open(lambda: source.opened, source.is_sample)

    def _task_failed(self, _reason: str) -> None:
        if self._opening and not self._background.is_running(_TOPIC):
            was_file, self._opening = not self._opening.is_sample, None
            suits = self.source and self.source.filter.name == self._workspace.filter_name
            if was_file and not suits:
                self.follow_filter()
            self.busy_changed.emit()
