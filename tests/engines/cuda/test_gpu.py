import time

import numpy as np
import pytest

import kernelscope as ks
from kernelscope.cli.doctor import prove, show_proof
from kernelscope.compute.server import attempt
from kernelscope.compute.session import Session
from kernelscope.engines import catalogue
from kernelscope.engines.cuda import adapter, ceilings, gpu
from kernelscope.engines.cuda.adapter import cuda, find_gpu
from kernelscope.engines.cuda.cards import Gpu, find_card
from kernelscope.engines.cuda.emulator import device
from kernelscope.engines.cuda.emulator.grid import run_grid
from kernelscope.engines.cuda.engine import host_function
from kernelscope.engines.cuda.launch import Launch
from support import picture, python, verdict_on, without

HAS_GPU = not isinstance(find_gpu(), str)


@pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")
def test_a_gpu_run_times_its_kernels_and_transfers_apart():
    result = ks.run("nlm", picture((256, 256)), engine="cuda")
    assert (result.status, result.emulated) == ("ok", False)
    assert result.median_ms > 0
    assert all(result.transfers_ms[part] > 0 for part in ("allocate", "upload", "download"))


@pytest.mark.skipif(HAS_GPU, reason="nothing is emulated where there is a GPU")
def test_an_emulated_run_has_a_verdict_and_no_time():
    result = ks.run("nlm", picture((128, 128)), engine="cuda", variant="direct")
    assert (result.status, result.emulated, result.crop) == ("ok", True, None)
    assert [result.median_ms, result.cpu_ms, result.speedup, result.estimated_ms] == [None] * 4


def test_the_cuda_engine_is_emulated_where_numba_cuda_is_absent(tmp_path):
    script = (
        "import kernelscope as ks, numpy; from kernelscope.engines.cuda import adapter\n"
        "image = numpy.arange(270).astype('u1').reshape(9, 10, 3)\n"
        "results = [ks.run(name, image, engine='cuda') for name in ('grey', 'dnlm')]\n"
        "print(adapter.find_gpu(), {(each.status, each.emulated) for each in results})"
    )
    ran = python("-c", script, **without(tmp_path, "numba_cuda"))
    assert ran.stdout == "numba-cuda is not installed {('ok', True)}\n", ran.stderr


class ClockEvent:
    def record(self):
        self.at = time.perf_counter()

    def synchronize(self): ...

    def elapsed_time(self, later):
        return 1000 * (later.at - self.at)


@pytest.fixture
def driver_calls(monkeypatch):
    """The emulator in the driver's place. It shows the order of the calls, and no more."""
    calls = []

    def noting(name, function):
        return lambda *arguments: calls.append(name) or function(*arguments)

    def configure(kernel, *shape):
        def launch(*arguments):
            run_grid(
                kernel.py_func, Launch.checked(*shape), list(map(device._unwrapped, arguments))
            )

        return noting(kernel.__name__, launch)

    monkeypatch.setattr(adapter, "configure_on_gpu", configure)
    monkeypatch.setattr(cuda, "device_array", noting("allocate", device._device_array))
    monkeypatch.setattr(cuda, "to_device", noting("upload", device._to_device))
    monkeypatch.setattr(cuda, "event", ClockEvent)
    monkeypatch.setattr(cuda, "synchronize", lambda: None)
    return calls


def test_only_kernels_are_launched_between_the_timing_events(driver_calls):
    image, variant = picture((9, 12)), catalogue.find_variant("dnlm", "cuda", "tuned")
    settings = (*catalogue.find_filter("dnlm").parameters, *variant.knobs)
    host = host_function(
        catalogue.implementation(variant), {s.keyword: s.default for s in settings}
    )
    for act in lambda bound: bound.run(inspected=True), lambda bound: bound.time(2):
        act(gpu.GpuBinding(host, [image], out := np.zeros_like(image)))
        assert verdict_on(out, "dnlm", image).right
    timed = driver_calls[driver_calls.index("hold") + 1 :]
    assert timed == ["_spread", "_reset", "_edges_by_warp", "_sharpen", "from_tile"] * 2


def test_the_register_cap_reaches_the_launch(driver_calls, monkeypatch):
    launched = []
    monkeypatch.setattr(adapter, "configure_on_gpu", lambda k, *_: lambda *_: launched.append(k))
    monkeypatch.setattr(adapter, "find_gpu", lambda: Gpu(find_card("T4"), "12.9"))
    ks.apply("copy", picture((4, 4)), engine="cuda", max_registers=40)
    assert [each.targetoptions["max_registers"] for each in launched] == [40]


@pytest.mark.parametrize(
    ("name", "said", "fatal"),
    [
        ("OUT_OF_MEMORY", "the GPU is out of memory", False),
        ("UNSUPPORTED_PTX_VERSION", "driver is too old", False),
        ("LAUNCH_OUT_OF_RESOURCES", "use a smaller block", False),
        ("ILLEGAL_ADDRESS", "outside its arrays", True),
        ("LAUNCH_FAILED", "failed on the GPU", True),
    ],
)
def test_a_driver_error_is_explained_and_the_next_run_works(driver_calls, name, said, fatal):
    def refuse(*_arguments):
        raise RuntimeError(f"[700] Call to cuLaunchKernel results in CUDA_ERROR_{name}")

    image, out = picture((4, 4)), np.zeros((4, 4), np.uint8)
    copy = catalogue.implementation(catalogue.find_variant("copy", "cuda", "tuned"))
    binding = gpu.GpuBinding(host_function(copy, {"block": (32, 1)}), [image], out)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adapter, "configure_on_gpu", lambda *_shape: refuse)
        failure = attempt(binding.run)
    assert (said in failure.reason, failure.fatal) == (True, fatal)
    binding.run()
    assert np.array_equal(out, image)


@pytest.mark.skipif(not adapter.INSTALLED, reason="numba-cuda has no wheels for this system")
def test_a_driver_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda.cudadrv.driver, "get_version", lambda: (11, 4))
    assert "is for CUDA 11.4, and 12.0" in find_gpu.__wrapped__()


def test_the_gpus_ceilings_are_measured_through_events(driver_calls, monkeypatch):
    small = {"COPY_BYTES": 4096, "LINKS": 8, "BLOCKS_PER_SM": 1, "LAUNCHES": 2, "ROUNDS": 2}
    for name, value in small.items():
        monkeypatch.setattr(ceilings, name, value)
    assert min(ceilings.measure_gpu(1)) > 0
    assert driver_calls.count("multiply_and_add") == 3 + 2 * (
        1 + ceilings.ROUNDS * (1 + ceilings.LOOPS)
    )


@pytest.mark.skipif(not adapter.INSTALLED, reason="numba-cuda has no wheels for this system")
def test_doctor_proves_a_gpu_and_without_one_reports_each_step_that_failed(capsys):
    card = find_gpu().card if HAS_GPU else find_card("T4")
    with Session() as session:
        proof = prove(session, card, ["frame-sums"])
    show_proof(proof)
    assert [report.is_right for report in proof.reports["frame-sums"]] == [True] * 3
    assert (len(proof.problems), proof.compared > 0) == ((0, True) if HAS_GPU else (2, False))
    assert ("Everything agrees" in capsys.readouterr().out) == HAS_GPU
