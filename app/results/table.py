"""Tables of plain text, for the commands and for the library's results."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from kernelscope.io.text import printable_lines

PIPED_WIDTH = 160
"""The width of text that does not go to a terminal."""


def printable_text(part: str | Text) -> Text:
    """The part with its control characters as text. A styled one keeps its style."""
    plain, style = (part, "") if isinstance(part, str) else (part.plain, part.style)
    shown = printable_lines(plain)
    return part if isinstance(part, Text) and shown == plain else Text(shown, style)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str | Text]], numeric: Sequence[str] = ()
) -> Table:
    """Columns that are empty in every row are left out."""
    cells = [[printable_text(cell) for cell in row] for row in rows]
    used = [index for index in range(len(headings)) if any(row[index] for row in cells)]
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=False)
    for index in used:
        justify = "right" if headings[index] in numeric else "left"
        result.add_column(headings[index], justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in cells:
        result.add_row(*(row[index] for index in used))
    return result
