"""What each operator and function does to host values: Python numbers, text and lists (as tuples)."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.support import limits
from pipeline.support.dtypes import C_NAMES

CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan}
REDUCTIONS = ("sum", "mean", "any", "all", "min", "max")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
FLOAT_FUNCTIONS = (
    "sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh",
    "arcsin", "arccos", "arctan", "arctan2", "atan2", "hypot", "erf",
)  # fmt: skip
TESTS = ("isnan", "isinf", "isfinite")
OF_NUMBERS = (*FLOAT_FUNCTIONS, *TESTS, "sign", "minimum", "maximum")  # on the host, these take no list
SPACINGS = ("linspace", "geomspace")
LIST_FUNCTIONS = ("range", *SPACINGS)
ENDLESS = range(1 << 62)  # what `count()` runs over: no run lives to see its end


def _too_large(what: str) -> Problem:
    return Problem("limit", f"the expression makes {what}", "use a smaller value, or an input file for bulk data")


def bounded(value: Any) -> Any:
    if type(value) is int and value.bit_length() > limits.INTEGER_BITS:
        raise _too_large(f"an integer of more than {limits.INTEGER_BITS} bits")
    return value


def weight_of(value: Any, depth: int = 0) -> int:
    """How many numbers and characters a value holds."""
    if not isinstance(value, tuple):
        return max(1, len(value)) if isinstance(value, str) else 1
    if depth > limits.DIMENSIONS:
        raise _too_large(f"lists nested more than {limits.DIMENSIONS} deep")
    if {tuple, str}.isdisjoint(map(type, value)):
        _check_weight(len(value))
        return max(1, len(value))
    total = 0
    for item in value:
        total += weight_of(item, depth + 1)
        _check_weight(total)
    return max(1, total)


def _check_weight(weight: int) -> None:
    if weight > limits.LIST_ITEMS:
        raise _too_large(f"a list of more than {limits.LIST_ITEMS:,} items")


def _list(*items: Any) -> tuple[Any, ...]:
    weight_of(items)
    return items


def _range(*bounds: Any) -> range:
    """Not yet a list, so that a loop can run over more values than a list may hold."""
    return range(*(whole_number(bound, "a bound of range") for bound in bounds))


def _listed(values: range) -> tuple[int, ...]:
    _check_weight(len(values[: limits.LIST_ITEMS + 1]))
    return tuple(values)


def _spaced(spacing: str, first: Any, last: Any, count: Any) -> tuple[float, ...]:
    count = whole_number(count, f"the number of values of {spacing}")
    _check_weight(count)
    if not all(isinstance(end, int | float) and math.isfinite(end) for end in (first, last)):
        raise ValueError("its ends must be finite numbers")
    if spacing == "geomspace" and min(first, last) <= 0 <= max(first, last):
        raise ValueError("its ends must both be above 0, or both below")
    with np.errstate(over="raise", invalid="raise"):
        return tuple(getattr(np, spacing)(float(first), float(last), count).tolist())


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple | str):
        _check_weight(weight_of(left) + weight_of(right))
    return bounded(left + right)


def _multiply(left: Any, right: Any) -> Any:
    for items, count in ((left, right), (right, left)):
        if isinstance(items, tuple | str) and isinstance(count, int):
            _check_weight(weight_of(items) * count)
    return bounded(left * right)


def _modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise TypeError("text has no remainder")
    return left % right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1:
        bounded(1 << min(max(exponent, 0) * (base.bit_length() - 1), limits.INTEGER_BITS))
    result = base**exponent
    if isinstance(result, complex) and complex not in (type(base), type(exponent)):
        raise ValueError("the result is not a real number")
    return bounded(result)


def _of_any_number(name: str, value: Any) -> Any:
    return getattr(cmath if isinstance(value, complex) else math, name)(value)


def _shift_left(value: Any, count: Any) -> Any:
    return bounded(value << min(count, limits.INTEGER_BITS))


def _round(value: Any, digits: Any = None) -> Any:
    return round(value, None if digits is None else max(-400, min(400, digits)))


def _ceil_div(value: Any, divisor: Any) -> Any:
    return -(-value // divisor)


def _cast(scalar: str, value: Any) -> Any:
    if not isinstance(value, int | float):
        raise TypeError("only a number can be cast")
    dtype = np.dtype(scalar)
    if dtype.kind == "b":
        return bool(value)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(dtype.type(float(value)))
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if isinstance(value, float):
        return 0 if math.isnan(value) else int(min(max(value, low), high))
    return (value - low) % (high - low + 1) + low


def _sign(value: Any) -> Any:
    if isinstance(value, float):
        return float(np.sign(value))
    return (value > 0) - (value < 0)


def _extreme(choose: Callable[..., Any], first: Any, second: Any) -> Any:
    """Unlike Python's min and max, it passes a NaN on."""
    return math.nan if any([math.isnan(first), math.isnan(second)]) else choose(first, second)


def _total(items: Any) -> Any:
    return bounded(sum(items))


def _matrix_product(left: Any, right: Any) -> tuple[Any, ...]:
    """By NumPy, whose rounding depends on the processor: `std:rotate` then breaks ties as SciPy does there."""
    rows = (np.array(left, float) @ np.array(right, float)).tolist()
    return tuple(tuple(row) if isinstance(row, list) else row for row in rows)


