"""The widgets that are drawn by pyqtgraph.

Importing it takes a third of a second, so the window appears first, and imports this package on
another thread. Each view creates its canvas when it first has something to draw.
"""

import gc

import cv2
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGraphicsView

# With a limit on the mouse's rate, the last move of a drag may be dropped.
pg.setConfigOptions(imageAxisOrder="row-major", mouseRateLimit=0, exitCleanup=False)
cv2.setNumThreads(0)  # It resizes the pictures. A pool of threads would compete with the kernels.
gc.freeze()  # A full garbage collection over these modules would stall the event loop.


def set_background(canvas: QGraphicsView, colour: str) -> None:
    if canvas.backgroundBrush().color().name() != colour:
        canvas.setBackgroundBrush(pg.mkBrush(colour))


def leave_to_parent(canvas: QGraphicsView) -> None:
    """Let the view around a canvas have the keyboard, the context menu and dropped files."""
    canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
    canvas.setAcceptDrops(False)
