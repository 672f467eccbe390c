"""Operations on complex terms, written out in real ones.

What reaches the planner has only three complex operations: "real", "imag", and "complex", which joins two parts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from math import inf, nan
from typing import TypeAlias

from pipeline.diagnostics import Problem
from pipeline.expr.values import Late, Value, fold
from pipeline.ir.arrays import ArrayExpr, Host, Map
from pipeline.support.dtypes import COMPLEX_PARTS, complex_of

Parts: TypeAlias = tuple[ArrayExpr, ArrayExpr]

_MOST_MULTIPLIED_POWER = 99  # as in NumPy


def undefined(what: str) -> Problem:
    return Problem(
        "compute-type", f"{what} is not defined for complex numbers", "take real(z), imag(z) or abs(z) first"
    )


def parts_of(term: ArrayExpr) -> Parts:
    if isinstance(term, Map) and term.operation == "complex":
        return term.operands[0], term.operands[1]
    if term.scalar not in COMPLEX_PARTS:
        return term, Host(0, term.scalar)
    return Map("real", (term,), COMPLEX_PARTS[term.scalar]), Map("imag", (term,), COMPLEX_PARTS[term.scalar])


def joined(real: ArrayExpr, imag: ArrayExpr) -> ArrayExpr:
    return Map("complex", (real, imag), complex_of(real.scalar))


def from_host(value: Value, scalar: str) -> ArrayExpr:
    part = COMPLEX_PARTS[scalar]
    return joined(*(Host(fold(part, fold(name, value)), part) for name in ("real", "imag")))


def cast_term(term: ArrayExpr, scalar: str) -> ArrayExpr:
    """One of the two types is complex."""
    if scalar == "bool":
        return _either(*(_test("not_equal", part, 0.0) for part in parts_of(term)))
    if scalar not in COMPLEX_PARTS:
        raise undefined(f"a cast to {scalar}")
    wanted = COMPLEX_PARTS[scalar]
    return joined(*(part if part.scalar == wanted else Map("cast", (part,), wanted) for part in parts_of(term)))


def lowered(ufunc: str, terms: Sequence[ArrayExpr]) -> ArrayExpr | None:
    """A ufunc of terms that have one complex type. None if it has no such meaning here."""
    operands = [parts_of(term) for term in terms]
    if ufunc in _GIVE_PARTS:
        return joined(*_GIVE_PARTS[ufunc](*operands))
    return _GIVE_REALS[ufunc](*operands) if ufunc in _GIVE_REALS else None


def chosen(test: ArrayExpr, yes: Parts, no: Parts) -> Parts:
    return _where(test, yes[0], no[0]), _where(test, yes[1], no[1])


# Real terms


def _real(operation: str, first: ArrayExpr, *others: ArrayExpr | float) -> ArrayExpr:
    operands = (Host(other, first.scalar) if isinstance(other, int | float) else other for other in others)
    return Map(operation, (first, *operands), first.scalar)


def _test(operation: str, first: ArrayExpr, second: ArrayExpr | float) -> ArrayExpr:
    return Map(operation, (first, Host(second, first.scalar) if isinstance(second, int | float) else second), "bool")


def _where(test: ArrayExpr, yes: ArrayExpr, no: ArrayExpr) -> ArrayExpr:
    return Map("where", (test, yes, no), yes.scalar)


def _either(first: ArrayExpr, second: ArrayExpr) -> ArrayExpr:
    return _real("bitwise_or", first, second)


def _both(first: ArrayExpr, second: ArrayExpr) -> ArrayExpr:
    return _real("bitwise_and", first, second)


# Pairs of them


def _constant(real: float, imag: float, like: Parts) -> Parts:
    return Host(real, like[0].scalar), Host(imag, like[0].scalar)


def _is_zero(z: Parts) -> ArrayExpr:
    return _both(*(_test("equal", part, 0.0) for part in z))


def _multiply(z: Parts, w: Parts) -> Parts:
    (a, b), (c, d) = z, w
    return (
        _real("subtract", _real("multiply", a, c), _real("multiply", b, d)),
        _real("add", _real("multiply", a, d), _real("multiply", b, c)),
    )


def _divide(z: Parts, w: Parts) -> Parts:
    """Smith's method, which squares nothing and so does not overflow early."""
    (a, b), (c, d) = z, w
    is_flat = _test("greater_equal", _real("absolute", c), _real("absolute", d))
    large, small = chosen(is_flat, (c, d), (d, c))
    ratio = _real("divide", small, large)
    scale = _real("divide", Host(1.0, a.scalar), _real("add", large, _real("multiply", small, ratio)))
    ar, br = _real("multiply", a, ratio), _real("multiply", b, ratio)
    flat, steep = (_real("add", a, br), _real("subtract", b, ar)), (_real("add", ar, b), _real("subtract", br, a))
    real, imag = (_real("multiply", part, scale) for part in chosen(is_flat, flat, steep))
    return chosen(_is_zero(w), (_real("multiply", a, inf), _real("multiply", b, inf)), (real, imag))


