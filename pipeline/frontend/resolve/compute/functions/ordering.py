"""Running sums and sorting."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.frontend.resolve.compute.functions.arguments import axis_of, fixed_shape, scalar_type
from pipeline.frontend.resolve.compute.promotion import cast
from pipeline.frontend.resolve.compute.steps import reshaped, use_step
from pipeline.support.dtypes import Numeric, Shape

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder


def cumsum(binder: ArrayBinder, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    array = binder.array(a)
    wanted = np.ones(1, array.scalar).cumsum().dtype.name if dtype is None else scalar_type(dtype, "cumsum's dtype")
    shape, lines = _lines(fixed_shape(array, "cumsum"), axis, "cumsum")
    src = reshaped(binder.contiguous(array), lines)
    (sums,) = use_step(binder, "cumsum", "cumsum", {"src": src}, {"axis": 1, "_type": str(Numeric(wanted))})
    return cast(binder.array(reshaped(sums, shape)), wanted)


def _lines(shape: Shape, axis: Any, function: str) -> tuple[Shape, Shape]:
    """The shape of a result along an axis, and the same with the axes before it merged, and those after it."""
    if axis is None or not shape:
        shape, axis = (prod(shape),), axis or 0
    axis = axis_of(axis, len(shape), function)
    return shape, (prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :]))


FUNCTIONS = {"cumsum": cumsum}