def _checked_index(index: Any, size: int, name: str) -> int:
    position = whole_number(index, f'an index into "{name}"')
    if not -size <= position < size:
        raise Problem(
            "index-range",
            f'index {position} is outside "{name}", which has {size} along that axis',
            f"use an index from 0 to {size - 1}" if size else "give the buffer at least one element",
        )
    return position % size


def _sliced(start: Any, stop: Any, step: int, size: int) -> range:
    bounds = [None if bound is None else whole_number(bound, "a slice's bound") for bound in (start, stop)]
    return range(size)[bounds[0] : bounds[1] : step]


def _window_start(start: Any, stop: Any, step: int, size: int, length: int) -> int:
    taken = _sliced(start, stop, step, size)
    if len(taken) != length:
        message = f"the window [{start}:{stop}] has only {len(taken)} of its {length} elements in an axis of {size}"
        raise Problem("index-range", message, "keep the window within the buffer, since it must have one shape here")
    return next(iter(taken), 0)


def _broadcast(left: int, right: int) -> int:
    if left != right and 1 not in (left, right):
        raise Problem("broadcast", f"sizes {left} and {right} do not broadcast", "make them equal, or one of them 1")
    return right if left == 1 else left


def _fitted(value: int, target: int) -> int:
    if value not in (1, target):
        raise Problem("broadcast", f"{value} values cannot be assigned to {target}", "make the two sizes equal")
    return target


def _not_empty(size: int, reduction: str) -> int:
    if size == 0:
        raise Problem("empty-reduction", f"{reduction} of no elements has no value", "skip the task with `when`")
    return size


def _required(holds: Any, message: str, remedy: str, code: str = "requirement") -> bool:
    if not holds:
        raise Problem(code, message, remedy)
    return True


def whole_number(value: Any, what: str) -> int:
    """`value` as an int. A float will do if it has no fraction, since `/` gives floats."""
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    remedy = "use // to divide, or round it" if isinstance(value, float) else "give a whole number"
    raise Problem("not-integer", f"{what} must be a whole number, not {shown(value)}", remedy)


def shown(value: Any) -> str:
    if isinstance(value, range) and value == ENDLESS:
        return "count()"
    if isinstance(value, tuple):
        return "[" + ", ".join(shown(item) for item in value[:8]) + (", ...]" if len(value) > 8 else "]")
    return f'"{value}"' if isinstance(value, str) else str(value)


# The functions that a spec may call: the implementation, and the fewest and most arguments.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int, int]] = {
    "min": (min, 1, 64),
    "max": (max, 1, 64),
    "sum": (_total, 1, 1),
    "mean": (lambda items: sum(items) / len(items), 1, 1),
    "any": (any, 1, 1),
    "all": (all, 1, 1),
    "abs": (abs, 1, 1),
    "round": (_round, 1, 2),
    "floor": (math.floor, 1, 1),
    "ceil": (math.ceil, 1, 1),
    "ceil_div": (_ceil_div, 2, 2),
    "round_up": (lambda value, step: _multiply(_ceil_div(value, step), step), 2, 2),
    "int": (lambda value: bounded(int(value)), 1, 1),
    "float": (float, 1, 1),
    "pow": (_power, 2, 2),
    "where": (lambda test, yes, no: yes if test else no, 3, 3),
    "clip": (lambda value, low, high: min(max(value, low), high), 3, 3),
    "sign": (_sign, 1, 1),
    "minimum": (partial(_extreme, min), 2, 2),
    "maximum": (partial(_extreme, max), 2, 2),
    **{name: (getattr(math, name.replace("arc", "a")), 1, 1) for name in (*TESTS, *FLOAT_FUNCTIONS)},
    **{name: (partial(_of_any_number, name), 1, 1) for name in ("exp", "log", "sqrt")},
    **dict.fromkeys(("atan2", "arctan2"), (math.atan2, 2, 2)),
    "hypot": (math.hypot, 2, 2),
    "range": (_range, 1, 3),
    **{spacing: (partial(_spaced, spacing), 3, 3) for spacing in SPACINGS},
    **{scalar: (partial(_cast, scalar), 1, 1) for scalar in C_NAMES},
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": _add,
    "-": operator.sub,
    "*": _multiply,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": _modulo,
    "**": _power,
    "<<": _shift_left,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "negative": operator.neg,
    "positive": operator.pos,
    "~": lambda value: ~operator.index(value),
    "not": operator.not_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, items: item in items,
    "not in": lambda item, items: item not in items,
    "list": _list,
    "item": lambda items, index: items[whole_number(index, "an index into a list")],
    "items": lambda items, start, stop, step: items[start:stop:step],
    # What views, shapes and loops are lowered to.
    "checked_index": _checked_index,
    "slice_start": lambda *bounds: next(iter(_sliced(*bounds)), 0),
    "slice_length": lambda *bounds: len(_sliced(*bounds)),
    "window_start": _window_start,
    "broadcast": _broadcast,
    "fitted": _fitted,
    "not_empty": _not_empty,
    "required": _required,
    "per_axis": lambda value, ndim: value if isinstance(value, tuple) else (value,) * ndim,
    "length": len,
    "matrix_product": _matrix_product,
    # The plus raises TypeError for what is no number.
    "real": lambda value: (+value).real,
    "imag": lambda value: (+value).imag,
    "conj": lambda value: (+value).conjugate(),
    "listed": _listed,
    "whole_number": whole_number,
    **{name: function for name, (function, _, _) in FUNCTIONS.items()},
}
