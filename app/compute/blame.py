"""An error as one line that starts with the user's own file and line."""

import re
import sysconfig
import traceback
from pathlib import Path

import kernelscope.engines

_OURS = Path(kernelscope.engines.__file__).parent, Path(__file__).parent.parent
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_PLACE = re.compile(r'File "([^"]+)", line (\d+)')
_STYLE = re.compile(r"\x1b\[[\d;]*m")


def _is_users(file: str) -> bool:
    path = Path(file).resolve()
    return not file.startswith("<") and not any(map(path.is_relative_to, (*_OURS, *_LIBRARIES)))


def _place(error: BaseException) -> str:
    """The innermost. numba gives it in its message, and Python in the traceback."""
    places = _PLACE.findall(_STYLE.sub("", str(error)))
    if isinstance(error, SyntaxError):
        places.append((error.filename or "<", error.lineno))
    frames = traceback.extract_tb(error.__traceback__)
    places += [(frame.filename, frame.lineno) for frame in reversed(frames)]
    own = (f"{Path(file).name} line {line}: " for file, line in places if _is_users(file))
    return next(own, "")


def _cause(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"it called sys.exit({'' if error.code is None else repr(error.code)})"
    if isinstance(error, MemoryError):
        return "it ran out of memory"
    text = error.msg if isinstance(error, SyntaxError) else _STYLE.sub("", str(error))
    lines = [line.strip() for line in text.splitlines()]
    said = [line for line in lines if line and not line.startswith("Failed in ")][:2]
    cause = " ".join(line for line in said if not line.startswith(("File ", "During:")))
    is_ours = type(error).__module__.startswith("kernelscope")
    return cause if is_ours else f"{type(error).__name__}: {cause}".removesuffix(": ")


def summary(error: BaseException) -> str:
    return _place(error) + _cause(error)


def whole_text(error: BaseException) -> str:
    """Without our own part of the traceback."""
    frames = [
        each for each in traceback.extract_tb(error.__traceback__) if _is_users(each.filename)
    ]
    return _STYLE.sub(
        "", "".join([*traceback.format_list(frames), *traceback.format_exception_only(error)])
    )
