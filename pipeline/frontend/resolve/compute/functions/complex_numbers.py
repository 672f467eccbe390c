"""The functions of complex numbers, and what the table's other functions do with them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from math import pi
from typing import TYPE_CHECKING, Any

from pipeline.expr.values import fold
from pipeline.frontend.resolve.compute.complex_terms import joined, parts_of, undefined
from pipeline.frontend.resolve.compute.functions.arguments import flag
from pipeline.frontend.resolve.compute.promotion import ArrayValue, broadcast, cast, holds_complex
from pipeline.ir.views import View
from pipeline.support.dtypes import COMPLEX_PARTS

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder

_LINEAR = ("sum", "mean", "cumsum")
_OF_TRUTHS = ("any", "all", "count_nonzero")


def _part(number: int, binder: ArrayBinder, val: Any) -> Any:
    operand = binder.operand(val)
    if isinstance(operand, ArrayValue):
        return ArrayValue(parts_of(operand.term)[number], operand.shape)
    return fold(("real", "imag")[number], operand) if holds_complex(operand) else (operand, 0)[number]


def _from_parts(binder: ArrayBinder, real: Any, imag: Any) -> ArrayValue:
    """Both are arrays of one float type."""
    arrays = binder.array(real), binder.array(imag)
    return ArrayValue(joined(arrays[0].term, arrays[1].term), broadcast(list(arrays)))


def _conj(binder: ArrayBinder, x: Any) -> Any:
    if not holds_complex(x):
        return x
    if not isinstance(x, View | ArrayValue | tuple):
        return fold("conj", x)
    return _from_parts(binder, _part(0, binder, x), binder.apply("negative", [_part(1, binder, x)]))


def _angle(binder: ArrayBinder, z: Any, deg: Any = False) -> Any:
    radians = binder.apply("atan2", [_part(1, binder, z), _part(0, binder, z)])
    return binder.apply("*", [radians, 180 / pi]) if flag(deg, "the deg of angle") else radians


def _cast(scalar: str, binder: ArrayBinder, x: Any) -> ArrayValue:
    return cast(binder.operand(x), binder.held(scalar))


def _product(binder: ArrayBinder, name: str, operands: Sequence[Any]) -> ArrayValue:
    """Four real products, or two if one side is real."""
    (a, b), (c, d) = ([_part(number, binder, each) for number in range(2)] for each in operands)
    times = partial(binder.call, name)
    if not holds_complex(operands[0]):
        return _from_parts(binder, times(a, c), times(a, d))
    if not holds_complex(operands[1]):
        return _from_parts(binder, times(a, c), times(b, c))
    real, imag = binder.apply("-", [times(a, c), times(b, d)]), binder.apply("+", [times(a, d), times(b, c)])
    return _from_parts(binder, real, imag)


def call_by_parts(binder: ArrayBinder, name: str, positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Call a function that knows only real numbers, with a complex one among its arguments."""
    if name == "matmul" and len(positional) == 2:
        return _product(binder, name, positional)
    if not positional or any(map(holds_complex, (*positional[1:], *keywords.values()))):
        raise undefined(f"this use of {name}")
    array, *others = positional
    if name in _OF_TRUTHS:
        return binder.call(name, cast(binder.operand(array), "bool"), *others, **keywords)
    if name not in _LINEAR:
        raise undefined(name)
    array = binder.array(array)
    real, imag = (binder.array(binder.call(name, _part(n, binder, array), *others, **keywords)) for n in range(2))
    if real.scalar != COMPLEX_PARTS[array.scalar]:
        raise undefined(f"the dtype of {name}")
    return _from_parts(binder, real, imag)


FUNCTIONS = {
    "real": partial(_part, 0),
    "imag": partial(_part, 1),
    "conj": _conj,
    "conjugate": _conj,
    "angle": _angle,
    **{scalar: partial(_cast, scalar) for scalar in COMPLEX_PARTS},
}
