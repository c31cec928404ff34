"""Fills the gaps in numba's own CUDA target, which is used where numba-cuda is absent."""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.cuda import cudadecl, cudaimpl

from kernelscope.engines.cuda.numba_cuda_compat import cuda, dispatcher


def _lower_without_alignment(
    function: Any, context: Any, builder: Any, signature: Any, values: Any
) -> Any:
    plain = signature.replace(args=signature.args[:2])
    return context.get_function(function, plain)(builder, values[:2])


def _accept_alignment() -> None:
    """`shared.array` and `local.array` take `alignment=`, which the executor has no need of."""
    usual = cudadecl.Cuda_array_decl.generic

    def generic(template: Any) -> Callable[..., Any]:
        return lambda shape, dtype, alignment=None: usual(template)(shape, dtype)

    cudadecl.Cuda_array_decl.generic = generic
    for function in cuda.shared.array, cuda.local.array:
        lower = cudaimpl.lower(function, types.Any, types.Any, types.Any)
        lower(functools.partial(_lower_without_alignment, function))


def _fold_arguments() -> None:
    """Device functions take keywords, defaults and `*args`, as numba's `min` and `max` need."""
    usual = dispatcher.CUDADispatcher.get_call_template

    def get_call_template(function: Any, arguments: Any, keywords: Any) -> Any:
        _, folded = function._compiler.fold_argument_types(arguments, keywords)
        return usual(function, folded, {})

    dispatcher.CUDADispatcher.get_call_template = get_call_template


@functools.cache
def complete() -> None:
    _accept_alignment()
    _fold_arguments()
