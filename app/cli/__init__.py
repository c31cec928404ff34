"""The command line. This module imports next to nothing, so that Ctrl+C is handled at once."""

import os
import sys

TYPE_CHECKING = False  # Importing `typing` takes longer than everything else here.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import NoReturn

INTERRUPTED = 130


def main(arguments: "Sequence[str] | None" = None) -> "NoReturn":
    """Run a command. Without `arguments`, it is this process's own, and takes over its signals."""
    try:
        status = _run(arguments)
    except KeyboardInterrupt:
        try:
            # A terminal has just echoed ^C.
            print("\n" if os.isatty(2) else "", "kernelscope: interrupted", sep="", file=sys.stderr)
        finally:
            if arguments is None:
                # Half-imported modules are not safe to finalize. Compute processes end with us.
                os._exit(INTERRUPTED)
        status = INTERRUPTED
    sys.exit(status)


def _run(arguments: "Sequence[str] | None") -> int:
    if arguments is not None:
        from kernelscope.cli.commands import run_command

        return run_command(arguments)
    from kernelscope.cli.interrupts import ignore_interrupts, noting_interrupts

    with noting_interrupts():
        from kernelscope.cli.commands import run_process

        status = run_process()
    ignore_interrupts()
    return status
