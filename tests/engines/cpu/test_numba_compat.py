"""A contract test for each private numba call, to show which one a new release breaks."""

import pickle
import re
from types import ModuleType

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from numba.core import cgutils, config, event
from numba.extending import intrinsic

from kernelscope.engines.cpu import numba_compat, tbb
from kernelscope.engines.cpu.thread_limits import start_numba_pool
from support import python


def increment(value):
    return value + 1


class Store(dict):
    def load(self, key):
        return pickle.loads(self[key]) if key in self else None

    def save(self, key, compiled):
        self[key] = numba_compat.pickle_compiled(compiled)


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    """A dispatcher whose code was loaded from a store that another one filled."""
    store, folder = Store(), tmp_path_factory.mktemp("cache")
    for _ in range(2):
        dispatcher = numba.njit(increment)
        numba_compat.enable_caching(dispatcher, folder, store)
        dispatcher(1)
    return dispatcher


@pytest.fixture
def overload(cached):
    return cached.overloads[(numba.int64,)]


@pytest.mark.parametrize(("layer", "fixed"), [("workqueue", 3), ("default", None)])
def test_the_pool_can_grow_between_import_and_start(layer, fixed):
    script = """
import numba
from kernelscope.engines.cpu import numba_compat, tbb
tbb.load()
numba_compat.start_pool(3)
numba_compat.raise_thread_limit(3)
with numba_compat.loop_schedule(1, 0):
    numba.set_num_threads(3)
    print(numba.get_num_threads(), numba_compat.fixed_pool_size())
"""
    if fixed is None and not tbb.load():
        pytest.skip("TBB has no wheel for this system")
    ran = python("-c", script, NUMBA_NUM_THREADS="1", NUMBA_THREADING_LAYER=layer)
    assert ran.stdout == f"3 {fixed}\n", ran.stderr


def test_the_loop_schedule_agrees_with_the_public_calls():
    def seen():
        return numba.get_num_threads(), numba.get_parallel_chunksize(), config.NUMBA_NUM_THREADS

    start_numba_pool()
    usual = seen()
    undo = numba_compat.raise_thread_limit(999)
    with numba_compat.loop_schedule(1, 7):
        inside = seen()
    undo()
    assert inside == (1, 7, 999)
    assert seen() == usual


@pytest.mark.skipif(not tbb.load(), reason="TBB has no wheel for this system")
def test_a_fork_and_join_calls_its_task_and_restores_the_thread_count():
    @numba.cfunc(numba.void(*[numba.intp] * 3, numba.types.CPointer(numba.int64)))
    def task(_arguments, counts, _steps, data):
        data[0] = 42

    @intrinsic
    def fork_join(_typing, layer, *_rest):
        def generate(_context, builder, _signature, values):
            addresses = cgutils.unpack_tuple(builder, values[0])
            given = cgutils.unpack_tuple(builder, values[1])
            numba_compat.emit_fork_join(builder, addresses, *given)

        return numba.none(layer, numba.types.UniTuple(numba.intp, 3)), generate

    start_numba_pool()
    data, usual = np.zeros(1, np.int64), numba.get_num_threads()
    run = numba.njit(lambda layer, task, data: fork_join(layer, task, data, 1))
    run(numba_compat.start_tbb_layer(), task.address, data.ctypes.data)
    assert (data[0], numba.get_num_threads()) == (42, usual)


def test_a_link_only_helper_runs_in_its_callers():
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    helper = numba.njit(pipeline_class=numba_compat.LinkOnlyCompiler, **options)(increment)
    assert numba.njit(lambda value: helper(helper(value)))(40) == 42
    assert helper.signatures == [(numba.int64,)]


def test_nothing_can_be_allocated_without_reference_counts():
    allocate = numba.njit(**numba_compat.NO_REFERENCE_COUNTS)(lambda: np.empty(3).size)
    with pytest.raises(numba.TypingError, match="empty"):
        allocate()


def test_compiling_sends_the_lock_event():
    with event.install_recorder(numba_compat.COMPILER_LOCK_EVENT) as recorder:
        numba.njit(increment)(1)
    assert recorder.buffer


def test_the_cpu_context_is_the_one_that_dispatchers_use(cached):
    numba_compat.cpu_context().refresh()
    assert numba_compat.cpu_context() is cached.targetctx


def test_compiled_code_is_loaded_from_our_store(cached):
    assert cached(41) == 42
    assert (cached.stats.cache_hits.total(), cached.stats.cache_misses.total()) == (1, 0)


def test_caching_restores_numbas_own_folder(tmp_path):
    before = numba.config.CACHE_DIR
    numba_compat.enable_caching(numba.njit(increment), tmp_path, Store())
    assert before == numba.config.CACHE_DIR


def test_bounds_checks_reach_a_parallel_loop_and_bypass_the_cache(tmp_path):
    def fill(array, count):
        for index in numba.prange(count):
            array[index] = 1

    module, store = ModuleType(__name__), Store()
    module.fill = numba.njit(parallel=True)(fill)
    numba_compat.enable_caching(module.fill, tmp_path, store)
    numba_compat.enable_bounds_checks(module)
    with pytest.raises(IndexError):
        module.fill(np.zeros(8)[:4], 5)
    assert not store


def test_dispatch_can_be_replaced_and_restored(cached):
    numba_compat.replace_dispatch(lambda *call: -numba_compat.call_directly(*call))
    try:
        replaced = cached(1)
    finally:
        numba_compat.replace_dispatch(None)
    assert (replaced, cached(1)) == (-2, 2)


def test_cached_code_has_its_module_and_assembly(overload):
    assert re.search(r"define .*increment", str(numba_compat.optimised_module(overload)))
    assert re.search(r"increment\w*:", numba_compat.assembly_of(overload))


def test_an_environment_is_found_by_its_symbol(overload):
    symbol = re.search(r"@(\w*NumbaEnv\w*)", str(numba_compat.optimised_module(overload)))[1]
    assert numba_compat.environment_address(symbol) == id(overload.environment)
    assert numba_compat.environment_address("unknown") == 0


def test_a_copy_built_for_numbas_cpu_can_be_called_from_python(overload):
    text = str(numba_compat.optimised_module(overload))
    defined = f"global ptr inttoptr (i64 {id(overload.environment)} to ptr)"
    module = llvm.parse_assembly(re.sub(r"(?m)^(@\w*NumbaEnv\w* = ).*$", rf"\1{defined}", text))
    machine = llvm.Target.from_triple(module.triple).create_target_machine(
        *numba_compat.cpu_and_features(), jit=True, codemodel="jitdefault"
    )
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    assert numba_compat.python_entry(overload, engine)(41) == 42


def test_a_call_by_address_says_whether_it_raised():
    @numba.njit((numba.intp,))
    def refuse_negative(value):
        if value < 0:
            raise ValueError

    @intrinsic
    def call(_typing, _address, _value):
        def generate(context, builder, _signature, values):
            return numba_compat.emit_call(context, builder, values[0], (numba.intp,), values[1:])

        return numba.boolean(numba.intp, numba.intp), generate

    raises = numba.njit(lambda address, value: call(address, value))
    address = numba_compat.native_address(refuse_negative.overloads[(numba.intp,)])
    assert (raises(address, 1), raises(address, -1)) == (False, True)
