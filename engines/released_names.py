"""Keeps alive the private modules and names that released copies of variants import.

The first release's "Copy this variant to a file" wrote such imports into users' files.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "kernelscope.engines."
MOVED: dict[str, tuple[str, dict[str, str]]] = {
    "catalogue": ("core.registry", {}),
    "control": ("core.cancellation", {"cells": "control_cells"}),
    "errors": ("core.errors", {}),
    "image": ("core.image", {}),
    "knobs": ("core.knobs", {}),
    "cpu.jit": ("cpu.decorators", {"step": "inline"}),
    "cpu.opencv": ("cpu.thread_limits", {}),
    "cpu.streaming": ("cpu.simd", {}),
    "cpu.team": ("cpu.parallel_for", {"band_of": "rows_per_call"}),
    "cpu.vectors": ("cpu.simd", {"gap_sums": "sad"}),
    "cuda.adapter": ("cuda.numba_cuda_compat", {}),
    "cuda.indices": ("cuda.intrinsics", {}),
    "cuda.wide": (
        "cuda.intrinsics",
        {
            "add_byte_gaps": "add_sad4",
            "load_fresh": "load_volatile",
            "load_quad": "load128",
            "store_quad": "store128",
        },
    ),
    "filters.dnlm.taps": ("filters.dnlm.definition", {}),
    "filters.label.forest": ("filters.label.runs", {}),
}
"""For each old module: where it is now, and the names in it that have changed."""


class _Aliases:
    """An import hook that makes each old module from its successor."""

    def find_spec(self, name: str, *_details: object) -> ModuleSpec | None:
        is_moved = name.startswith(PACKAGE) and name.removeprefix(PACKAGE) in MOVED
        loader: Any = self
        return importlib.util.spec_from_loader(name, loader) if is_moved else None

    def create_module(self, _spec: ModuleSpec) -> None:
        """Python's own empty module serves."""

    def exec_module(self, module: ModuleType) -> None:
        successor, renamed = MOVED[module.__name__.removeprefix(PACKAGE)]
        members = vars(importlib.import_module(PACKAGE + successor))
        vars(module).update({name: members[name] for name in members if not name.startswith("_")})
        vars(module).update({old: members[new] for old, new in renamed.items()})


def install() -> None:
    sys.meta_path.append(_Aliases())
