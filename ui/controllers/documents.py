"""Opens images and saves outputs, through dialogs, drops, the clipboard and recent files."""

import io
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QMimeData, QObject, QUrl, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from kernelscope.engines.core.image import Image
from kernelscope.engines.user.files import is_kernel_file
from kernelscope.io import video
from kernelscope.io.opening import Opened
from kernelscope.io.read import EXTENSIONS, decode_image
from kernelscope.io.text import printable
from kernelscope.io.write import formats_for, write_image
from kernelscope.measure.crop import size_text
from kernelscope.ui.controllers.controller import Controller
from kernelscope.ui.widgets.dialogs import ask_for_file, ask_where_to_save

PASTED = "Pasted image"
_FORMAT_NAMES = {".png": "PNG", ".tif": "TIFF", ".npy": "NumPy array, exact", ".jpg": "JPEG, lossy"}


def _from_qt(picture: QImage) -> Image:
    notes = ("Alpha is ignored.",) if picture.hasAlphaChannel() else ()
    layout, rows, cols = QImage.Format, picture.height(), picture.width()
    is_grey = picture.format() in (layout.Format_Grayscale8, layout.Format_Mono)
    picture = picture.convertToFormat(layout.Format_Grayscale8 if is_grey else layout.Format_RGB888)
    lines = np.frombuffer(picture.constBits(), np.uint8).reshape(rows, picture.bytesPerLine())
    pixels = lines[:, : cols * picture.depth() // 8].reshape(rows, cols, -1).copy()
    return Image.from_array(pixels, is_stack=False, name=PASTED, notes=notes)


def _patterns(extensions: Iterable[str]) -> str:
    return " ".join(f"*.{each} *.{each.upper()}" for each in extensions)


def _paths_in(data: QMimeData) -> list[Path]:
    text = data.text().strip()
    is_path = text.startswith(("/", "\\")) or text[1:3] == ":\\"
    urls = data.urls() or ([QUrl.fromLocalFile(text)] if is_path else [])
    return [Path(url.toLocalFile()) for url in urls if url.isLocalFile()]


class Documents(QObject):
    """The window's commands that open an input or save an output."""

    told = Signal(str)

    def __init__(self, window: QWidget, controller: Controller) -> None:
        super().__init__(window)
        self._window, self._controller = window, controller

    def ask_to_open(self) -> None:
        kinds = (
            f"Images, videos and results ({_patterns([*EXTENSIONS, *video.EXTENSIONS, 'json'])})"
        )
        folder = self._controller.workspace.folder
        ask_for_file(self._window, "Open", folder, kinds, self._controller.opener.open_files)

    def ask_for_clean(self) -> None:
        kinds, controller = f"Images ({_patterns(EXTENSIONS)})", self._controller
        title, folder = "Open a clean version of the input", controller.workspace.folder
        ask_for_file(
            self._window, title, folder, kinds, lambda p: controller.opener.open_clean(p[0])
        )

    def fill_recent(self, menu: QMenu) -> None:
        menu.clear()
        for path in map(Path, self._controller.workspace.recent):
            action = menu.addAction(printable(path.name).replace("&", "&&"))
            action.setStatusTip(printable(str(path)))
            action.triggered.connect(partial(self._open_recent, path))
        if menu.isEmpty():
            menu.addAction("No files yet").setEnabled(False)

    def _open_recent(self, path: Path, _checked: bool = False) -> None:
        if not is_kernel_file(path):  # A path from the settings file must never run code.
            self._controller.opener.open_files([path])

    def paste(self) -> None:
        self.take(QApplication.clipboard().mimeData())

    def take(self, data: QMimeData | None) -> None:
        """Open what was dropped or pasted: files, a picture, or the path of a file."""
        opener, data = self._controller.opener, data or QMimeData()
        if paths := _paths_in(data):
            opener.open_files(paths)
        elif encoded := bytes(data.data("image/png").data()):
            # Qt would decode it on the UI thread, and reduce it to 8 bits.
            limit = opener.max_pixels
            opener.choose(lambda: Opened([decode_image(io.BytesIO(encoded), PASTED, limit)]))
        elif data.hasImage() and not (picture := QImage(data.imageData())).isNull():
            opener.choose(lambda: Opened([_from_qt(picture)]))
        else:
            self._controller.problem.emit("that holds neither an image nor a file on this computer")

    def ask_to_save(self) -> None:
        """Ask for a path, and save the selected pane's current output there."""
        controller = self._controller
        state, source = controller.state(controller.setup.selected), controller.source
        if source is None or state is None or state.output is None or not state.has_picture:
            return
        output, variant, is_stack = state.output, state.case.variant, state.case.has_pages
        able = formats_for(output.dtype, is_stack)
        formats = {each: _FORMAT_NAMES[each] for each in able if each in _FORMAT_NAMES}
        name, part = f"{Path(source.image.name).stem}-{variant.filter}-{variant.name}", ""
        if state.crop:
            name += "-crop"
            part = f" (only the middle {size_text(state.crop)}, which is all that ran)"

        def save(path: Path) -> None:
            work, done = partial(write_image, path, output, is_stack), f"Saved {path}{part}"
            controller.background.run(("saving", path), work, lambda _: self.told.emit(done))

        stem = controller.workspace.folder / name
        ask_where_to_save(self._window, "Save the output", stem, formats, save)
