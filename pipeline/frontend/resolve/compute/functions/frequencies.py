"""The frequencies of a spectrum's elements, and the shifts that put them in order."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.compute.functions.arguments import axes_of, fixed_shape, integer
from pipeline.frontend.resolve.compute.promotion import cast

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder


def _frequencies(name: str, binder: ArrayBinder, n: Any, d: Any = 1.0) -> Any:
    length = integer(n, f"the n of {name}")
    if length < 1:
        raise Problem("value-range", f"{name} is given {length} points", "give n of 1 or more")
    cycles = binder.call("arange", length if name == "fftfreq" else length // 2 + 1)
    if name == "fftfreq":
        is_negative = binder.apply(">=", [cycles, (length + 1) // 2])
        cycles = binder.apply("where", [is_negative, binder.apply("-", [cycles, length]), cycles])
    spacing = binder.apply("/", [1.0, binder.apply("*", [length, d])])
    return binder.apply("*", [cast(cycles, binder.held("float64")), spacing])


def _shifted(name: str, binder: ArrayBinder, x: Any, axes: Any = None) -> Any:
    shape = fixed_shape(array := binder.array(x), name)
    chosen = axes_of(axes, len(shape), name)
    shifts = tuple(shape[axis] // 2 * (1 if name == "fftshift" else -1) for axis in chosen)
    return binder.call("roll", array, shifts, chosen) if chosen else array


FUNCTIONS = {
    **{name: partial(_frequencies, name) for name in ("fftfreq", "rfftfreq")},
    **{name: partial(_shifted, name) for name in ("fftshift", "ifftshift")},
}
