"""Flags that several commands share, and those that follow from the filters' settings."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from kernelscope.engines.core.backend import LANGUAGES
from kernelscope.engines.core.knobs import ALL_KNOBS
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.settings import Setting, Switch
from kernelscope.io.read import MAX_PIXELS

LEAST_LOADING_SECONDS = 20
"""A file's imports may well take longer than its kernels are allowed."""
SETTING = "setting_"
"""Starts the argument name of each setting's flag, so that it cannot be taken for another's."""

as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)
files = click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]...")
max_pixels = click.option(
    "--max-pixels",
    type=click.IntRange(min=1),
    default=MAX_PIXELS,
    metavar="N",
    help=f"Refuse a larger input.  [default: {MAX_PIXELS}]",
)
cc = click.option("--cc", metavar="X.Y", help="A compute capability, such as 8.6.")
gpu = click.option("--gpu", metavar="NAME", help="A card, such as 'GTX 1060'.")
engine = click.option("--engine", "-e", help="serial, multicore or cuda.  [default: multicore]")
variant = click.option("--variant", help="See 'kernelscope list'.  [default: tuned]")
_KERNELS_HELP = (
    f"Add the variants and filters of a source file ({', '.join(LANGUAGES)}). It may be repeated."
)
kernels = click.option("--kernels", multiple=True, type=Path, metavar="FILE", help=_KERNELS_HELP)


def _values_after(flag: str, arguments: Sequence[str]) -> list[str]:
    spaced = [value for name, value in itertools.pairwise(arguments) if name == flag]
    return spaced + [each.partition("=")[2] for each in arguments if each.startswith(f"{flag}=")]


def _flags_of_named_filter(arguments: Sequence[str]) -> set[str]:
    named = (each for each in registry.filters.values() if each.name in arguments)
    settings = (s for each in named for s in (*each.parameters, *registry.users_knobs(each.name)))
    return {f"--{each.name}" for each in settings}


class WithKernels(click.Command):
    """Loads `--kernels` before it reads the other arguments, since a file brings its own flags."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        option = click.Option(
            ["--kernels"], multiple=True, metavar="FILE", help=_KERNELS_HELP, expose_value=False
        )
        self._fixed = [*self.params, option]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if paths := [Path(each) for each in _values_after("--kernels", args)]:
            from kernelscope.cli.common import load_kernels

            given = _values_after("--timeout", args)
            limits = (float(each) for each in given if re.fullmatch(r"\d*\.?\d+", each))
            load_kernels(paths, max([LEAST_LOADING_SECONDS, *limits]))
        has_case = any(each.name == "filter_name" for each in self._fixed)
        # A user's setting may be older than our flag of the same name, and so it keeps the name.
        theirs = _flags_of_named_filter(args) if has_case else set()
        kept = [each for each in self._fixed if theirs.isdisjoint(each.opts)]
        ctx.params |= {each.name: None for each in self._fixed if each.name and each not in kept}
        ours = {flag for each in kept for flag in each.opts}
        settings = setting_flags(args) if has_case else []
        self.params = [*kept, *(each for each in settings if each.opts[0] not in ours)]
        return super().parse_args(ctx, args)


def case_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options of every command that works on cases. `CaseOptions` receives them."""
    for decorate in (
        as_json,
        max_pixels,
        cc,
        gpu,
        click.option(
            "--timeout",
            type=click.FloatRange(min=0, min_open=True),
            metavar="SECONDS",
            help="Stop a case that runs for longer. Compiling and checking do not count.",
        ),
        click.option(
            "--ignore-border",
            type=click.IntRange(min=0),
            metavar="N",
            help="Do not judge the outer N pixels of the output.",
        ),
        click.option(
            "--full", is_flag=True, help="Run slow cases on the whole input, not on a crop."
        ),
        click.option(
            "--frame",
            type=click.IntRange(min=0),
            metavar="N",
            help="The frame of a video, from 0.  [default: 2]",
        ),
        click.option("--sample", metavar="NAME", help="A built-in image, in place of FILE."),
        files,
        click.argument("filter_name", metavar="FILTER"),
    ):
        command = decorate(command)
    return command


def several_cases(command: Callable[..., Any]) -> Callable[..., Any]:
    """What `compare` and `sweep` both take."""
    for decorate in (
        click.option(
            "--output",
            "-o",
            "outputs",
            multiple=True,
            type=click.Path(dir_okay=False, path_type=Path),
            metavar="OUT",
            help="Save the results as .json, .csv, .html, .md, .svg or .png. It may be repeated.",
        ),
        click.option(
            "--strict", is_flag=True, help="Exit with 1 if any result is wrong or failed."
        ),
        click.option(
            "--baseline",
            metavar="ENGINE:VARIANT",
            help="What speed-ups are over.  [default: the first right, timed result]",
        ),
        click.option(
            "--variant", "variants", multiple=True, metavar="LIST", help="These variants."
        ),
        click.option(
            "--engine", "-e", "engines", multiple=True, metavar="LIST", help="These engines."
        ),
    ):
        command = decorate(command)
    return command


def _flag(uses: list[tuple[Setting, str]]) -> click.Option:
    """One flag for the settings of one name, each with its filter, or with "" if it is a knob."""
    setting = uses[0][0]
    flag, short = f"--{setting.name}", [f"-{each.short}" for each, _ in uses if each.short][:1]
    meanings: dict[tuple[str, str], list[str]] = {}
    for each, owner in uses:
        if owner:
            meanings.setdefault((each.help, each.text(each.default)), []).append(owner)
    parts = [
        f"{meaning}  [{', '.join(owners)}; default: {default}]"
        for (meaning, default), owners in meanings.items()
    ]
    about = "  ".join(parts) or f"{setting.help}  [a knob]"
    if isinstance(setting, Switch):
        both = f"{flag}/--no-{setting.name}"
        return click.Option([both, *short, SETTING + setting.keyword], help=about, default=None)
    return click.Option([flag, *short, SETTING + setting.keyword], help=about, metavar="VALUE")


def setting_flags(arguments: Sequence[str]) -> list[click.Option]:
    """One for each parameter, option and knob. The case that it reaches checks its value."""
    settings: dict[str, list[tuple[Setting, str]]] = defaultdict(list)
    # One filter's switch may be another's number, so the filter that is named goes first.
    for definition in sorted(registry.filters.values(), key=lambda f: f.name not in arguments):
        for setting in (*definition.parameters, *definition.options):
            settings[setting.name].append((setting, definition.name))
        for knob in registry.users_knobs(definition.name):
            settings[knob.name].append((knob, ""))
    for knob in ALL_KNOBS:
        settings[knob.name].append((knob, ""))
    return [_flag(uses) for uses in settings.values()]


def output_file(about: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option("--output", "-o", type=kind, metavar="OUT", help=about)
