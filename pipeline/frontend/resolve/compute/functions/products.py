"""The matrix product, `a @ b`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.compute.functions.arguments import fixed_shape, shape_of
from pipeline.frontend.resolve.compute.promotion import ArrayValue, cast, elementwise
from pipeline.frontend.resolve.compute.steps import step_scalar, use_step
from pipeline.frontend.resolve.values.shapes import shape_text
from pipeline.support.dtypes import Numeric, Shape

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder


def matmul(binder: ArrayBinder, x1: Any, x2: Any) -> Any:
    arrays = binder.array(x1), binder.array(x2)
    scalar = binder.held(np.result_type(*(array.scalar for array in arrays)).name)
    working = "int32" if scalar == "bool" else step_scalar(scalar)
    if len(shape_of(arrays[0])) == 1 and shape_of(arrays[0]) == shape_of(arrays[1]):
        return _dot(binder, arrays, working, scalar)
    _check_shapes(*(fixed_shape(array, "@") for array in arrays))
    left, right = (cast(array, "uint8" if array.scalar == "bool" else step_scalar(array.scalar)) for array in arrays)
    (product,) = use_step(binder, "@", "matmul", {"src": left, "other": right}, {"_type": str(Numeric(working))})
    return cast(binder.array(product), scalar)


def _dot(binder: ArrayBinder, vectors: tuple[ArrayValue, ArrayValue], working: str, scalar: str) -> ArrayValue:
    """A sum of products fuses with its neighbours."""
    terms = elementwise("*", [cast(vector, working) for vector in vectors])
    return cast(binder.array(binder.call("sum", terms)), scalar)


def _check_shapes(left: Shape, right: Shape) -> None:
    remedy = None
    if not left or not right:
        remedy = "use * to multiply by a number"
    elif left[-1] != right[-2:][0]:
        remedy = "the last axis of the first must be as long as the last but one of the second, or as a vector"
    elif any(1 != one != other != 1 for one, other in zip(left[-3::-1], right[-3::-1], strict=False)):
        remedy = "the axes before the last two must broadcast"
    if remedy:
        raise Problem("broadcast", f"shapes {shape_text(left)} and {shape_text(right)} cannot be multiplied", remedy)


FUNCTIONS = {"matmul": matmul}