def _exp(z: Parts) -> Parts:
    size, angle = _real("exp", z[0]), z[1]
    imag = _where(_test("equal", angle, 0.0), angle, _real("multiply", size, _real("sin", angle)))
    return _real("multiply", size, _real("cos", angle)), imag


def _log(z: Parts) -> Parts:
    return _real("log", _real("hypot", *z)), _real("arctan2", z[1], z[0])


def _sqrt(z: Parts) -> Parts:
    a, b = z
    halves = (_real("multiply", part, 0.5) for part in (_real("absolute", a), _real("hypot", a, b)))
    large = _real("sqrt", _real("add", *halves))
    height = _real("absolute", b)
    small = _real("divide", height, _real("add", large, large))
    is_extreme = _either(_test("equal", large, 0.0), _test("equal", height, inf))
    small = _where(is_extreme, large, small)
    real, imag = chosen(_test("less", a, 0.0), (small, large), (large, small))
    return real, _real("copysign", imag, b)


def _power(z: Parts, w: Parts) -> Parts:
    real, imag = (part.value if isinstance(part, Host) and not isinstance(part.value, Late) else nan for part in w)
    one = _constant(1.0, 0.0, z)
    if (real, imag) == (0.5, 0):
        return _sqrt(z)
    if imag == 0 and float(real).is_integer() and abs(real) <= _MOST_MULTIPLIED_POWER and real != 0:
        count, squares = abs(int(real)), [z]
        while 1 << len(squares) <= count:
            squares.append(_multiply(squares[-1], squares[-1]))
        whole = reduce(_multiply, (square for bit, square in enumerate(squares) if count >> bit & 1))
        return whole if real > 0 else chosen(_is_zero(z), _constant(nan, nan, z), _divide(one, whole))
    of_zero = chosen(_test("greater", w[0], 0.0), _constant(0.0, 0.0, z), _constant(nan, nan, z))
    return chosen(_is_zero(w), one, chosen(_is_zero(z), of_zero, _exp(_multiply(w, _log(z)))))


def _by_part(operation: str) -> Callable[..., Parts]:
    return lambda *pairs: (_real(operation, *(z[0] for z in pairs)), _real(operation, *(z[1] for z in pairs)))


_GIVE_PARTS: dict[str, Callable[..., Parts]] = {
    **{name: _by_part(name) for name in ("add", "subtract", "negative", "positive")},
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
}
_GIVE_REALS: dict[str, Callable[..., ArrayExpr]] = {
    "absolute": lambda z: _real("hypot", *z),
    "equal": lambda z, w: _both(_test("equal", z[0], w[0]), _test("equal", z[1], w[1])),
    "not_equal": lambda z, w: _either(_test("not_equal", z[0], w[0]), _test("not_equal", z[1], w[1])),
    "isnan": lambda z: _either(*(_test("not_equal", part, part) for part in z)),
    "isinf": lambda z: _either(*(_test("equal", _real("absolute", part), inf) for part in z)),
    "isfinite": lambda z: _both(*(_test("less", _real("absolute", part), inf) for part in z)),
}
