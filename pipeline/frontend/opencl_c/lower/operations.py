"""Makes nodes from operands that are lowered, in the one form that the IR has for each. Raises Unsupported."""

from __future__ import annotations

import math
from typing import cast, get_args

from pipeline.frontend.opencl_c.lower.syntax import Syntax, Unsupported
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import BOOL, INT, VOID, ArrayOf, Pointer, Type, element_of, is_integer, is_vector
from pipeline.support.dtypes import Numeric

ZERO = ir.Number(INT, 0)
_QUERIES = {f"get_{query}": query for query in get_args(ir.Query)}


def convert(value: ir.Expr, type: Type) -> ir.Expr:
    if value.type == type:
        return value
    if is_vector(type):
        if is_vector(value.type):
            raise Unsupported("a cast from one vector to another")
        value = convert(value, Numeric(type.scalar))
    elif isinstance(value, ir.Number) and is_integer(value.type) and is_integer(type):
        return ir.Number(type, wrapped(type, int(value.value)).value, location=value.location)
    elif isinstance(type, Pointer) and isinstance(value, ir.Convert) and value.operand == ZERO:
        value = ZERO if isinstance(value.type, Pointer) else value  # NULL suits any address space
    return ir.Convert(type, value, location=value.location)


def wrapped(type: Numeric, value: int) -> ir.Number:
    """Wrapped into the type's range."""
    if type == BOOL:
        return ir.Number(type, int(value != 0))
    count = 1 << 8 * type.itemsize
    least = 0 if type.scalar.startswith("u") else -count // 2
    return ir.Number(type, (value - least) % count + least)


def as_value(expression: ir.Expr, syntax: Syntax) -> ir.Expr:
    return ir.Load(expression.type, expression, location=syntax.location) if ir.is_place(expression) else expression


def as_place(expression: ir.Expr) -> ir.Expr:
    if not ir.is_place(expression):
        raise Unsupported("a temporary that is used as a variable")
    return expression


def element(base: ir.Expr, index: ir.Expr) -> ir.Expr:
    match base:
        case ir.AddressOf(_, ir.Element(_, ir.Expr(ArrayOf()) as array, first)) if first == ZERO:
            base = array
    type = element_of(base.type)
    if type is None or type == VOID:
        raise Unsupported("an element of no known type")
    return ir.Element(type, base, ir.Load(index.type, index) if ir.is_place(index) else index)


def builtin_call(name: str, type: Type, arguments: tuple[ir.Expr, ...]) -> ir.Expr:
    if name in _QUERIES and len(arguments) == 1:
        return ir.WorkItemQuery(type, _QUERIES[name], *arguments)
    if name in ("barrier", "work_group_barrier") and len(arguments) == 1:
        return ir.Barrier(type, *arguments)
    if name in ("__builtin_inf", "__builtin_inff"):
        return ir.Number(cast(Numeric, type), math.inf)
    if name == "__builtin_nanf" and arguments == (ir.StringLiteral(arguments[0].type, '"0x0"'),):  # see prelude.h
        return ir.VendorConstant(type, "NAN")
    return ir.BuiltinCall(type, name, arguments)
