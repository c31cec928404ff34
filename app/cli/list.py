"""The `list` command: the filters, variants, parameters and engines."""

from typing import Any

from rich.text import Text

from kernelscope.cli.output import print_json, show
from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.knobs import CORES, ENGINES, THREADS, is_gpu_engine
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.settings import Setting
from kernelscope.engines.cuda import device
from kernelscope.engines.cuda.gpu_specs import NoGpu
from kernelscope.result import FORMAT
from kernelscope.results.table import table


def _setting(setting: Setting) -> dict[str, Any]:
    return {"name": setting.name, "default": setting.plain(setting.default), "help": setting.help}


def _filter(definition: Filter) -> dict[str, Any]:
    return {
        "name": definition.name,
        "title": definition.title,
        "summary": definition.summary,
        "parameters": [_setting(each) for each in definition.parameters],
        "variants": [
            {
                "name": each.name,
                "engine": each.engine,
                "idea": each.idea,
                "pitfall": each.pitfall,
                "knobs": [_setting(knob) for knob in each.knobs],
            }
            for each in registry.variants_of(definition.name)
        ],
    }


def _engines() -> list[dict[str, Any]]:
    is_emulated = isinstance(device.current_gpu(), NoGpu) and not device.import_problem()
    details = "one thread", f"up to {THREADS.high} threads on {CORES} cores", device.engine_text()
    return [
        {"name": name, "detail": detail, "emulated": is_gpu_engine(name) and is_emulated}
        for name, detail in zip(ENGINES, details, strict=True)
    ]


def _show_filter(definition: Filter) -> None:
    show(Text.assemble((definition.name, "bold"), f"  {definition.title}. {definition.summary}"))
    if settings := (*definition.parameters, *definition.options):
        rows = [(f"--{each.name}", each.text(each.default), each.help) for each in settings]
        show(table(("Flag", "Default", "Meaning"), rows), "")
    engines_of: dict[tuple[str, str], list[str]] = {}
    for each in registry.variants_of(definition.name):
        name = f"{each.name} †" if each.pitfall else each.name
        engines_of.setdefault((name, each.idea), []).append(each.engine)
    ladder = [(name, ", ".join(engines), idea) for (name, idea), engines in engines_of.items()]
    show(table(("Variant", "Engines", "Idea"), ladder), "")


def show_catalogue(as_json: bool) -> None:
    definitions = registry.filters.values()
    if as_json:
        filters = [_filter(each) for each in definitions]
        print_json({"format": FORMAT, "filters": filters, "engines": _engines()})
        return
    for definition in definitions:
        _show_filter(definition)
    show("† A pitfall: a real mistake, kept so that the check can be seen to catch it.\n")
    show(table(("Engine", "Here"), [(each["name"], each["detail"]) for each in _engines()]))
