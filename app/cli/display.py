"""Whether the window can open. Qt aborts the whole process where it cannot, so this asks first."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

_WITHOUT = "The other commands need no window: try 'kernelscope compare nlm'."
_DEBIAN_PACKAGES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libgthread-2.0.so.0": "libglib2.0-0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
}


def debian_package(library: str) -> str:
    """The package that has this library, by Debian's naming rule and its exceptions."""
    stem, _, version = library.partition(".so.")
    joint = "-" if stem[-1].isdigit() else ""
    return _DEBIAN_PACKAGES.get(library, f"{stem.lower()}{joint}{version}")


def missing_libraries(files: list[Path]) -> list[str]:
    """Qt blames libxcb-cursor0 whichever one is missing; the loader knows better."""
    try:
        listing = subprocess.run(
            ["ldd", *map(str, files)], capture_output=True, text=True, check=False
        )
    except OSError:
        return []
    return sorted(set(re.findall(r"(\S+) => not found", listing.stdout)))


def _x_server_answers() -> bool:
    import ctypes

    try:
        xcb = ctypes.CDLL("libxcb.so.1")
    except OSError:
        return True  # The check for libraries names it.
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    failed = xcb.xcb_connection_has_error(connection)
    xcb.xcb_disconnect(connection)
    return not failed


def window_problem() -> str | None:
    """Why the window cannot open and what to do about it, or None."""
    qt = importlib.util.find_spec("PySide6")
    if qt is None or qt.origin is None:
        return f"the window needs Qt: install PySide6-Essentials. {_WITHOUT}"
    if sys.platform != "linux":
        return None
    platform = re.split("[:;]", os.environ.get("QT_QPA_PLATFORM", ""))[0]
    if not platform and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return f"there is no display: run it on a desktop, or over 'ssh -X'. {_WITHOUT}"
    uses_x = platform == "xcb" or not (platform or os.environ.get("WAYLAND_DISPLAY"))
    folder = Path(qt.origin).parent / "Qt"
    needed = [folder / "lib/libQt6Gui.so.6"]
    if uses_x:
        needed.append(folder / "plugins/platforms/libqxcb.so")
    if missing := missing_libraries(needed):
        packages = " ".join(dict.fromkeys(map(debian_package, missing)))
        return (
            f"the window needs system libraries that are missing: {', '.join(missing)}. "
            f"On Debian or Ubuntu: sudo apt install {packages}"
        )
    if uses_x and not _x_server_answers():
        display = os.environ.get("DISPLAY", "")
        return (
            f"the display '{display}' does not answer: check DISPLAY, or use 'ssh -X'. {_WITHOUT}"
        )
    return None
