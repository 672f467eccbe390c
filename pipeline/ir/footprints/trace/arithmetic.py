"""C's operators and OpenCL's integer functions, on symbolic integers and on vectors of them."""

from __future__ import annotations

import re
from typing import TypeGuard

from pipeline.ir.footprints.sets.integers import COMPARISONS
from pipeline.ir.footprints.trace.states import Address, Symbolic
from pipeline.ir.footprints.trace.symbolic import ExpressionPool
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import INT, Pointer, Type, is_integer
from pipeline.support.dtypes import Numeric

_PLAIN_CONVERSION = re.compile(r"convert_u?(char|short|int|long)\d*")
_LANEWISE = ("min", "max", "clamp", "mul24", "mad24")


def is_integer_vector(type: Type) -> TypeGuard[Numeric]:
    """Only short ones are followed: those are what kernels hold coordinates in."""
    return isinstance(type, Numeric) and 1 < type.lanes <= 4 and "int" in type.scalar


def unknown_of(pool: ExpressionPool, type: Type) -> Symbolic:
    if is_integer_vector(type):
        return [pool.unknown(Numeric(type.scalar)) for _ in range(type.lanes)]
    return pool.unknown(type) if is_integer(type) else None


def converted(pool: ExpressionPool, value: Symbolic, type: Type) -> Symbolic:
    if isinstance(value, Address):
        return value if isinstance(type, Pointer) else None
    if value and is_integer_vector(type):
        return [pool.convert(lane, Numeric(type.scalar)) for lane in _filled(value, type.lanes)]
    return pool.convert(value, type) if isinstance(value, ir.Expr) and is_integer(type) else None


def arithmetic(pool: ExpressionPool, operator: str, type: Type, left: Symbolic, right: Symbolic) -> Symbolic:
    if not (isinstance(left, ir.Expr | list) and isinstance(right, ir.Expr | list)):
        return None
    if is_integer_vector(type) and operator not in (*COMPARISONS, "&&", "||"):
        pairs = zip(_filled(left, type.lanes), _filled(right, type.lanes), strict=True)
        return [pool.binary(operator, Numeric(type.scalar), *pair) for pair in pairs]
    if is_integer(type) and isinstance(left, ir.Expr) and isinstance(right, ir.Expr):
        return pool.binary(operator, type, left, right)
    return None


def builtin_value(pool: ExpressionPool, name: str, type: Numeric, values: list[Symbolic]) -> Symbolic:
    given = [value for value in values if isinstance(value, ir.Expr | list)]
    if len(given) < len(values):
        return None
    if _PLAIN_CONVERSION.fullmatch(name):
        return converted(pool, given[0], type)
    if is_integer(type) and all(isinstance(value, ir.Expr) for value in given):
        return _scalar_builtin(pool, name, type, [_filled(value, 1)[0] for value in given])
    if is_integer_vector(type) and name in _LANEWISE:
        lanes = zip(*(_filled(value, type.lanes) for value in given), strict=True)
        return [_scalar_builtin(pool, name, Numeric(type.scalar), list(arguments)) for arguments in lanes]
    return None


def _scalar_builtin(pool: ExpressionPool, name: str, type: Numeric, arguments: list[ir.Expr]) -> ir.Expr:
    match name, arguments:
        case "min" | "max" | "mul24", [left, right]:
            return pool.call(name, type, left, right)
        case "mad24", [left, right, addend]:
            return pool.binary("+", type, pool.call("mul24", type, left, right), addend)
        case "clamp", [value, least, most]:
            return pool.call("min", type, pool.call("max", type, value, least), most)
        case "select", [otherwise, then, condition]:
            return pool.choice(pool.truth(condition), then, otherwise)
        case "abs", [ir.Expr(Numeric() as given) as value]:
            is_negative = pool.binary("<", INT, value, pool.number(0, given))
            unsigned = pool.convert(value, type)
            return pool.choice(is_negative, pool.binary("-", type, pool.number(0, type), unsigned), unsigned)
    return pool.unknown(type)


def _filled(value: ir.Expr | list[ir.Expr], lanes: int) -> list[ir.Expr]:
    return value if isinstance(value, list) else [value] * lanes
