"""Elementwise operations on arrays, typed and broadcast as NumPy 2 does it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr.functions import COMPARISONS, FLOAT_FUNCTIONS, TESTS, shown
from pipeline.expr.values import UNKNOWN, Late, Size, Value, fold, is_complex, kind_of
from pipeline.frontend.resolve.compute import complex_terms
from pipeline.frontend.resolve.values.shapes import shape_text
from pipeline.ir.arrays import ArrayExpr, Host, Map
from pipeline.ir.packing import pack
from pipeline.ir.views import View
from pipeline.support.dtypes import C_NAMES, COMPLEX_PARTS, Numeric

ArrayShape: TypeAlias = tuple[Size, ...]  # or UNKNOWN


@dataclass(frozen=True, slots=True)
class ArrayValue:
    term: ArrayExpr
    shape: ArrayShape

    @property
    def scalar(self) -> str:
        return self.term.scalar


# A host number has no type of its own: it takes that of the array it meets.
Operand: TypeAlias = ArrayValue | Value

_UFUNCS = {
    "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "//": "floor_divide", "%": "remainder",
    "**": "power", "pow": "power", "<<": "left_shift", ">>": "right_shift",
    "&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor", "~": "invert",
    "negative": "negative", "positive": "positive", "abs": "absolute", "min": "minimum", "max": "maximum",
    "==": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal",
    **{name: name for name in TESTS}, "floor": "floor", "ceil": "ceil", "round": "rint",
    **{name: name for name in FLOAT_FUNCTIONS}, "atan2": "arctan2",
}  # fmt: skip
_WEAK: dict[str, Any] = {"bool": np.dtype(bool), "int": int, "float": float, "complex": complex}
_DEFAULTS = {"bool": "bool", "int": "int64", "float": "float64", "complex": "complex128"}


def is_float(scalar: str) -> bool:
    """Real or complex."""
    return scalar.startswith(("float", "complex"))


def holds_complex(bound: Any) -> bool:
    """Of an array, a view, a host value, or a list of any of those."""
    if isinstance(bound, View):
        return isinstance(bound.element, Numeric) and bound.scalar in COMPLEX_PARTS
    if isinstance(bound, list):
        return any(map(holds_complex, bound))
    return bound.scalar in COMPLEX_PARTS if isinstance(bound, ArrayValue) else is_complex(bound)


def _weak_kind(value: Value) -> str:
    return "complex" if is_complex(value) else kind_of(value)


def as_array(operand: Operand) -> ArrayValue:
    return (
        operand
        if isinstance(operand, ArrayValue)
        else ArrayValue(converted(operand, _DEFAULTS[_weak_kind(operand)]), ())
    )


def converted(operand: Operand, scalar: str) -> ArrayExpr:
    """The operand as `scalar`. A host number must fit."""
    if scalar in COMPLEX_PARTS and not isinstance(operand, ArrayValue):
        return complex_terms.from_host(operand, scalar)
    if scalar in COMPLEX_PARTS or holds_complex(operand):
        term = as_array(operand).term
        return term if term.scalar == scalar else complex_terms.cast_term(term, scalar)
    if isinstance(operand, ArrayValue):
        return operand.term if operand.scalar == scalar else Map("cast", (operand.term,), scalar)
    if scalar == "bool":
        return Host(fold("bool", operand), scalar)
    if isinstance(operand, Late):
        return Host(fold(scalar, operand) if is_float(scalar) else operand, scalar)
    if is_float(scalar):
        return Host(fold(scalar, operand), scalar)
    try:
        pack(operand, Numeric(scalar), "")
    except Problem:
        raise Problem(
            "compute-type",
            f"{shown(operand)} does not fit in {scalar}",
            f"use a wider type, or write {scalar}({operand}) to wrap it",
        ) from None
    return Host(int(operand), scalar)


def cast(operand: Operand, scalar: str) -> ArrayValue:
    if isinstance(operand, ArrayValue):
        return ArrayValue(converted(operand, scalar), operand.shape)
    if scalar in COMPLEX_PARTS or is_complex(operand):
        return ArrayValue(converted(operand, scalar), ())
    return ArrayValue(Host(fold(scalar, operand), scalar), ())


def elementwise(operation: str, operands: list[Operand]) -> ArrayValue:
    if operation in C_NAMES or operation in ("int", "float"):
        return cast(operands[0], _DEFAULTS.get(operation, operation))
    first = operands[0]
    if holds_complex(operands) and operation not in ("where", "if", "not", "list"):
        if operation not in _UFUNCS or operation in ("min", "max"):
            raise complex_terms.undefined(f'"{operation}"')
        return _ufunc(operation, operands)
    match operation:
        case "where" | "if":
            return _where(*operands)
        case "in" | "not in":
            raise Problem("compute-type", f'"{operation}" is for host values, not arrays', "write (a == 1) | (a == 2)")
        case "not":
            return _ufunc("~", [cast(first, "bool")])
        case "and" | "or" if _gives_a_number(operation, operands):
            return chosen_operand(operation, operands)
        case "and" | "or":
            truths = [cast(operand, "bool") for operand in operands]
            return reduce(lambda left, right: _ufunc("&" if operation == "and" else "|", [left, right]), truths)
        case "sign":
            return _sign(first)
        case "isinf" | "isfinite" if not is_float(first.scalar):
            return ArrayValue(Host(operation == "isfinite", "bool"), first.shape)
        case "isinf" | "isfinite" if first.scalar not in COMPLEX_PARTS:
            return _ufunc("==" if operation == "isinf" else "<", [_ufunc("abs", [first]), np.inf])
        case "min" | "max" | "minimum" | "maximum":
            return as_array(reduce(lambda left, right: _pair(operation[:3], left, right), operands))
        case "clip":
            low, high = (_within_type(bound, first) for bound in operands[1:])
            return as_array(_pair("min", _pair("max", first, low), high))
        case "ceil_div":
            exact = _ufunc("==", [_ufunc("%", operands), 0])
            return _ufunc("+", [_ufunc("//", operands), elementwise("not", [exact])])
        case "round_up":
            return _ufunc("*", [elementwise("ceil_div", operands), operands[1]])
        case "round" if len(operands) == 2:
            return _round_to_digits(as_array(first), operands[1])
        case "round" | "floor" | "ceil" if not is_float(first.scalar):
            return as_array(first)
    if operation not in _UFUNCS:
        raise Problem("compute-type", "a list of arrays has no meaning in compute", "assign each part to a slice")
    return _compare(operation, *operands) if operation in COMPARISONS else _ufunc(operation, operands)


def _sign(array: ArrayValue) -> ArrayValue:
    if array.scalar == "bool":
        raise Problem("compute-type", '"sign" is not defined for bool', "cast first, as in int32(x)")
    if array.scalar in COMPLEX_PARTS:
        return _where(_ufunc("==", [array, 0]), 0, _ufunc("/", [array, _ufunc("abs", [array])]))
    rest = _where(_ufunc("==", [array, 0]), 0, array)  # a NaN stays
    if not array.scalar.startswith("uint"):
        rest = _where(_ufunc("<", [array, 0]), -1, rest)
    return _where(_ufunc(">", [array, 0]), 1, rest)


def _gives_a_number(operation: str, operands: list[Operand]) -> bool:
    """Between arrays, `and` and `or` are logical. But `counts or 1` can only be meant as in Python."""
    last = operands[-1]
    if isinstance(last, ArrayValue) or kind_of(last) == "bool":
        return False
    has_numbers = any(isinstance(one, ArrayValue) and one.scalar != "bool" for one in operands)
    return last not in (0, 1) or (operation == "or" and has_numbers)


def chosen_operand(operation: str, operands: list[Operand]) -> ArrayValue:
    """Python's `and` or `or`, element by element: the operand that settles the matter."""
    result = operands[-1]
    for operand in reversed(operands[:-1]):
        result = _where(operand, *((result, operand) if operation == "and" else (operand, result)))
    return as_array(result)


