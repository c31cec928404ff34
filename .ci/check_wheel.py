"""Proves an installed copy: `python -P .ci/check_wheel.py PROJECT`, from another folder.

It must hold every file of the source, and its window must do the main job without writing there.
"""

import os
import sys
import tempfile
from pathlib import Path

FOLDERS = {"app": ".", "engines": "engines", "ui": "ui", "assets": "assets"}
LIMIT_MS = 300_000


def check_contents(project, package):
    assert project not in package.parents, f"{package} is the source, not an installed copy"
    wanted = [
        package / target / file.relative_to(project / folder)
        for folder, target in FOLDERS.items()
        for file in (project / folder).rglob("*.*")
        if not any(part == "__pycache__" or part.endswith(".egg-info") for part in file.parts)
    ]
    missing = [file for file in wanted if not file.exists()]
    assert not missing, f"not installed: {missing}"


def written_files(package):
    """Python does without its own byte code where the folder is read-only."""
    files = (each for each in package.rglob("*") if each.is_file() and each.suffix != ".pyc")
    return {each: each.stat().st_mtime_ns for each in files}


def check_main_job():
    from PySide6.QtCore import QTimer

    from kernelscope.cli import main
    from kernelscope.ui.main_window import MainWindow

    verdicts, show = [], MainWindow.show

    def watch(window):
        def look():
            verdicts[:] = [frame.verdict.text() for frame in window.board.frames.values()]
            if verdicts == ["✓ Right"] * 3 or "! Failed" in verdicts:
                window.close()

        show(window)
        window.controller.states_changed.connect(look)
        QTimer.singleShot(LIMIT_MS, window.close)

    MainWindow.show = watch
    try:
        main([])
    except SystemExit as ended:
        verdicts.append(ended.code)
    assert verdicts == ["✓ Right"] * 3 + [0], verdicts


if __name__ == "__main__":
    import kernelscope

    check_contents(Path(sys.argv[1]).resolve(), package := Path(kernelscope.__file__).parent)
    before = written_files(package)
    with tempfile.TemporaryDirectory() as settings:
        os.environ |= {"QT_QPA_PLATFORM": "offscreen", "KERNELSCOPE_CONFIG": settings}
        check_main_job()
    assert written_files(package) == before, "it wrote into its own installation"
    print("The installed copy is complete, and its window ran nlm right on three engines.")
