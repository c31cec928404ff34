"""What the user has set up in the window, and the file that remembers it."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import platformdirs

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.filter import REFERENCE, Filter
from kernelscope.engines.core.knobs import ENGINES, is_gpu_engine
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.settings import Setting, Value
from kernelscope.io.write import replacing

FOLDER_VARIABLE = "KERNELSCOPE_CONFIG"
FORMAT = 1
FIRST_FILTER = "nlm"
MAX_PANES = 6
MAX_RECENT = 8


class TabId(StrEnum):
    """A tab under the pictures. Each value is its title."""

    TIMINGS = "Timings"
    SWEEP = "Sweep"
    OCCUPANCY = "Occupancy"
    MEMORY = "Memory"
    ROOFLINE = "Roofline"
    CODE = "Code"
    WHY = "Why"
    REGION = "Region"


@dataclass(eq=False)
class Pane:
    """One pane's engine, variant and knobs."""

    engine: str
    variant: str = "tuned"
    knobs: dict[str, Any] = field(default_factory=dict)
    """Only those that the user has set, as in JSON, by name."""
    full: bool = False


@dataclass
class Setup:
    """One filter's parameters and panes."""

    panes: list[Pane]
    baseline: Pane
    selected: Pane
    parameters: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def first(cls, definition: Filter) -> "Setup":
        if not definition.built_in:
            return cls([only := Pane("serial", REFERENCE)], only, only)
        panes = [Pane(engine) for engine in ENGINES]
        return cls(panes, panes[0], panes[1])

    @property
    def short_names(self) -> list[str]:
        """Each pane's number, with its engine or else its variant if that tells them all apart."""
        for words in [p.engine for p in self.panes], [p.variant for p in self.panes]:
            if len(set(words)) == len(words) <= 4:
                return [f"{number} {word}" for number, word in enumerate(words, 1)]
        return [f"pane {number + 1}" for number in range(len(self.panes))]

    def title(self, pane: Pane) -> str:
        return f"Pane {self.panes.index(pane) + 1}: {pane.engine} {pane.variant}"

    @property
    def cuda_pane(self) -> Pane | None:
        """The selected one if that is on the CUDA engine, or else the first that is."""
        return next(
            (pane for pane in (self.selected, *self.panes) if is_gpu_engine(pane.engine)), None
        )

    @property
    def cuda_title(self) -> str:
        return self.title(pane) if (pane := self.cuda_pane) else ""

    def add_pane(self) -> None:
        """A copy of the selected pane, which is then selected."""
        if len(self.panes) < MAX_PANES:
            self.selected = replace(self.selected, knobs=dict(self.selected.knobs), full=False)
            self.panes.append(self.selected)

    def show(self, engine: str, variant: str) -> None:
        """Give a variant a pane, and select it. Where there is no room, the last makes way."""
        alike = [each for each in self.panes if (each.engine, each.variant) == (engine, variant)]
        if not alike and len(self.panes) == MAX_PANES:
            self.remove_pane(self.panes[-1])
        self.selected = alike[0] if alike else Pane(engine, variant)
        if not alike:
            self.panes.append(self.selected)

    def remove_pane(self, pane: Pane) -> None:
        if len(self.panes) > 1:
            self.panes.remove(pane)
            self.baseline = self.panes[0] if self.baseline is pane else self.baseline
            self.selected = self.panes[-1] if self.selected is pane else self.selected


def values_of(settings: Sequence[Setting], chosen: Mapping[str, object]) -> dict[str, Value]:
    """By name. A remembered value that does not hold here, such as too many threads, is dropped."""
    values = {each.name: each.default for each in settings}
    for each in settings:
        with suppress(KeyError, InputError):
            values[each.name] = each.parse(chosen[each.name])
    return values


@dataclass
class Workspace:
    """Everything that the window remembers between starts."""

    filter_name: str = FIRST_FILTER
    setups: dict[str, Setup] = field(default_factory=dict)
    recent: list[str] = field(default_factory=list)
    cards: list[str] = field(default_factory=lambda: ["", ""])
    """The GPU that code is shown for, and one to compare with. Either may be unchosen."""
    layout: dict[str, str] = field(default_factory=dict)
    """The window's geometry and dividers, as Qt saves them, in hexadecimal."""

    @property
    def filter(self) -> Filter:
        return registry.find_filter(self.filter_name)

    @property
    def setup(self) -> Setup:
        if self.filter_name not in self.setups:
            self.setups[self.filter_name] = Setup.first(self.filter)
        return self.setups[self.filter_name]

    @property
    def folder(self) -> Path:
        """Where a file dialog starts."""
        return Path(self.recent[0]).parent if self.recent else Path.cwd()

    def note_opened(self, path: Path) -> None:
        self.recent = list(dict.fromkeys([str(path.absolute()), *self.recent]))[:MAX_RECENT]


def settings_path() -> Path:
    folder = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_config_dir("kernelscope", False)
    return Path(folder) / "settings.json"


def save_workspace(workspace: Workspace) -> None:
    """Where it cannot be saved, the next start simply begins afresh."""
    setups = {
        name: {
            "parameters": setup.parameters,
            "panes": [
                {"engine": p.engine, "variant": p.variant, "knobs": p.knobs} for p in setup.panes
            ],
            "baseline": setup.panes.index(setup.baseline),
            "selected": setup.panes.index(setup.selected),
        }
        for name, setup in workspace.setups.items()
    }
    stored = {
        "format": FORMAT,
        "filter": workspace.filter_name,
        "setups": setups,
        "recent": workspace.recent,
        "cards": workspace.cards,
        "layout": workspace.layout,
    }
    with suppress(OSError, InputError):
        settings_path().parent.mkdir(parents=True, exist_ok=True)
        with replacing(settings_path()) as file:
            file.write(json.dumps(stored, indent=1).encode())


_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def load_workspace() -> Workspace:
    """Whatever is missing or damaged starts afresh, and the rest is kept."""
    workspace, stored = Workspace(), {}
    with suppress(*_DAMAGE):
        stored = dict(json.loads(settings_path().read_bytes()))
    with suppress(*_DAMAGE):
        workspace.filter_name = registry.find_filter(stored["filter"]).name
    with suppress(*_DAMAGE):
        workspace.recent = [each for each in list.copy(stored["recent"]) if _is_path(each)]
    with suppress(*_DAMAGE):
        workspace.layout = {name: str(state) for name, state in stored["layout"].items()}
    with suppress(*_DAMAGE):
        first, second = map(str, list.copy(stored["cards"]))
        workspace.cards = [first, second]
    for name in registry.filters:
        with suppress(*_DAMAGE):
            workspace.setups[name] = _read_setup(stored["setups"][name])
    return workspace


def _is_path(stored: Any) -> bool:
    with suppress(*_DAMAGE):
        return b"\0" not in os.fsencode(stored)
    return False


def _plain_values(stored: Any) -> dict[str, Any]:
    """A nested value is no setting's, and could be too deep to save again."""
    return {name: each for name, each in dict(stored).items() if not isinstance(each, list | dict)}


def _read_setup(stored: Any) -> Setup:
    panes = [
        Pane(each["engine"], str(each["variant"]), _plain_values(each["knobs"]))
        for each in stored["panes"][:MAX_PANES]
        if each["engine"] in ENGINES
    ]
    baseline, selected = panes[stored["baseline"]], panes[stored["selected"]]
    return Setup(panes, baseline, selected, _plain_values(stored["parameters"]))
