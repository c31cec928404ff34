"""The CUDA engine on this machine's own GPU, or without one."""

import pytest

import kernelscope as ks
from kernelscope.cli.doctor import prove, show_proof
from kernelscope.engines.cuda.gpu_specs import NoGpu
from kernelscope.engines.cuda.numba_cuda_compat import find_gpu
from kernelscope.scheduler.session import Session
from support import picture, python, without

HAS_GPU = not isinstance(find_gpu(), NoGpu)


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
        "results = [ks.run(name, image, engine='cuda') for name in ('grey', 'histogram')]\n"
        "print(adapter.find_gpu().reason, {(each.status, each.emulated) for each in results})"
    )
    ran = python("-c", script, **without(tmp_path, "numba_cuda"))
    assert ran.stdout == "numba-cuda is not installed {('ok', True)}\n", ran.stderr


@pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")
def test_doctor_proves_a_gpu(capsys):
    with Session() as session:
        proof = prove(session, find_gpu().card, ["frame-sums"])
    show_proof(proof)
    assert [state.is_right for state in proof.states["frame-sums"]] == [True] * 3
    assert (proof.problems, proof.compared > 0) == ([], True)
    assert "Everything agrees" in capsys.readouterr().out