def _pair(operation: str, left: Operand, right: Operand) -> Operand:
    on_device = isinstance(left, ArrayValue) or isinstance(right, ArrayValue)
    return _ufunc(operation, [left, right]) if on_device else fold(operation, left, right)


def _within_type(bound: Operand, array: Operand) -> Operand:
    """NumPy lets a bound of clip lie outside an integer array's range."""
    if isinstance(bound, ArrayValue) or not isinstance(array, ArrayValue) or kind_of(bound) != "int":
        return bound
    if is_float(array.scalar) or array.scalar == "bool":
        return bound
    return fold("clip", bound, int(np.iinfo(array.scalar).min), int(np.iinfo(array.scalar).max))


def _round_to_digits(array: ArrayValue, digits: Operand) -> ArrayValue:
    if isinstance(digits, ArrayValue | Late) or not isinstance(digits, int):
        raise Problem("compute-type", "round's digits must be a whole number, known before the run", "use a param")
    if not is_float(array.scalar) and digits >= 0:
        return array
    scale = fold("**", 10.0, abs(digits))
    up, down = ("*", "/") if digits >= 0 else ("/", "*")
    return cast(_ufunc(down, [_ufunc("round", [_ufunc(up, [array, scale])]), scale]), array.scalar)


def _ufunc(operation: str, operands: list[Operand]) -> ArrayValue:
    name = _UFUNCS[operation]
    types = [np.dtype(item.scalar) if isinstance(item, ArrayValue) else _WEAK[_weak_kind(item)] for item in operands]
    try:
        loop = [dtype.name for dtype in getattr(np, "exp" if name == "erf" else name).resolve_dtypes((*types, None))]
    except TypeError:
        if holds_complex(operands):
            raise complex_terms.undefined(f'"{operation}"') from None
        given = " and ".join(item.scalar if isinstance(item, ArrayValue) else kind_of(item) for item in operands)
        raise Problem(
            "compute-type",
            f'"{operation}" is not defined for {given}',
            "a power is written **" if operation == "^" else "cast first, as in int32(x)",
        ) from None
    if operation in FLOAT_FUNCTIONS:
        loop = ["float32" if scalar == "float16" else scalar for scalar in loop]
    terms = tuple(converted(operand, scalar) for operand, scalar in zip(operands, loop, strict=False))
    if loop[0] in COMPLEX_PARTS:
        if (term := complex_terms.lowered(name, terms)) is None:
            raise complex_terms.undefined(f'"{operation}"')
        return ArrayValue(term, broadcast(operands))
    if name == "power":
        terms, name = _simple_power(terms, loop[-1])
    return ArrayValue(Map(name, terms, loop[-1]), broadcast(operands))


