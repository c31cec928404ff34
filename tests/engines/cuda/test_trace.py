"""The memory model, on kernels whose answers NVIDIA's programming guide gives."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelscope as ks
from kernelscope.engines.cuda.emulator.tracing import trace
from kernelscope.engines.cuda.intrinsics import load128, store128
from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.cuda.numba_cuda_compat import cuda
from kernelscope.engines.cuda.ptx.loading import LoadedModule
from kernelscope.engines.cuda.ptx.memory import Allocation, Pointer
from kernelscope.engines.cuda.ptx.observer import ObservedExecution
from support import trace_of

FLOATS = np.zeros(4096, np.float32)


def traced(kernel, shape, *values, arrays=(FLOATS, FLOATS)):
    return trace(lambda *on_device: kernel[shape](*values, *on_device), arrays)


def access(found, text):
    (only,) = (each for each in found.accesses if each.text.startswith(text))
    return only


@cuda.jit
def gather(first, stride, source, out):
    out[cuda.grid(1)] = source[first + stride * cuda.grid(1)]


@pytest.mark.parametrize(
    ("first", "stride", "sectors", "efficiency"),
    [
        (0, 1, 4, 1),
        (1, 1, 5, 0.8),
        (8, 1, 4, 1),
        (0, 2, 8, 0.5),
        (0, 8, 32, 1 / 8),
        (0, 0, 1, 1 / 8),
    ],
)
def test_sectors_for_aligned_offset_and_strided_loads(first, stride, sectors, efficiency):
    found = traced(gather, (2, 64), first, stride)
    assert (access(found, "source").sectors, access(found, "source").requests) == (sectors, 4)
    assert (found.load_efficiency, found.problems) == (pytest.approx(efficiency), ())


@pytest.mark.parametrize(
    ("block", "sectors"), [((32, 2), 1), ((16, 4), 2), ((8, 8), 4), ((1, 64), 32)]
)
def test_a_warp_follows_the_shape_of_its_block(block, sectors):
    found = traced(copy_2d, (1, block), arrays=[np.zeros((64, 64), np.uint8)] * 2)
    assert access(found, "source").sectors == access(found, "source").example.cost == sectors


@cuda.jit
def copy_2d(source, out):
    col, row = cuda.grid(2)
    out[row, col] = source[row, col]


@cuda.jit
def through_shared(stride, waits, source, out):
    tile, thread = cuda.shared.array(2112, np.float32), cuda.threadIdx.x
    for own in range(thread, 2112, cuda.blockDim.x):
        tile[own] = source[own]
    if waits:
        cuda.syncthreads()
    out[cuda.grid(1)] = tile[stride * thread]


@pytest.mark.parametrize(
    ("stride", "ways"), [(1, 1), (2, 2), (3, 1), (8, 8), (32, 32), (33, 1), (0, 1)]
)
def test_bank_conflicts_by_stride(stride, ways):
    found = traced(through_shared, (2, 64), stride, True)
    assert (found.bank_conflict_ways, found.problems) == (ways, ())


@functools.cache
def shared_load(size):
    load = {1: "u8 a", 4: "u32 a", 8: "v2.u32 {a, b}", 16: "v4.u32 {a, b, c, d}"}[size]
    return LoadedModule(
        ".entry test(.param .u64 offsets) { .shared .b8 tile[2048]; .reg .b32 a, b, c, d, at;"
        ".reg .u64 own; ld.param.u64 own, [offsets]; mad.wide.u32 own, %tid.x, 4, own;"
        f"ld.u32 at, [own]; add.u32 at, at, tile; ld.shared.{load}, [at]; }}"
    ).program("test", True)


def costs_of(offsets, size):
    """Those of one request, in which each lane loads from shared memory at its own offset."""
    given = [Pointer(Allocation(np.uint32(offsets).view(np.uint8)))]
    run = ObservedExecution(
        shared_load(size), Launch((1, 1, 1), (len(offsets), 1, 1), 0), given, {}
    )
    run.run()
    return list(run.costs())[-1].sums


@pytest.mark.parametrize(
    ("size", "stride", "ways"),
    [(8, 8, 1), (8, 16, 2), (16, 16, 1), (16, 48, 1), (16, 32, 2), (1, 1, 1)],
)
def test_wide_and_narrow_shared_accesses(size, stride, ways):
    assert costs_of(np.arange(32) * stride, size)["ways"] == ways


@given(st.lists(st.integers(0, 400), min_size=1, max_size=32))
def test_costs_agree_with_counting_by_hand(words):
    costs = costs_of(4 * np.array(words), 4)[["asked_bytes", "sectors", "ways"]].item()
    ways = max(sum(word % 32 == bank for word in set(words)) for bank in range(32))
    assert costs == (4 * len(set(words)), len({word // 8 for word in words}), ways)


def test_a_missing_barrier_is_a_race():
    (problem,) = traced(through_shared, (1, 64), 2, False).problems
    assert problem.kind == "race"
    assert all(part in problem.text for part in ("tile[own]", "tile[stride * thread]", "line"))


@cuda.jit
def histogram(atomically, source, out):
    if atomically:
        cuda.atomic.add(source, 0, 1)
    elif cuda.threadIdx.x == 0:
        source[0] += 1


def test_blocks_race_unless_they_use_atomics():
    assert traced(histogram, (2, 32), True).problems == ()
    assert traced(histogram, (1, 32), False).problems == ()
    (problem,) = traced(histogram, (2, 32), False).problems
    assert ("one block" in problem.text, problem.is_across_blocks) == (True, True)


@cuda.jit
def swap_neighbours(across, source, out):
    out[cuda.threadIdx.x] = 1
    cuda.syncwarp()
    source[cuda.threadIdx.x] = out[cuda.threadIdx.x ^ across]


def test_syncwarp_orders_its_own_warp_only():
    assert [traced(swap_neighbours, (1, 64), n).count_of("race") for n in (1, 32)] == [0, 1]


@cuda.jit
def leaves_early(source, out):
    if cuda.threadIdx.x >= 40:
        return
    cuda.syncthreads()
    out[cuda.threadIdx.x] = 1


def test_a_barrier_that_not_all_threads_reach():
    (problem,) = traced(leaves_early, (1, 64)).problems
    assert (problem.kind, "only 40 of a block's 64 threads" in problem.text) == ("barrier", True)


def test_an_index_of_minus_one():
    (problem,) = traced(gather, (1, 32), -1, 1).problems
    assert (problem.kind, "index -1" in problem.text) == ("out-of-bounds", True)


@cuda.jit
def diverging(image, out):
    lane = cuda.threadIdx.x
    red, green, _ = image[0, lane]
    for turn in range(2):
        if lane % 2 == turn:
            out[64 * turn + lane] = red + green
    store128(out, 64 + lane, load128(image, lane))


def test_unpacking_branches_and_wide_accesses():
    found = traced(diverging, (1, 32), arrays=(np.zeros((2, 32, 3), np.float32), FLOATS))
    # The compiler deletes the load of the third channel.
    assert (access(found, "image[").requests, access(found, "image[").sectors) == (2, 12)
    assert (access(found, "out[").requests, access(found, "out[").sectors) == (2, 4)
    assert [each.sectors for each in found.accesses if each.example.size == 16] == [16, 16]


@cuda.jit
def careless(mistake, source, out):
    counter, thread = cuda.shared.array(32, np.int32), cuda.threadIdx.x
    if mistake == 0:  # No barrier after clearing.
        if thread == 0:
            counter[0] = 0
        cuda.atomic.add(counter, 0, 1)
    elif mistake == 1:  # None before reading.
        cuda.atomic.add(counter, 0, 1)
        if thread == 31:
            out[0] = counter[0]
    elif mistake == 2:  # Each half of the warp waits only for itself.
        counter[thread] = 1
        cuda.syncwarp(0xFFFF << (thread & 16))
        out[thread] = counter[thread ^ 16]
    else:
        for turn in range(2):
            if thread % 2 == turn:
                cuda.syncthreads()


def test_mistakes_that_a_threads_own_turn_could_hide():
    kinds = [[each.kind for each in traced(careless, (1, 32), n).problems] for n in range(4)]
    assert kinds == [["race"], ["race"], ["race"], ["barrier"]]


@cuda.jit
def guarded(image, out):
    lane = cuda.threadIdx.x
    for turn in range(200):
        if turn >= lane:
            out[32 * turn + lane] = image[turn, 0]


def test_lanes_that_join_a_long_loop_late_are_counted_with_the_others():
    found = traced(guarded, (1, 32), arrays=(np.zeros((200, 2), "f4"), np.zeros(6400, "f4")))
    assert (access(found, "image").sectors, len(access(found, "out").example.lanes)) == (1, 32)
    assert (access(found, "out").requests, found.executed) == (200, 2 * (6400 - 496))


@cuda.jit
def forgetful(space, source, out):
    best, gain, thread = cuda.shared.array(1, "f4"), cuda.shared.array(1, "f4"), cuda.threadIdx.x
    if space == 0:
        cuda.atomic.add(best, 0, source[thread])
    elif space == 1:
        out[thread] = gain[0] * source[thread]
    else:
        out[thread] += source[thread]


@pytest.mark.parametrize(
    ("space", "line", "said"),
    [
        (0, 4, "best, which is shared"),
        (1, 6, "gain[0], which is shared"),
        (2, 8, "out[thread], which is device"),
    ],
)
def test_a_read_of_what_nothing_wrote(space, line, said):
    (problem,) = traced(forgetful, (1, 32), space).problems
    line += forgetful.py_func.__code__.co_firstlineno
    assert problem.kind == "uninitialised"
    assert f"line {line}: thread (0, 0, 0) of block (0, 0, 0) reads {said} memory" in problem.text


@pytest.mark.parametrize(("written", "problems"), [(32, 0), (31, 1)])
@pytest.mark.parametrize("way", ["fill", "copy", "kernel"])
def test_device_memory_is_written_by_the_host_and_by_earlier_launches(way, written, problems):
    def host(source, out):
        first, second = cuda.device_array(64, "f4"), cuda.device_array(32, "f4")
        if way == "fill":
            first[32:][:written] = 0
        elif way == "copy":
            first[32:][:written].copy_to_device(source[:written])
        else:
            gather[1, written](0, 1, source, first[32:])
        second.copy_to_device(first[32:])
        gather[1, 32](0, 1, second, out)

    assert trace(host, (FLOATS, FLOATS)).count_of("uninitialised") == problems


@cuda.jit
def last_block_sums(fences, source, out):
    out[1 + cuda.blockIdx.x] = 1
    if fences:
        cuda.threadfence()
    if cuda.atomic.add(source, 0, 1) == 1:
        out[0] = out[1] + out[2]


def test_a_fence_and_an_atomic_order_blocks():
    assert [traced(last_block_sums, (2, 1), n).count_of("race") for n in (True, False)] == [0, 1]


def test_a_kernel_with_no_guard_is_judged_at_the_inputs_own_size(own_catalogue):
    ks.variant("copy", engine="cuda")(copy_2d)
    for cols, faults in (768, 0), (769, 1):
        found = trace_of("copy", "cuda", "copy_2d", np.zeros((96, cols), np.uint8), block="24x8")
        assert found.count_of("out-of-bounds") == faults


@cuda.jit
def shifts_in_place(source, out):
    lane = cuda.threadIdx.x
    source[lane] = source[lane] + source[lane + 1]


def test_a_write_after_a_neighbours_read_is_a_race_within_a_warp():
    assert traced(shifts_in_place, (1, 32)).count_of("race") == 1
