"""`doctor`"""

from kernelscope.cases import Case, Inputs
from kernelscope.cli.display import window_problem
from kernelscope.cli.output import print_json, show, table
from kernelscope.cli.running import finish, open_inputs, show_reports
from kernelscope.compute.report import Report
from kernelscope.compute.session import Session
from kernelscope.engines import catalogue
from kernelscope.engines.cache import FOLDER_VARIABLE, cache_folder
from kernelscope.engines.cuda.adapter import INSTALLED, find_gpu
from kernelscope.files.reading import MAX_PIXELS
from kernelscope.machine import describe_machine
from kernelscope.results import document, result_of


def _check_cuda_variants() -> dict[str, list[Report]]:
    reports = {}
    with Session() as session:
        for name, definition in catalogue.filters().items():
            inputs = Inputs.of(definition, open_inputs(name, (), MAX_PIXELS))
            cases = [Case.of(each, inputs, {}) for each in catalogue.ladder(name, "cuda")]
            reports[name] = finish(session, cases)
    return reports


def _behaves(report: Report) -> bool:
    """A pitfall is expected to be wrong, but never to fail."""
    return report.is_right or (report.case.variant.pitfall and not report.failure)


def examine(prove_gpu: bool, as_json: bool) -> int:
    machine, gpu, cache = describe_machine(), find_gpu(), cache_folder()
    has_gpu = not isinstance(gpu, str)
    findings = {
        "cuda": f"emulated, since {gpu}"
        if isinstance(gpu, str)
        else f"{gpu.name}, compute capability {gpu.compute_capability}, driver {gpu.driver}",
        "cuda_compiler": "installed" if INSTALLED else "missing: install numba-cuda[cu12]",
        "window": window_problem() or "can open",
        "cache": str(cache or f"not writable, so every start compiles: set {FOLDER_VARIABLE}"),
    }
    proofs = _check_cuda_variants() if prove_gpu and has_gpu else {}
    reports = [report for each in proofs.values() for report in each]
    if as_json:
        print_json(document([result_of(each) for each in reports], machine) | findings)
    else:
        rows = [
            ("System", machine["system"]),
            ("Processor", f"{machine['cpu']}, {machine['cores']} cores, {machine['vectors']}"),
            ("Memory", f"{machine['memory_gb']} GB"),
            ("CUDA engine", findings["cuda"]),
            ("CUDA compiler", findings["cuda_compiler"]),
            ("Window", findings["window"]),
            ("Compile cache", findings["cache"]),
            ("Python", machine["python"]),
            *((name, version or "not installed") for name, version in machine["packages"].items()),
        ]
        show(table(("Part", "Found"), rows))
        for name, each in proofs.items():
            show(f"\n{name}")
            show_reports(each, None)
        if prove_gpu and not has_gpu:
            show(f"\nNothing was run on a GPU: {gpu}.")
    return int(prove_gpu and not (has_gpu and all(map(_behaves, reports))))
