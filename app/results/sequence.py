"""The sequence of results that the library returns, and how it shows itself."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import overload

from rich.console import Console

from kernelscope.result import Result
from kernelscope.results import export
from kernelscope.results.file import Record
from kernelscope.results.summary import conclusions
from kernelscope.results.table import PIPED_WIDTH, printable_text, table


class Results(Sequence[Result]):
    """A sequence of `Result` that can be saved. It shows as a table, and a sweep with its plot."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def __len__(self) -> int:
        return len(self._record.results)

    @overload
    def __getitem__(self, index: int) -> Result: ...

    @overload
    def __getitem__(self, index: slice) -> list[Result]: ...

    def __getitem__(self, index: int | slice) -> Result | list[Result]:
        return self._record.results[index]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save as .json, .csv, .html, .md, .svg or .png, going by the extension.

        Raises InputError for any other extension, or if the file cannot be written.
        """
        export.export(self._record, Path(path))

    def __repr__(self) -> str:
        record, text = self._record, io.StringIO()
        console = Console(file=text, width=PIPED_WIDTH, color_system=None, force_jupyter=False)
        console.print(printable_text(export.heading_of(record)))
        console.print(table(*export.table_of(record), numeric=export.NUMERIC))
        for line in *conclusions(record), *export.findings_of(record):
            console.print(printable_text(line))
        return "\n".join(map(str.rstrip, text.getvalue().splitlines()))

    def _repr_html_(self) -> str:
        return export.notebook_html(self._record)
