"""What device code may use of the standard headers. NVRTC has none of them."""

import re

from kernelscope.engines.compiled.declarations import without_comments
from kernelscope.engines.compiled.parameters import C_TYPES

_MATH = (
    *("abs", "fabs", "sqrt", "cbrt", "exp", "exp2", "log", "log2", "log10", "pow", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "erf"),
    *("floor", "ceil", "round", "lround", "trunc", "rint", "fmod", "fmin", "fmax", "fma"),
    *("isnan", "isinf", "isfinite", "copysign"),
)
_INTEGERS = {
    **{n: each[0] for each in C_TYPES.values() for n in each if re.fullmatch(r"u?int\d+_t", n)},
    "int8_t": "signed char",
    "int16_t": "short",
    # These two must be just as NVIDIA's own headers have them.
    "intptr_t": "long long",
    "uintptr_t": "unsigned long long",
}
_TYPES = {**_INTEGERS, "uint": "unsigned", "ushort": "unsigned short", "ulong": "unsigned long"}
_MACROS = {
    "CHAR_BIT": "8",
    **dict.fromkeys(("UCHAR_MAX", "UINT8_MAX"), "255"),
    **dict.fromkeys(("SHRT_MAX", "INT16_MAX"), "32767"),
    **dict.fromkeys(("SHRT_MIN", "INT16_MIN"), "(-32768)"),
    **dict.fromkeys(("USHRT_MAX", "UINT16_MAX"), "65535"),
    **dict.fromkeys(("INT_MAX", "INT32_MAX"), "2147483647"),
    **dict.fromkeys(("INT_MIN", "INT32_MIN"), "(-2147483647 - 1)"),
    **dict.fromkeys(("UINT_MAX", "UINT32_MAX"), "4294967295U"),
    **dict.fromkeys(("LLONG_MAX", "INT64_MAX"), "9223372036854775807LL"),
    **dict.fromkeys(("ULLONG_MAX", "UINT64_MAX", "SIZE_MAX"), "18446744073709551615ULL"),
    **dict.fromkeys(("SCHAR_MAX", "INT8_MAX"), "127"),
    **dict.fromkeys(("SCHAR_MIN", "INT8_MIN"), "(-128)"),
    "LONG_MAX": "((long)(~0UL >> 1))",
    "ULONG_MAX": "(~0UL)",
    "FLT_MAX": "3.402823466e+38F",
    "FLT_MIN": "1.175494351e-38F",
    "FLT_EPSILON": "1.192092896e-7F",
    "DBL_MAX": "1.7976931348623157e+308",
    "DBL_MIN": "2.2250738585072014e-308",
    "DBL_EPSILON": "2.220446049250313e-16",
    **dict.fromkeys(("INFINITY", "HUGE_VALF"), "__int_as_float(0x7f800000)"),
    "NAN": "__int_as_float(0x7fffffff)",
    "M_PI": "3.14159265358979323846",
    "M_PI_2": "1.57079632679489661923",
    "M_PI_4": "0.78539816339744830962",
    "M_1_PI": "0.31830988618379067154",
    "M_SQRT1_2": "0.70710678118654752440",
    "M_E": "2.71828182845904523536",
    "M_LN2": "0.69314718055994530942",
    "M_SQRT2": "1.41421356237309504880",
}
_ORDERING = "template<class T> __device__ constexpr const T& %s { return %s; }"
_IN_STD = {
    **{name: f"using ::{name};" for name in (*_MATH, *_INTEGERS, "size_t", "ptrdiff_t")},
    "min": _ORDERING % ("min(const T& a, const T& b)", "b < a ? b : a"),
    "max": _ORDERING % ("max(const T& a, const T& b)", "a < b ? b : a"),
    "clamp": _ORDERING % ("clamp(const T& v, const T& a, const T& b)", "v < a ? a : b < v ? b : v"),
}
_FROM_NVIDIA = {
    "limits": ("numeric_limits",),
    "type_traits": (
        "is_same",
        "is_same_v",
        "is_integral",
        "is_floating_point",
        "enable_if",
        "conditional",
    ),
}
"""NVIDIA's own versions of these take a while to compile, so only a file that uses one gets it."""

EMPTY_HEADERS = (
    *("stdint.h", "cstdint", "stddef.h", "cstddef", "stdio.h", "cstdio", "math.h", "cmath"),
    *("stdlib.h", "cstdlib", "string.h", "assert.h", "cassert", "limits.h", "float.h"),
    *("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h"),
    *("device_functions.h", "cuda_profiler_api.h"),
)
"""Headers whose definitions kernels get anyway, or from `prelude`."""


def prelude(text: str) -> list[str]:
    """Lines that define the standard names which this source uses, and does not define itself."""
    code = without_comments(text)
    own = re.findall(r"#\s*define\s+(\w+)|(\w+)\s*=(?!=)|\btypedef\b[^;]*?(\w+)\s*;", code)
    functions = re.findall(r"\b__device__\b[^;(){}]*?(\w+)\s*\(", code)
    wanted = set(re.findall(r"\w+", code)) - {*functions, *(name for each in own for name in each)}
    in_std = set(re.findall(r"\bstd\s*::\s*(\w+)", code))
    if "<cub/" in text:  # Its headers expect the host's <cstdint>.
        wanted, in_std = wanted | _INTEGERS.keys(), in_std | {*_INTEGERS, "size_t"}
    lines = [f"typedef {type} {name};" for name, type in _TYPES.items() if name in wanted]
    lines += [f"#define {name} {value}" for name, value in _MACROS.items() if name in wanted]
    members = [text for name, text in _IN_STD.items() if name in in_std]
    for header, names in _FROM_NVIDIA.items():
        if used := in_std.intersection(names):
            lines.append(f"#include <cuda/std/{header}>")
            members += [f"using cuda::std::{name};" for name in sorted(used)]
    return [*lines, f"namespace std {{ {' '.join(members)} }}"]
