"""Shapes and lists of numbers on the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr.functions import shown
from pipeline.expr.values import UNKNOWN, Size, describe, upper_bound
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.support.dtypes import C_NAMES, COMPLEX_PARTS, Array, ElementType, Numeric


def shape_text(shape: Sequence[Size]) -> str:
    return f"[{', '.join(describe(size) for size in shape)}]"


def largest(size: Size) -> int:
    """The most that a size can be on any pass."""
    if (bound := upper_bound(size)) is not None:
        return bound
    if size is UNKNOWN:
        raise Undetermined
    message = f"the size {describe(size)} is not known before the run"
    raise Problem("not-constant", message, "assign the value to a slice of a buffer first")


def less_lanes(shape: tuple[Size, ...], element: ElementType) -> tuple[Size, ...]:
    """A host shape, counted in whole vectors."""
    if element is UNKNOWN:
        raise Undetermined
    if not isinstance(element, Numeric) or element.lanes == 1:
        return shape
    if not shape or shape[-1] != element.lanes:
        raise Problem(
            "input-shape",
            f"data of shape {shape_text(shape)} cannot be {element}",
            f"its last axis must have {element.lanes} elements, one for each lane",
        )
    return shape[:-1]


def numbers_array(items: Any) -> Array:
    try:
        array = np.array(items)
    except ValueError:
        raise Problem("values-shape", "the rows of the list differ in length", "make every row as long") from None
    if array.dtype.kind == "f" and array.size and all(type(item) is int for item in np.array(items, object).flat):
        array = np.array(items, object)  # NumPy makes floats of integers on both sides of 2**63
        array = array.astype(np.uint64) if array.min() >= 0 else array
    if array.dtype.name not in (*C_NAMES, *COMPLEX_PARTS) or array.ndim == 0:
        raise Problem("wrong-type", f"{shown(items)} is not a list of 64-bit numbers", "write a list of numbers")
    return array
