"""What a release wrote for its users keeps working, and so will what this version writes."""

import ast
import builtins
import importlib
import json
import os
import re
import symtable
import types

import pytest

import kernelscope as ks
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.variant import KernelFile
from kernelscope.engines.user import loader
from kernelscope.engines.user.export_variant import copy_of
from kernelscope.io.samples import ASSETS
from kernelscope.results.file import read_record
from kernelscope.workflows.kernel_files import TEMPLATES, template
from support import DATA, ROOT, verdict_on

pytestmark = pytest.mark.usefixtures("own_catalogue")
COPIES = sorted((DATA / "released" / "copies").glob("*.py"))
WRONG = (
    "blur.cuda.no-halo",
    "sobel.multicore.wrapping",
    "fft.multicore.chunked",
    "label.cuda.one-launch",
    "nlm.cuda.dead-store",
    "nlm.multicore.dead-store",
)
KITS = "kernelscope.kit", "kernelscope.kit.cpu", "kernelscope.kit.cuda"
ALWAYS_RUN = re.compile(
    r"(copy|grey|frame-sums)\..*tuned|label\.cuda\.tuned|dnlm\.multicore\.direct"
)
"""Between them these use every renamed name. Compiling all the copies takes several minutes."""


def loaded(path, text):
    (variant,) = loader.activate((KernelFile(str(path), text),)).variants
    return variant


def check_verdict(variant, label):
    if not (ALWAYS_RUN.fullmatch(label) or os.environ.get("KERNELSCOPE_RUN_ALL_COPIES")):
        return
    image = ks.load(ASSETS / "samples" / "chelsea.png")[100:164, 150:230]
    out = ks.apply(variant.filter, image, engine=variant.engine, variant="mine", threads=2)
    verdict = verdict_on(out, variant.filter, image)
    assert verdict.right == (label not in WRONG), verdict.message


def our_imports(text):
    nodes = ast.walk(ast.parse(text))
    imports = (each for each in nodes if isinstance(each, ast.ImportFrom))
    return {each.module for each in imports if each.module.startswith("kernelscope")}


def undefined_names(text):
    top = symtable.symtable(text, "copy", "exec")
    defined, used, scopes = set(vars(builtins)), set(), [top]
    for scope in scopes:
        scopes += scope.get_children()
        used |= {each.get_name() for each in scope.get_symbols() if each.is_global()}
    defined |= {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    return {name for name in used - defined if not name.startswith("__")}


def test_all_the_released_copies_are_here():
    assert len(COPIES) == 59


@pytest.mark.parametrize("path", COPIES, ids=lambda path: path.stem)
def test_a_released_copy_finds_all_its_names_and_keeps_its_verdict(path):
    variant = loaded(path, text := path.read_text("utf-8"))
    names = registry.implementation(variant).function
    names = getattr(names, "py_func", names).__globals__
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = names.get(node.value.id)
            if isinstance(owner, types.ModuleType) and owner.__name__.startswith("kernelscope"):
                assert hasattr(owner, node.attr), ast.unparse(node)
    check_verdict(variant, path.stem)


@pytest.mark.parametrize(
    "variant",
    [each for each in registry.all_variants() if each.engine != "serial"],
    ids=lambda each: f"{each.filter}.{each.engine}.{each.name}",
)
def test_a_new_copy_imports_only_the_kit_and_has_the_same_verdict(variant, tmp_path):
    (path := tmp_path / "mine.py").write_text(text := copy_of(variant, "mine"), "utf-8")
    copy = loaded(path, text)
    assert our_imports(text) <= set(KITS)
    assert not undefined_names(text)
    assert (copy.name, copy.engine) == ("mine", variant.engine)
    assert (copy.knobs, copy.idea) == (variant.knobs, variant.idea)
    assert variant.engine != "cuda" or "@cuda.jit" in text
    label = f"{variant.filter}.{variant.engine}.{variant.name}"
    # These two's verdicts depend on the order of their threads.
    if label != "label.cuda.one-launch" and variant.name != "racy":
        check_verdict(copy, label)


def test_a_copy_can_be_for_the_serial_engine(tmp_path):
    text = copy_of(registry.find_variant("grey", "serial", "tuned"), "mine")
    assert loaded(tmp_path / "mine.py", text).engine == "serial"


def test_the_templates_import_nothing_private():
    assert not any(our_imports(template(each)) for each in TEMPLATES if each.endswith(".py"))


@pytest.mark.parametrize("kit", KITS)
def test_the_manual_lists_exactly_the_kit(kit):
    section = (ROOT / "docs/kit.md").read_text("utf-8").partition(f"## `{kit}`\n")[2]
    cells = re.findall(r"^\| (`.*?) \|", section.partition("\n## ")[0], re.M)
    listed = {name for cell in cells for name in re.findall(r"`@?(\w+)[^`]*`", cell)}
    assert listed - {"team"} == set(importlib.import_module(kit).__all__)


@pytest.mark.parametrize("name", ["compare", "sweep", "heat-map", "search"])
def test_a_released_results_file_opens_whole(name):
    stored = json.loads((path := DATA / "released" / f"{name}.json").read_text("utf-8"))
    opened = read_record(path).document()
    for old, new in zip(stored.pop("results"), opened.pop("results"), strict=True):
        assert old.items() <= new.items()
    assert stored == opened