def _simple_power(terms: tuple[ArrayExpr, ...], scalar: str) -> tuple[tuple[ArrayExpr, ...], str]:
    base, exponent = terms
    if isinstance(exponent, Host) and not isinstance(exponent.value, Late):
        if exponent.value < 0 and not is_float(scalar):
            raise Problem("compute-type", "an integer array has no negative powers", "cast it first: float32(x)")
        # NumPy takes the same short cuts, and they are exact where pow is not.
        if exponent.value == 2:
            return (base, base), "multiply"
        if exponent.value == 0.5:
            return (base,), "sqrt"
    return terms, "power"


def _compare(operation: str, left: Operand, right: Operand) -> ArrayValue:
    """Integers compare by value, whatever their types."""
    sides = [left, right]
    for n, (side, other) in enumerate(((left, right), (right, left))):
        if isinstance(side, ArrayValue) or kind_of(side) != "int" or is_float(other.scalar):
            continue
        bounds = np.iinfo("int64" if other.scalar == "bool" else other.scalar)
        if isinstance(side, Late):
            sides[n] = as_array(side)
        elif not bounds.min <= side <= bounds.max:
            answer = fold(operation, *((side, 0) if n == 0 else (0, side)))
            return ArrayValue(Host(answer, "bool"), other.shape)
    scalars = [side.scalar if isinstance(side, ArrayValue) else "" for side in sides]
    signed = [n for n, scalar in enumerate(scalars) if scalar.startswith("int")]
    if "uint64" not in scalars or not signed:
        return _ufunc(operation, sides)
    if_negative = fold(operation, *((-1, 0) if signed[0] == 0 else (0, -1)))
    as_unsigned = _ufunc(operation, [cast(side, "uint64") for side in sides])
    return _where(_ufunc("<", [sides[signed[0]], 0]), if_negative, as_unsigned)


def _where(test: Operand, yes: Operand, no: Operand) -> ArrayValue:
    examples: dict[str, Any] = {"bool": False, "int": 0, "float": 0.0, "complex": 0j}
    scalar = np.result_type(
        *(side.scalar if isinstance(side, ArrayValue) else examples[_weak_kind(side)] for side in (yes, no))
    )
    terms = (converted(test, "bool"), converted(yes, scalar.name), converted(no, scalar.name))
    if scalar.name in COMPLEX_PARTS:
        parts = complex_terms.chosen(terms[0], *map(complex_terms.parts_of, terms[1:]))
        return ArrayValue(complex_terms.joined(*parts), broadcast([test, yes, no]))
    return ArrayValue(Map("where", terms, scalar.name), broadcast([test, yes, no]))


def broadcast(operands: list[Operand]) -> ArrayShape:
    shapes = [operand.shape for operand in operands if isinstance(operand, ArrayValue)]
    known = [shape for shape in shapes if shape is not UNKNOWN]
    try:
        columns = zip_longest(*(reversed(shape) for shape in known), fillvalue=1)
        shape = tuple(reversed([reduce(_common_size, column) for column in columns]))
    except Problem:
        raise Problem(
            "broadcast",
            f"shapes {' and '.join(shape_text(shape) for shape in known if shape)} do not broadcast",
            "counted from the right, sizes must be equal or 1",
        ) from None
    return shape if len(known) == len(shapes) else UNKNOWN


def _common_size(left: Size, right: Size) -> Size:
    if left in (1, right):
        return right
    if right == 1:
        return left
    if isinstance(left, int) != isinstance(right, int):
        return fold("fitted", *((right, left) if isinstance(left, int) else (left, right)))  # type: ignore[no-any-return]
    return fold("broadcast", left, right)  # type: ignore[no-any-return]
