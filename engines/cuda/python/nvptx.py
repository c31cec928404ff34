"""Compiles numba's IR to PTX with LLVM's own back end, where NVIDIA's compiler is not installed.

What NVIDIA's compiler would supply is defined here: its maths library, and the intrinsics that LLVM
has dropped. A function that is missing stays a call, which the executor refuses by name.
"""

import re
from collections.abc import Sequence

import llvmlite.binding as llvm

from kernelscope.engines.cuda.ptx.instructions.floats import C_FUNCTIONS

_TRIPLE, _PTX_VERSION = "nvptx64-nvidia-cuda", "+ptx78"
_DECLARATION = re.compile(
    r'^declare (.+?) @"((?:__nv_|llvm\.nvvm\.)[\w.]+)"\((.*)\).*', re.MULTILINE
)
_REGISTERS = {"float": ("f32", "f"), "double": ("f64", "d")}
_ARITHMETIC = {
    "sqrt": "sqrt.rn.T $0, $1",
    "rsqrt": "rsqrt.approx.T $0, $1",
    "fabs": "abs.T $0, $1",
    "fmin": "min.T $0, $1, $2",
    "fmax": "max.T $0, $1, $2",
    "fma": "fma.rn.T $0, $1, $2, $3",
    "fdivide": "div.approx.T $0, $1, $2",
    "copysign": "copysign.T $0, $2, $1",
    "floor": "cvt.rmi.T.T $0, $1",
    "ceil": "cvt.rpi.T.T $0, $1",
    "trunc": "cvt.rzi.T.T $0, $1",
    "llrint": "cvt.rni.s64.T $0, $1",
    **dict.fromkeys(("rint", "nearbyint"), "cvt.rni.T.T $0, $1"),
    "powi": "{ .reg .T n; cvt.rn.T.s32 n, $2; libm.pow.T $0, $1, n; }",
    **{
        name: f"{{ .reg .pred p; testp.{kind}.T p, $1; selp.b32 $0, 1, 0, p; }}"
        for kind, names in {
            "notanumber": ["isnan"],
            "infinite": ["isinf"],
            "finite": ["isfinite", "finite"],
        }.items()
        for name in names
    },
    **{
        name: f"libm.{name}.T " + ", ".join(f"${each}" for each in range(1 + count))
        for name, count in C_FUNCTIONS.items()
    },
}
"""By libdevice's name, without the suffix for its type. T stands for that type."""
_FIRST_SET = "{ .reg .bN r; brev.bN r, $1; bfind.shiftamt.uN $0, r; add.s32 $0, $0, 1; }"
_BITS = {"brev": "brev.bN $0, $1", "ffs": _FIRST_SET}
_MEETINGS = {
    "llvm.nvvm.shfl.sync.i32": [
        f"shfl.sync.{mode}.b32 $0|$1, $4, $5, $6, $2" for mode in ("idx", "up", "down", "bfly")
    ],
    "llvm.nvvm.vote.sync": [
        *(f"vote.sync.{mode}.pred $1, $4, $2" for mode in ("all", "any", "uni")),
        "vote.sync.ballot.b32 $0, $4, $2",
    ],
}
"""The instruction for each value of the intrinsic's second argument."""
_CONSTRAINTS = {"i1": "b", "i32": "r", "i64": "l", "float": "f", "double": "d"}


def _assembly_for(name: str, first_type: str) -> str | None:
    stem = name.removeprefix("__nv_").removeprefix("fast_")
    if first_type in _REGISTERS:
        type, suffix = _REGISTERS[first_type]
        found = _ARITHMETIC.get(stem) or _ARITHMETIC.get(stem.removesuffix(suffix))
        return found and found.replace(".T", f".{type}")
    found = _BITS.get(stem.removesuffix("ll"))
    return found and found.replace("N", first_type[1:])


def _defined(declaration: re.Match[str]) -> str:
    """A definition in place of a declaration, if this module has one."""
    result, name, listed = declaration.groups()
    types = [each.split()[0] for each in listed.split(",") if each.strip()]
    arguments = ", ".join(f"{type} %a{number}" for number, type in enumerate(types))
    head = f'define internal {result} @"{name}"({arguments}) alwaysinline {{'

    def call(assembly: str, number: int = 0) -> str:
        results = [f"={_CONSTRAINTS[each]}" for each in re.findall(r"\w+", result)]
        constraints = ",".join([*results, *(_CONSTRAINTS[each] for each in types)])
        effects, attributes = (
            ("sideeffect", "convergent")
            if name in _MEETINGS
            else ("", "nounwind willreturn memory(none)")
        )
        called = f'asm {effects} "{assembly};", "{constraints}"({arguments}) {attributes}'
        return f"%r{number} = call {result} {called}\nret {result} %r{number}\n"

    if name in _MEETINGS:
        cases = " ".join(f"i32 {n}, label %mode{n}" for n in range(1, len(_MEETINGS[name])))
        modes = "".join(f"mode{n}:\n{call(each, n)}" for n, each in enumerate(_MEETINGS[name]))
        return f"{head}\nswitch i32 %a1, label %mode0 [{cases}]\n{modes}}}"
    assembly = _assembly_for(name, types[0]) if name.startswith("__nv_") and types else None
    return f"{head}\n{call(assembly)}}}" if assembly else declaration[0]


def _completed(module: str) -> str:
    module = _DECLARATION.sub(_defined, module)
    for name in _MEETINGS:  # LLVM lets no function of such a name have a body.
        module = module.replace(name, name.replace("llvm.", "kernelscope."))
    return module


def compile_to_ptx(modules: Sequence[str], entry: str, target: str) -> str:
    """Link the modules, and compile the kernel `entry` for a compute capability."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(
        f"sm_{target.replace('.', '')}", _PTX_VERSION, opt=2
    )
    context = llvm.create_context()
    linked, *others = (llvm.parse_assembly(_completed(each), context) for each in modules)
    for each in others:
        linked.link_in(each)
    linked.triple, linked.data_layout = _TRIPLE, str(machine.target_data)
    for function in linked.functions:
        if function.name != entry and not function.is_declaration:
            function.linkage = "internal"
            function.add_function_attribute("alwaysinline")
            function.add_function_attribute("convergent")  # Its barriers must not be duplicated.
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    builder.getModulePassManager().run(linked, builder)
    ptx: str = machine.emit_assembly(linked)
    return ptx
