"""Reductions."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.expr.functions import REDUCTIONS
from pipeline.expr.values import UNKNOWN, fold
from pipeline.frontend.resolve.compute.promotion import ArrayValue, converted
from pipeline.ir.arrays import Statement, ViewRead

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder


def _reduce(reduction: str, binder: ArrayBinder, a: Any) -> ArrayValue:
    array = binder.array(a)
    binder.check(array)
    scalar = array.scalar
    if reduction in ("any", "all"):
        result = "bool"
    elif reduction in ("sum", "mean"):
        result = getattr(np.ones(1, scalar), reduction)().dtype.name
    else:
        result = scalar
    result = binder.held(result)
    sizes: Any = (UNKNOWN,) if array.shape is UNKNOWN else array.shape
    if reduction in ("min", "max"):
        sizes = tuple(fold("not_empty", size, reduction) for size in sizes)
    value = converted(array, "float32" if result == "float16" else result)
    total = binder.temporary(result, (1,), "total")
    binder.emit(sizes, Statement(total, value, binder.text, reduction))
    return ArrayValue(ViewRead(total), (1,))


FUNCTIONS = {name: partial(_reduce, name) for name in REDUCTIONS}
