"""Prints text and JSON."""

import json
import sys

import click
from rich.console import Console
from rich.text import Text

from kernelscope.io.text import printable, printable_lines
from kernelscope.results.table import PIPED_WIDTH, printable_text


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def show(*parts: object) -> None:
    """Print a line or a table. Names of files and variants are never read as markup."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    width = None if sys.stdout and sys.stdout.isatty() else PIPED_WIDTH
    shown = (printable_text(part) if isinstance(part, str | Text) else part for part in parts)
    Console(markup=False, highlight=False, emoji=False, width=width).print(*shown)


def show_printed(name: str, text: str) -> None:
    """What the user's code printed. On standard error, it cannot spoil the JSON."""
    if text:
        click.echo(f"{printable(name)} printed:\n{printable_lines(text.rstrip())}\n", err=True)


def warn(message: str) -> None:
    click.echo(f"kernelscope: {printable(message)}", err=True)
