"""The command line."""

import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from kernelscope.cli.commands import cli
from kernelscope.engines.errors import InputError, KernelError

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"kernelscope: {' '.join(message.split())}", err=True)
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    try:
        status = cli.main(arguments, prog_name="kernelscope", standalone_mode=False)
    except click.ClickException as error:
        _fail(error.format_message(), BAD_USAGE)
    except InputError as error:
        _fail(str(error), BAD_USAGE)
    except KernelError as error:
        _fail(str(error), FAILED)
    except click.Abort:
        _fail("interrupted", INTERRUPTED)
    sys.exit(status or 0)
