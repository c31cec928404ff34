"""Runs a few lines of PTX in the executor, with one thread for each element of some arrays."""

import functools

import numpy as np

from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.cuda.ptx.execution import Execution
from kernelscope.engines.cuda.ptx.loading import LoadedModule
from kernelscope.engines.cuda.ptx.memory import Allocation, Pointer

SOURCES = "abcefg"


def dtype_of(type):
    """The NumPy type for a PTX type, such as s32."""
    return np.dtype(f"{ {'s': 'i', 'b': 'u'}.get(type[0], type[0]) }{int(type[1:]) // 8}")


@functools.cache
def _module(body, sizes, before):
    names = ["d", *SOURCES[: len(sizes) - 1]]
    located = "".join(
        f".reg .b{8 * size} {name}; .reg .u64 {name}_at; ld.param.u64 {name}_at, [{name}_array];"
        f"mad.wide.u32 {name}_at, thread, {size}, {name}_at; ld.b{8 * size} {name}, [{name}_at];"
        for name, size in zip(names, sizes, strict=True)
    )
    parameters = ", ".join(f".param .u64 {name}_array" for name in names)
    return LoadedModule(
        f"{before} .entry test({parameters}) {{ .reg .u32 thread, block, threads;"
        "mov.u32 thread, %tid.x; mov.u32 block, %ctaid.x; mov.u32 threads, %ntid.x;"
        "mad.lo.u32 thread, block, threads, thread;"
        ".reg .pred p, q; .reg .b32 r<4>; .reg .b64 w<4>;"
        f"{located}{body}; st.b{8 * sizes[0]} [d_at], d; ret; }}"
    )


def execute(body, result, *sources, threads=None, blocks=1, before=""):
    """Each thread has its element of the sources in a, b, c, e…, and leaves its result in d.

    `d_at`, `a_at` and so on are their addresses. `p`, `q`, `r0`… and `w0`… are spare.
    """
    threads = threads or len(sources[0]) // blocks
    arrays = [np.zeros(threads * blocks, result), *map(np.ascontiguousarray, sources)]
    module = _module(body, tuple(each.itemsize for each in arrays), before)
    pointers = [Pointer(Allocation(each.view(np.uint8))) for each in arrays]
    launch = Launch((blocks, 1, 1), (threads, 1, 1), 0)
    Execution(module.program("test"), launch, pointers, module.variables).run()
    return arrays[0]


def values(dtype, seed, count=200):
    """Random bits, ordinary numbers and the extremes, in a seeded order. It ends mid-warp."""
    generator, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        edges = [0, 0.5, 1, 1.5, 2.5, limits.max, limits.tiny, limits.smallest_subnormal, np.inf]
        edges, ordinary = [*edges, *np.negative(edges), np.nan], generator.normal(0, 99, count)
    else:
        limits = np.iinfo(dtype)
        edges = [0, 1, 2, limits.max, limits.max - 1, limits.min, limits.min + 1, -(limits.min < 0)]
        ordinary = generator.integers(0, 70, count)
    kinds = (
        np.frombuffer(generator.bytes(count * dtype.itemsize), dtype),
        generator.choice(np.array(edges, dtype), count),
        ordinary.astype(dtype),
    )
    return np.choose(generator.integers(0, 3, count), kinds)


def wrapped(numbers, dtype):
    """Python's integers, modulo the type's range."""
    size = np.dtype(dtype).itemsize
    return np.array([int(each) % 256**size for each in numbers], f"u{size}").view(dtype)


def assert_same(found, expected):
    """Equal, with the same sign of zero. Any NaN equals any other."""
    np.testing.assert_array_equal(found, expected, strict=True)
    if found.dtype.kind == "f":
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(found)].all()
