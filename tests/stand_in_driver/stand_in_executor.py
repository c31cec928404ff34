"""Runs the stand-in driver's launches in the PTX executor. The driver imports it as it starts.

The executor sees only what a card would: the loaded cubin, the bytes of the arguments, and device
memory. A cubin has no PTX, so each one's is noted as it is compiled.
"""

import ctypes
import functools
import gc
import traceback
import zlib
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np

from kernelscope.engines.core.errors import KernelError, OutOfBounds
from kernelscope.engines.cuda.c import nvrtc
from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.cuda.numba_cuda_compat import codegen
from kernelscope.engines.cuda.ptx.execution import Execution
from kernelscope.engines.cuda.ptx.loading import LoadedModule
from kernelscope.engines.cuda.ptx.memory import Allocation, Pointer

SUCCESS, ILLEGAL_ADDRESS, LAUNCH_FAILED, UNKNOWN = 0, 700, 719, 999
REMEMBERED_BYTES = 2**28

driver = ctypes.CDLL("libcuda.so.1")
driver.stand_in_allocation.restype = c_size_t
ptx_of = {}
"""By cubin. It is made at once, since compiling calls the driver, which a launch has locked."""
modules = {}
outcomes = {}
"""What earlier launches left in memory. Timing repeats a launch thousands of times."""


def bytes_at(address, size):
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


def load(library, image, size):
    cubin = ctypes.string_at(image, size)
    source = next(ptx for known, ptx in ptx_of.items() if known.startswith(cubin))
    modules[library] = functools.cache(lambda: LoadedModule(source))


def variable(library, name, host):
    """Gives a variable's size, and moves it to `host` unless that is null."""
    allocation = modules[library]().variables[name.decode()]
    if host:
        (memory := bytes_at(host, allocation.memory.size))[:] = allocation.memory
        allocation.memory = memory
    return allocation.memory.size


def argument(content, allocations):
    pointer, start, host = int.from_bytes(content, "little"), c_uint64(), c_void_p()
    size = len(content) == 8 and driver.stand_in_allocation(
        c_uint64(pointer), ctypes.byref(start), ctypes.byref(host)
    )
    if not size:
        return content
    if start.value not in allocations:
        allocations[start.value] = Allocation(bytes_at(host.value, size))
    return Pointer(allocations[start.value], pointer - start.value)


def launch(library, symbol, shape, addresses):
    module, allocations = modules[library](), {}
    program = module.program(symbol.decode())
    sizes = (each.size for each in program.kernel.parameters)
    given = [argument(ctypes.string_at(addresses[n], s), allocations) for n, s in enumerate(sizes)]
    used = [*allocations.values(), *module.variables.values()]
    plain = (e if isinstance(e, bytes) else (used.index(e.allocation), e.offset) for e in given)
    contents = ((each.memory.size, zlib.crc32(each.memory)) for each in used)
    if (key := (module, symbol, *shape[:7], *plain, *contents)) not in outcomes:
        if sum(each.size for kept in outcomes.values() for each in kept) > REMEMBERED_BYTES:
            outcomes.clear()
        configured = Launch(tuple(shape[:3]), tuple(shape[3:6]), shape[6])
        try:
            Execution(program, configured, given, module.variables).run()
        except KernelError as error:
            return ILLEGAL_ADDRESS if isinstance(error, OutOfBounds) else LAUNCH_FAILED
        outcomes[key] = [each.memory.copy() for each in used]
    for allocation, content in zip(used, outcomes[key], strict=True):
        allocation.memory[:] = content
    return SUCCESS


def callback(function, failure, result, *parameters):
    def call(*arguments):
        gc.disable()  # A collection could free device memory, while the driver holds its lock.
        try:
            return function(*arguments)
        except BaseException as error:
            if isinstance(error, Exception):  # A cancelled launch may end anywhere.
                traceback.print_exc()
                return failure
            return SUCCESS
        finally:
            gc.enable()

    return ctypes.CFUNCTYPE(result, *parameters)(call)


CALLBACKS = (
    callback(load, None, None, c_void_p, c_void_p, c_size_t),
    callback(variable, 0, c_size_t, c_void_p, c_char_p, c_void_p),
    callback(launch, UNKNOWN, c_int, c_void_p, c_char_p, POINTER(c_uint), POINTER(c_void_p)),
)
"""In the order of `Executor` in driver.h."""


def install():
    get_cubin, compile_source = codegen.CUDACodeLibrary.get_cubin, nvrtc.compile_source

    def noting_numbas(library, *arguments, **keywords):
        cubin = get_cubin(library, *arguments, **keywords)
        ptx_of[bytes(cubin.code)] = library.get_lto_ptx() if library._lto else library.get_asm_str()
        return cubin

    def noting_nvrtcs(*arguments):
        if built := (output := compile_source(*arguments)).built:
            ptx_of[built.image] = built.ptx
        return output

    codegen.CUDACodeLibrary.get_cubin, nvrtc.compile_source = noting_numbas, noting_nvrtcs
    addresses = (ctypes.cast(each, c_void_p) for each in CALLBACKS)
    driver.stand_in_set_executor((c_void_p * len(CALLBACKS))(*addresses))
