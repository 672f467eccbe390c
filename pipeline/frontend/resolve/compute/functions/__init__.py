"""NumPy's functions of whole arrays. Each module has a `FUNCTIONS`, and is imported when a spec calls one of them.

A function takes the `ArrayBinder`, and then its arguments under NumPy's names. It gives a `View` or an `ArrayValue`.
An argument is a view, an `ArrayValue`, a host value, `None`, or a Python `list` if it is a list that holds arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.compute.promotion import holds_complex

_NAMES = {
    "reductions": "sum prod mean std var min max any all argmin argmax count_nonzero nansum nanmean nanmin nanmax",
    # Scans, sorting and products
    "ordering": "cumsum sort argsort bincount",
    "percentiles": "median percentile",
    "products": "matmul",
    #
    # Shapes
    "shapes": "reshape ravel flatten transpose swapaxes moveaxis flip expand_dims squeeze astype copy",
    "joining": "roll pad concatenate stack diff tile repeat",
    "creation": "zeros ones full zeros_like ones_like array arange linspace geomspace nan_to_num",
    "indexing": "take",
    #
    # Complex numbers and Fourier transforms
    "complex_numbers": "real imag conj conjugate angle complex64 complex128",
    "fourier": "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn",
    "frequencies": "fftfreq rfftfreq fftshift ifftshift",
}
MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
# The modules whose functions take complex arrays as they are. The others are given parts, or else refuse.
_TAKE_COMPLEX = ("complex_numbers", "fourier", "frequencies", "shapes", "joining", "creation", "indexing")
# The modules and functions that need a shape before the run. For them a window such as `a[t:t+3]` keeps its length.
_NEED_SHAPES = ("ordering", "percentiles", "products", "joining", "fourier", "frequencies")
_RESHAPING = ("reshape", "ravel", "flatten", "squeeze")


def lower_call(binder: Any, name: str, positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    from inspect import signature

    from pipeline.frontend.resolve.compute.functions.arguments import with_whole_windows

    function: Callable[..., Any] = import_module(f"{__name__}.{MODULES[name]}").FUNCTIONS[name]
    wanted = signature(function)
    try:
        wanted.bind(binder, *positional, **keywords)
    except TypeError as error:
        parameters = [each.replace(annotation=each.empty) for each in list(wanted.parameters.values())[1:]]
        usage = wanted.replace(parameters=parameters, return_annotation=wanted.empty)
        raise Problem("argument-count", f"cannot call {name}: {error}", f"write {name}{usage}") from None
    if MODULES[name] in _NEED_SHAPES or name in _RESHAPING:
        positional = list(map(with_whole_windows, positional))
        keywords = {key: with_whole_windows(value) for key, value in keywords.items()}
    if MODULES[name] not in _TAKE_COMPLEX and holds_complex([*positional, *keywords.values()]):
        return import_module(f"{__name__}.complex_numbers").call_by_parts(binder, name, positional, keywords)
    return function(binder, *positional, **keywords)
