"""CUDA's behaviour, on small kernels. Those with `launch` run on a real GPU where there is one."""

import numpy as np
import pytest

from kernelscope import KernelError
from kernelscope.engines.core.variant import Implementation
from kernelscope.engines.cuda.backend import bind
from kernelscope.engines.cuda.emulator.host import EmulatedBinding
from kernelscope.engines.cuda.gpu_specs import find_card
from kernelscope.engines.cuda.inspection import gpu_kernels
from kernelscope.engines.cuda.intrinsics import load128, store128
from kernelscope.engines.cuda.numba_cuda_compat import INSTALLED, cuda
from kernelscope.engines.cuda.python.fingerprint import fingerprint

FULL = 0xFFFFFFFF
LANES = np.arange(64)


def launch(kernel, shape, *arrays):
    def host(*on_device):
        kernel[shape](*on_device)

    bind(Implementation(host, ()), arrays[:-1], arrays[-1], {}).run(inspected=True)
    return arrays[-1]


def emulate(kernel, shape, *arrays):
    """For mistakes, which a real GPU does not report."""
    EmulatedBinding(lambda *on_device: kernel[shape](*on_device), arrays[:-1], arrays[-1]).run()
    return arrays[-1]


def test_indices_in_three_dimensions():
    @cuda.jit
    def kernel(out):
        x, y, z = cuda.grid(3)
        out[z, y, x, 0] = cuda.threadIdx.x + 10 * cuda.threadIdx.y + 100 * cuda.threadIdx.z
        out[z, y, x, 1] = cuda.blockIdx.x + 10 * cuda.blockIdx.y + 100 * cuda.blockIdx.z
        out[z, y, x, 2] = cuda.laneid + 100 * cuda.gridsize(1) + 10_000 * cuda.gridDim.y

    out = launch(kernel, ((2, 3, 2), (5, 4, 3)), np.zeros((6, 12, 10, 3), np.int32))
    z, y, x = np.indices(out.shape[:3])
    assert np.array_equal(out[..., 0], x % 5 + 10 * (y % 4) + 100 * (z % 3))
    assert np.array_equal(out[..., 1], x // 5 + 10 * (y // 4) + 100 * (z // 3))
    assert np.array_equal(out[..., 2], (x % 5 + 5 * (y % 4) + 20 * (z % 3)) % 32 + 31_000)


def test_arithmetic_is_the_compilers():
    @cuda.jit
    def kernel(pixels, floats, out):
        out[0] = pixels[0] * 30
        out[1] = pixels[1] - pixels[0] > 0  # Unsigned, so it wraps.
        out[2] = floats[0] * 0.1  # In float64.
        out[3] = floats[0] * np.float32(0.1)
        out[4] = pixels[-1]

    out = launch(kernel, (1, 1), np.uint8([200, 100]), np.float32([3]), np.zeros(5))
    assert out.tolist() == [6000, 1, 3 * 0.1, float(np.float32(3) * np.float32(0.1)), 100]


@cuda.jit(device=True)
def block_sum(partial, value):
    thread, step = cuda.threadIdx.x, cuda.blockDim.x // 2
    partial[thread] = value
    cuda.syncthreads()
    while step:
        if thread < step:
            partial[thread] += partial[thread + step]
        cuda.syncthreads()
        step //= 2
    if thread:
        return 0
    return partial[0]


def test_shared_memory_and_barriers_within_a_device_function():
    @cuda.jit
    def kernel(values, out):
        kept = cuda.local.array(2, np.int64)
        kept[1] = values[cuda.grid(1)]
        total = block_sum(cuda.shared.array(shape=128, dtype=np.int64), kept[1])
        out[cuda.grid(1)] = 1000 * total + kept[1]

    values = np.arange(384)
    right = values.copy()
    right[::128] += 1000 * values.reshape(3, 128).sum(axis=1)
    assert np.array_equal(launch(kernel, (3, 128), values, np.zeros_like(values)), right)


def test_dynamic_shared_arrays_are_one_memory():
    @cuda.jit
    def kernel(out):
        words, parts = cuda.shared.array(0, np.uint32), cuda.shared.array(0, np.uint8)
        if cuda.threadIdx.x == 3:
            words[0] = 0x04030201
        cuda.syncthreads()
        out[cuda.threadIdx.x] = parts[cuda.threadIdx.x]

    assert launch(kernel, (1, 4, 0, 4), np.zeros(4, np.int32)).tolist() == [1, 2, 3, 4]


def test_atomics():
    @cuda.jit
    def kernel(out):
        thread = cuda.grid(1)
        cuda.atomic.add(out, (0, 0), thread)
        cuda.atomic.max(out, (0, 1), thread)
        cuda.atomic.min(out, (0, 2), -thread)
        cuda.atomic.or_(out, (0, 3), 1 << thread % 5)
        if cuda.atomic.cas(out, (1, 0), 0, 7) == 0:
            cuda.atomic.sub(out, (1, 1), 1)

    out = launch(kernel, (4, 25), np.zeros((2, 4), np.int32))
    assert out.tolist() == [[4950, 99, -99, 31], [7, -1, 0, 0]]


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
def test_shuffles(dtype):
    @cuda.jit
    def kernel(values, out):
        thread = cuda.threadIdx.x
        value = values[thread]
        out[0, thread] = cuda.shfl_sync(FULL, value, 5)
        out[1, thread] = cuda.shfl_up_sync(FULL, value, 3)
        out[2, thread] = cuda.shfl_down_sync(FULL, value, 3)
        out[3, thread] = cuda.shfl_xor_sync(FULL, value, 1) + cuda.shfl_xor_sync(FULL, value, 2)

    values, lane = (LANES * -1.5).astype(dtype), LANES % 32
    out = launch(kernel, (1, 64), values, np.zeros((4, 64), dtype))
    assert np.array_equal(out[0], values[LANES - lane + 5])
    assert np.array_equal(out[1], values[np.where(lane >= 3, LANES - 3, LANES)])
    assert np.array_equal(out[2], values[np.where(lane < 29, LANES + 3, LANES)])
    assert np.array_equal(out[3], values[LANES ^ 1] + values[LANES ^ 2])


def test_votes_and_masks():
    @cuda.jit
    def kernel(out):
        thread = cuda.threadIdx.x
        out[0, thread] = cuda.popc(cuda.ballot_sync(FULL, thread % 4 == 0))
        out[1, thread] = cuda.any_sync(FULL, thread == 40) + 2 * cuda.all_sync(FULL, thread < 40)
        out[2, thread] = cuda.syncthreads_count(np.int32(thread < 11))
        if cuda.laneid < 16:
            out[3, thread] = cuda.shfl_sync(0xFFFF, thread, 15)
        while cuda.syncthreads_or(np.int32(out[4, thread] < thread)):
            out[4, thread] += 10

    out = launch(kernel, (1, 64), np.zeros((5, 64), np.int32))
    assert np.array_equal(out[:3], [[8] * 64, [2] * 32 + [1] * 32, [11] * 64])
    assert np.array_equal(out[3], np.where(LANES % 32 < 16, LANES // 32 * 32 + 15, 0))
    assert (out[4] == 70).all()


@cuda.jit
def reverse_quads(source, out):
    a, b, c, d = load128(source, cuda.grid(1))
    store128(out, cuda.grid(1), (d, c, b, a))


def test_wide_loads_and_stores():
    source = np.arange(32, dtype=np.uint8)
    out = launch(reverse_quads, (1, 2), source, np.zeros_like(source))
    assert np.array_equal(out.reshape(2, 4, 4), source.reshape(2, 4, 4)[:, ::-1])


def test_a_wide_load_past_the_end_or_out_of_line_is_reported():
    with pytest.raises(KernelError, match="index 31 is out of bounds for source, whose size is 31"):
        emulate(reverse_quads, (1, 2), np.zeros(31, np.uint8), np.zeros(32, np.uint8))
    shifted = EmulatedBinding(
        lambda a, b: reverse_quads[1, 1](a[4:], b), [np.zeros(32, np.uint8)], np.zeros(32, np.uint8)
    )
    with pytest.raises(KernelError, match="not aligned to 16 bytes"):
        shifted.run()


@pytest.mark.parametrize(
    ("shift", "index", "thread"),
    [(1, 6, r"\(2, 0, 0\) of block \(1"), (-1, -1, r"\(0, 0, 0\) of block \(0")],
)
def test_an_index_out_of_bounds_is_reported_with_its_line_and_thread(shift, index, thread):
    @cuda.jit
    def kernel(image, out):
        out[cuda.grid(1)] = image[0, cuda.grid(1) + shift]

    line = kernel.py_func.__code__.co_firstlineno + 2
    message = f"test_emulator.py line {line}: index {index} is out of bounds for axis 1 of image"
    with pytest.raises(KernelError, match=f"{message}, whose size is 6, in thread {thread}"):
        emulate(kernel, (2, 3), np.zeros((2, 6)), np.zeros(6))


def test_shared_memory_and_atomics_are_bounds_checked_too():
    @cuda.jit
    def tiled(out):
        tile = cuda.shared.array(4, np.float32)
        tile[cuda.threadIdx.x] = 1
        cuda.syncthreads()

    @cuda.jit
    def counting(out):
        cuda.atomic.add(out, cuda.threadIdx.x, 1)

    for kernel, name in (tiled, "tile"), (counting, "out"):
        with pytest.raises(KernelError, match=f"index 4 is out of bounds for axis 0 of {name}"):
            emulate(kernel, (1, 5), np.zeros(4))


def test_a_missing_barrier_reads_garbage_in_every_block():
    @cuda.jit
    def kernel(out):
        tile = cuda.shared.array(64, np.float32)
        tile[cuda.threadIdx.x] = 1
        out[cuda.grid(1)] = tile[63 - cuda.threadIdx.x]

    found = np.isnan(emulate(kernel, (2, 64), np.zeros(128)))
    assert found.tolist() == ([True] * 32 + [False] * 32) * 2


def test_threads_that_wait_in_vain_are_reported():
    @cuda.jit
    def barriers(out):
        if cuda.threadIdx.x:
            cuda.syncthreads()
            out[0] = 2
        else:
            out[0] = 1
            cuda.syncthreads()

    @cuda.jit
    def half_a_shuffle(out):
        if cuda.threadIdx.x < 16:
            out[0] = cuda.shfl_sync(FULL, out[0], 0)
        cuda.syncthreads()

    with pytest.raises(KernelError, match="wait at different barriers"):
        emulate(barriers, (1, 32), np.zeros(1))
    with pytest.raises(KernelError, match="not those in its mask"):
        emulate(half_a_shuffle, (1, 32), np.zeros(1))


@pytest.mark.parametrize(
    ("shape", "limit"),
    [
        ((1, (1024, 1024)), "limit of 1024 threads per block"),
        ((1, (1, 1, 65)), "limit of 64 threads along z"),
        (((1, 65536), 1), "limit is 1 to 65,535"),
        ((0, 1), "0 blocks along x"),
        ((1, 1, 0, 50_000), "limit of 49,152"),
    ],
)
def test_an_impossible_launch_is_refused_with_the_limit(shape, limit):
    with pytest.raises(KernelError, match=limit):
        launch(reverse_quads, shape, np.zeros(16, np.uint8), np.zeros(16, np.uint8))


def test_what_the_emulator_lacks_is_named():
    @cuda.jit
    def kernel(out):
        out[0] = 1
        cuda.cg.this_grid().sync()

    with pytest.raises(KernelError, match=r"test_emulator.py line \d+: the emulator lacks"):
        emulate(kernel, (1, 32), np.zeros(1))


def test_kernels_that_differ_only_in_a_constant_do_not_share_compiled_code():
    def storing(value):
        @cuda.jit
        def kernel(out):
            out[0] = value

        return kernel

    assert [emulate(storing(value), (1, 1), np.zeros(1))[0] for value in (3, 4)] == [3, 4]


def test_host_code_may_use_forall():
    @cuda.jit
    def kernel(out):
        if cuda.grid(1) < len(out):
            out[cuda.grid(1)] = cuda.grid(1)

    out = np.zeros(700)
    bind(Implementation(lambda a: kernel.forall(700)(a), ()), [], out, {}).run()
    assert np.array_equal(out, np.arange(700))


def test_conversions_are_those_of_a_gpu():
    @cuda.jit
    def kernel(values, out):
        out[cuda.threadIdx.x] = values[cuda.threadIdx.x]

    values = np.float32([-40, 3.9, np.nan, 3e9])
    assert launch(kernel, (1, 3), values, np.ones(3, np.uint8)).tolist() == [0, 3, 0]
    assert launch(kernel, (1, 4), values, np.ones(4, np.int32)).tolist() == [-40, 3, 0, 2**31 - 1]


def test_kernels_that_only_a_compiler_can_read():
    source = """
@cuda.jit(device=True)
def first_of_three(value):
    for turn in range(9):
        if cuda.syncthreads_or(np.int32(value == turn)):
            return turn

@cuda.jit
def kernel(values, out):
    value = values[cuda.threadIdx.x]
    index = None if value > 4 else value
    if value > 99 or cuda.any_sync(FULL, value == 5):
        out[0] = first_of_three(value)
    if index is not None:
        cuda.atomic.add(out.reshape(2, 3), (1, index - 2), 1)
"""
    exec(source, names := {"cuda": cuda, "np": np, "FULL": FULL, "__name__": "prompt"})
    out = launch(names["kernel"], (1, 32), np.resize([2, 3, 3, 5], 32), np.zeros(6, np.int32))
    assert out.tolist() == [2, 0, 0, 8, 16, 0]


def test_host_code_may_use_streams_events_pinned_memory_and_signatures():
    def host(out):
        @cuda.jit("void(float32[:], float32, float32[:])")
        def scale(values, gain, out):
            out[cuda.grid(1)] = values[cuda.grid(1)] * gain

        stream, done, values = cuda.stream(), cuda.event(), cuda.pinned_array(4, np.float32)
        values[:] = 1, 2, 3, 4
        with stream.auto_synchronize():
            scale[1, 4, stream](cuda.to_device(values, stream), 2, out)
            done.record(stream)
        done.synchronize()

    bind(Implementation(host, ()), [], out := np.zeros(4, np.float32), {}).run()
    assert out.tolist() == [2, 4, 6, 8]


def test_a_kernel_prints_and_with_debug_raises(capsys):
    @cuda.jit(debug=True, opt=False)
    def kernel(out):
        print("thread", cuda.threadIdx.x, 0.5)
        if out[0]:
            raise ValueError("not cleared")

    emulate(kernel, (1, 2), np.zeros(1))
    assert capsys.readouterr().out == "thread 0 0.500000\nthread 1 0.500000\n"
    with pytest.raises(KernelError, match=r"line \d+: the kernel raised ValueError: not cleared"):
        emulate(kernel, (1, 2), np.ones(1))


@cuda.jit(device=True)
def neighbour(image, row, col):
    return image[row, col + 1]


def test_an_index_past_a_rows_end_is_found_in_a_device_function_that_was_built_before():
    @cuda.jit
    def kernel(image, out):
        out[0] = image[0, -1] + neighbour(image, 0, cuda.threadIdx.x)

    arrays = np.zeros((2, 6)), np.zeros(1)
    if INSTALLED:
        gpu_kernels(lambda *given: kernel[1, 6](*given), arrays, find_card("T4"), None)
    line = neighbour.py_func.__code__.co_firstlineno + 2
    with pytest.raises(
        KernelError, match=f"line {line}: index 6 is out of bounds for axis 1 of image"
    ):
        emulate(kernel, (1, 6), *arrays)


def test_a_fingerprint_follows_helpers_and_constants_or_else_is_unknown():
    def made(helper_body="value + 1", table=(1, 2), other="None"):
        exec(
            f"TABLE, OTHER = np.array({table}), {other}\n"
            f"@cuda.jit(device=True)\ndef helper(value): return {helper_body}\n"
            "@cuda.jit\ndef kernel(out): out[0] = helper(TABLE[0]) + OTHER",
            names := {"cuda": cuda, "np": np},
        )
        return fingerprint(names["kernel"])

    assert made() == made()
    assert len({made(), made("value + 2"), made(table=(1, 3)), made(other="1"), None}) == 5
    assert made(other="lambda: 0") is None
