"""Memory, control flow, and the instructions at which threads meet."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ptx_support import assert_same, execute, values

from kernelscope.engines.core import cancellation
from kernelscope.engines.core.errors import KernelError, NotRun, OutOfBounds

SEEDS = st.integers(0, 2**31)
THREADS = np.arange(96, dtype="u4")
LANES = THREADS % 32


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("order", ["same", "one", "shuffled"])
@given(seed=SEEDS)
def test_loads_and_stores_through_each_space(dtype, order, seed):
    a, size = values(dtype, seed, 80), np.dtype(dtype).itemsize
    shuffled = np.random.default_rng(seed).permutation(80)
    index = {"same": THREADS[:80], "one": [5] * 80, "shuffled": shuffled}[order]
    body = f"""
        .shared .align 8 .b8 tile[640]; .local .align 8 .b8 own[16];
        mov.u32 r0, tile; mad.lo.u32 r1, thread, {size}, r0; st.shared.b{8 * size} [r1], a;
        bar.sync 0;
        mad.lo.u32 r1, b, {size}, r0; cvt.u64.u32 w0, r1; cvta.shared.u64 w0, w0;
        ld.b{8 * size} d, [w0]; st.local.b{8 * size} [own+8], d;
        bar.sync 0;
        ld.local.b{8 * size} d, [own+8]
    """
    assert_same(execute(body, dtype, a, np.uint32(index)), a[index])


@given(SEEDS)
def test_vectors_extension_and_lanes_in_different_arrays(seed):
    a, b = values("u8", seed), values("u8", seed + 1)
    body = "ld.global.v2.u32 {r0, r1}, [a_at]; st.global.v2.u32 [d_at], {r1, r0}; ld.u64 d, [d_at]"
    assert_same(execute(body, "u8", a), a << 32 | a >> 32)
    assert_same(execute("ld.global.s8 d, [a_at]", "i8", a), a.astype("i1").astype("i8"))
    body = "setp.lt.u64 p, a, b; selp.b64 w0, a_at, b_at, p; ld.u64 d, [w0]"
    assert_same(execute(body, "u8", a, b), np.minimum(a, b))


def test_constants_and_variables_start_with_their_initial_values():
    before = """.const .align 4 .f32 table[4] = {1.5, 0f40000000};
        .global .u64 pointers[2] = {0, generic(table)+4};"""
    body = (
        "ld.global.u64 w0, [pointers+8]; ld.f32 d, [w0]; ld.const.f32 r0, [table]; add.f32 d, d, r0"
    )
    assert execute(body, "f4", threads=2, before=before).tolist() == [3.5, 3.5]


@pytest.mark.parametrize(
    ("opcode", "combine"),
    [
        *(("add.u32", np.add), ("min.u32", np.minimum), ("max.u32", np.maximum)),
        *(("and.b32", np.bitwise_and), ("or.b32", np.bitwise_or), ("xor.b32", np.bitwise_xor)),
    ],
)
@given(seed=SEEDS)
def test_atomics_return_each_earlier_value(opcode, combine, seed):
    a, total = values("u4", seed), np.full(200, 77, "u4")
    body = f"ld.param.u64 w0, [b_array]; atom.global.{opcode} d, [w0], a"
    running = combine.accumulate([77, *a], dtype="u4")
    assert_same(execute(body, "u4", a, total, blocks=2), running[:-1])
    assert total[0] == running[-1]


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("ld.u32 d, [a_at+4]", OutOfBounds, r"index 96 is out of .* 96, in thread \(95, 0, 0\)"),
        ("st.u32 [a_at+-4], 0", OutOfBounds, r"index -1 is out of .* in thread \(0, 0, 0\)"),
        ("ld.u32 d, [0]", OutOfBounds, "it reads address 0x0, which is in no array"),
        ("ld.u32 d, [a_at+2]", KernelError, "at byte 2 .* is not aligned to 4 bytes"),
        (".shared .u32 s[4], t[4]; st.shared.u32 [s+16], 0", OutOfBounds, "index 4 .* for s,"),
        ("trap", KernelError, "trapped"),
        ("\n\ntex.1d.v4.u32.s32 {r0,r1,r2,r3}, [w0, {a}]", NotRun, "line 3: .* lacks tex.1d.v4"),
        ("add.sideways.u32 d, a, a", NotRun, "lacks add.sideways.u32"),
        ("min.f32 d, a, a, a", NotRun, "lacks min.f32"),
        ("mov.u32 d, %clock", NotRun, "lacks mov.u32 with %clock"),
        ("bar.sync 1, 64", NotRun, "bar.sync for part of a block"),
        ("call missing", NotRun, "a call of missing"),
    ],
)
def test_a_fault_or_an_unknown_instruction_is_named(body, error, message):
    with pytest.raises(error, match=message):
        execute(body, "u4", THREADS.copy())


def test_an_unknown_instruction_that_no_thread_reaches_is_harmless():
    body = "mov.u32 d, a; setp.gt.u32 p, a, 999; @p mov.u32 d, %smid"
    assert_same(execute(body, "u4", THREADS), THREADS)


@given(SEEDS)
def test_lanes_reconverge_whatever_the_order_of_the_blocks(seed):
    a = np.random.default_rng(seed).integers(0, 40, 96, "u4")
    body = """
        mov.u32 r0, 0; bra HEAD;
        AFTER: activemask.b32 r1; popc.b32 r1, r1; mad.lo.u32 d, d, 100, r1; bra END;
        ODD: add.u32 d, d, 2; bra HEAD;
        HEAD: setp.ge.u32 p, r0, a; @p bra AFTER;
        add.u32 r0, r0, 1; add.u32 r2, r0, a; and.b32 r2, r2, 1; setp.ne.u32 q, r2, 0; @q bra ODD;
        add.u32 d, d, 1; bra HEAD;
        END: mov.u32 d, d
    """
    assert_same(execute(body, "u4", a), 100 * (a + a // 2) + 32)


@pytest.mark.parametrize("width", [32, 8])
@given(seed=SEEDS, step=st.integers(0, 7))
def test_shuffles(width, seed, step):
    a, place = values("u4", seed, 96), LANES % width
    for mode, source in {
        "idx": THREADS - place + step,
        "bfly": THREADS ^ step,
        "up": np.where(place >= step, THREADS - step, THREADS),
        "down": np.where(place + step < width, THREADS + step, THREADS),
    }.items():
        body = f"shfl.sync.{mode}.b32 d, a, b, {(32 - width) << 8 | 31 * (mode != 'up')}, -1"
        assert_same(execute(body, "u4", a, np.full(96, step, "u4")), a[source])


@given(SEEDS)
def test_votes_matches_and_reductions(seed):
    a = np.random.default_rng(seed).integers(0, 3, 96, "u4")
    warps, masks = a.reshape(3, 32), lambda flags: (flags << LANES[:32]).sum(-1, "u4")
    for body, expected in {
        "setp.ne.u32 p, a, 0; vote.sync.ballot.b32 d, p, -1": masks(warps != 0).repeat(32),
        "match.any.sync.b32 d, a, -1": masks(warps[:, None] == warps[..., None]).ravel(),
        "redux.sync.add.u32 d, a, -1": warps.sum(1, "u4").repeat(32),
        "setp.eq.u32 p, a, 0; bar.red.popc.u32 d, 0, p": np.full(96, (a == 0).sum(), "u4"),
        # Each half of a warp meets alone.
        "and.b32 r0, thread, 16; shl.b32 r0, 0xFFFF, r0; redux.sync.add.u32 d, a, r0": (
            a.reshape(6, 16).sum(1, "u4").repeat(16)
        ),
    }.items():
        assert_same(execute(body, "u4", a), expected)


def test_lanes_meet_at_copies_of_a_shuffle_in_different_branches():
    body = """
        and.b32 r0, thread, 1; setp.eq.u32 p, r0, 0; @p bra EVEN;
        add.u32 r1, a, 1000; shfl.sync.bfly.b32 d, r1, 1, 31, -1; bra END;
        EVEN: shfl.sync.bfly.b32 r2, a, 1, 31, -1; mov.u32 d, r2;
        END: mov.u32 d, d
    """
    assert_same(execute(body, "u4", THREADS), (THREADS ^ 1) + 1000 * (1 - THREADS % 2))


def test_a_spin_lock_within_a_warp_is_not_a_deadlock():
    body = """
        ld.param.u64 w0, [a_array];
        WAIT: atom.cas.b32 r0, [w0], 0, 1; setp.ne.u32 p, r0, 0; @p bra WAIT;
        ld.u32 d, [w0+4]; add.u32 r1, d, 1; st.u32 [w0+4], r1; atom.exch.b32 r0, [w0], 0
    """
    assert sorted(execute(body, "u4", np.zeros(96, "u4"))) == list(range(96))


FIBONACCI = """
.func (.param .b32 result) fibonacci(.param .b32 given) {
    .reg .b32 n, m, first, second; .reg .pred small;
    ld.param.b32 n, [given]; setp.lt.u32 small, n, 2; @small bra DONE;
    { .param .b32 x; .param .b32 y; sub.u32 m, n, 1; st.param.b32 [x], m;
      call (y), fibonacci, (x); ld.param.b32 first, [y]; }
    { .param .b32 x; .param .b32 y; sub.u32 m, n, 2; st.param.b32 [x], m;
      call (y), fibonacci, (x); ld.param.b32 second, [y]; }
    add.u32 n, first, second;
    DONE: st.param.b32 [result], n; ret;
}
.func (.param .b32 result) seven(.param .b32 given) { st.param.b32 [result], 7; ret; }
"""


def test_recursive_and_indirect_calls():
    body = """
        mov.u64 w0, fibonacci; setp.ge.u32 p, thread, 90; @p mov.u64 w0, seven;
        { .param .b32 x; .param .b32 y; shape: .callprototype (.param .b32 _) _ (.param .b32 _);
          st.param.b32 [x], a; call (y), w0, (x), shape; ld.param.b32 d, [y]; }
    """
    series = np.uint32([0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55])
    expected = np.where(THREADS < 90, series[THREADS % 11], 7)
    assert_same(execute(body, "u4", THREADS % 11, before=FIBONACCI), expected)
    with pytest.raises(KernelError, match="its stack overflowed"):
        execute(body, "u4", THREADS + 99_999, before=FIBONACCI)


def test_an_indexed_branch():
    body = """
        cases: .branchtargets A, B; and.b32 r0, thread, 1; brx.idx r0, cases;
        A: add.u32 d, d, 10; B: add.u32 d, d, 1
    """
    assert_same(execute(body, "u4", THREADS), 11 - 10 * (THREADS % 2))


@pytest.mark.parametrize("loop", ["", "bar.sync 0;", "ld.volatile.u32 d, [a_at];"])
def test_an_endless_kernel_can_be_cancelled(loop):
    cells = cancellation.control_cells()
    threading.Timer(0.1, cells.__setitem__, (cancellation.STOP, 1)).start()
    try:
        with pytest.raises(cancellation.Stopped):
            execute(f"AGAIN: {loop} bra AGAIN", "u4", THREADS)
    finally:
        cells[cancellation.STOP] = 0
