"""Builds a stand-in `libcuda.so.1`, and lets tests run child processes under it."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest

SOURCES = Path(__file__).parent
LIBRARY = "libcuda.so.1"
HOST_US = 10
"""The host's simulated time for each launch. It is less than Python needs for one, so a hold that
is sized by the wall clock always lasts."""


class Launch(NamedTuple):
    """One launch of a kernel, as the log has it."""

    name: str
    """As in the source, without its module or types."""
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared: int
    stream: int
    seconds: float
    """What the kernel needs, even where the watchdog stopped it."""


class Activity(NamedTuple):
    """What one process asked of the driver."""

    contexts: int
    launches: list[Launch]
    refusals: list[str]
    """The calls that failed, each with its error and the reason."""


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or "cc")


def _cuda_header() -> Path | None:
    """The cuda.h of NVIDIA's wheel, which is installed with numba-cuda."""
    spec = importlib.util.find_spec("nvidia")
    folders = (spec and spec.submodule_search_locations) or ()
    headers = (path for folder in folders for path in Path(folder).glob("*/include/cuda.h"))
    return next(headers, None)


def build(folder: Path) -> Path:
    """Compile the driver into `folder`, and return the library's path."""
    if (header := _cuda_header()) is None:
        raise FileNotFoundError("cuda.h was not found: install numba-cuda[cu12]")
    folder.mkdir(parents=True, exist_ok=True)
    errors = re.findall(r"^ +(CUDA_SUCCESS|CUDA_ERROR_\w+) += \d", header.read_text("utf-8"), re.M)
    (folder / "error_names.inc").write_text("".join(f"ERROR_NAME({name})\n" for name in errors))
    library = folder / LIBRARY
    command = [
        *_compiler(),
        *("-std=gnu11", "-O1", "-Wall", "-Wextra", "-Werror"),
        *("-shared", "-fPIC", "-pthread", "-fvisibility=hidden"),
        # Its calls to its own entry points must never reach another libcuda.
        f"-Wl,-Bsymbolic,-soname,{LIBRARY}",
        *("-isystem", str(header.parent), "-I", str(folder)),
        *map(str, sorted(SOURCES.glob("*.c"))),
        *("-lm", "-ldl", "-o", str(library)),
    ]
    compiled = subprocess.run(command, capture_output=True, text=True, check=False)
    if compiled.returncode:
        raise RuntimeError(f"the stand-in driver does not compile:\n{compiled.stderr}")
    # numba-cuda tries this name first, and would otherwise find a real driver under it.
    alias = folder / "libcuda.so"
    alias.unlink(missing_ok=True)
    alias.symlink_to(LIBRARY)
    return library


def _launch(line: str) -> Launch:
    fields = dict(field.split("=") for field in line.split())
    return Launch(
        name=fields["name"],
        grid=tuple(map(int, fields["grid"].split(","))),
        block=tuple(map(int, fields["block"].split(","))),
        shared=int(fields["shared"]),
        stream=int(fields["stream"]),
        seconds=int(fields["ns"]) / 1e9,
    )


def _activity(log: str) -> Activity:
    def lines(kind: str) -> list[str]:
        # A process that is still running may not have ended its last line.
        return re.findall(rf"^{kind} (.*)\n", log, re.M)

    return Activity(len(lines("CONTEXT")), list(map(_launch, lines("LAUNCH"))), lines("BAD"))


@dataclass(frozen=True)
class StandIn:
    """The built driver."""

    library: Path

    def variables(self, **settings: object) -> dict[str, str]:
        """What to add to a child's environment. `kernel_us=5` gives MOCK_KERNEL_US=5.

        True turns a switch on, and None or False leaves a variable unset. The clock is the counted
        one, unless `host_us=None` asks for the wall clock or `cpu_clock=True` for the CPU's.
        """
        if not settings.get("cpu_clock"):
            settings.setdefault("host_us", HOST_US)
        folders = str(self.library.parent), os.environ.get("LD_LIBRARY_PATH")
        variables = {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
        if settings.get("execute"):
            variables["PYTHONPATH"] = str(SOURCES)
        for name, value in settings.items():
            if value is not None and value is not False:
                variables[f"MOCK_{name.upper()}"] = "1" if value is True else str(value)
        return variables

    @staticmethod
    def activity(log: Path) -> dict[int, Activity]:
        """Read the logs written under `variables(log=log)`, by process id."""
        paths = (path for path in log.parent.iterdir() if path.stem == log.name)
        return {
            int(path.suffix[1:]): _activity(path.read_text("utf-8"))
            for path in paths
            if path.suffix[1:].isdigit()
        }


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory: pytest.TempPathFactory) -> StandIn:
    """The driver, built in a folder that no other xdist worker uses."""
    if sys.platform != "linux":
        pytest.skip("the stand-in driver needs Linux")
    if importlib.util.find_spec("numba_cuda") is None or _cuda_header() is None:
        pytest.skip("the stand-in driver needs numba-cuda and NVIDIA's wheels")
    if shutil.which(_compiler()[0]) is None:
        pytest.skip("the stand-in driver needs a C compiler")
    return StandIn(build(tmp_path_factory.mktemp("stand-in-driver")))
