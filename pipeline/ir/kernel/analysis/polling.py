"""Loops in which a work-group may be waiting for another one."""

from __future__ import annotations

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find, reachable, walk
from pipeline.ir.kernel.types import Pointer


def polling_loop(module: ir.Module) -> ir.For | ir.DoWhile | None:
    """A loop that counts nothing, and keeps looking at global memory that others may change.

    One that retries a compare-and-swap does not count, since it ends even if no other group runs.
    """
    for loop in walk(module):
        if not isinstance(loop, ir.For | ir.DoWhile):
            continue
        called = [reachable(module, call.name).functions for call in find(loop, ir.FunctionCall)]
        nodes = [node for code in (loop, *(each for functions in called for each in functions)) for node in walk(code)]
        if isinstance(loop, ir.For) and loop.step and loop.condition and not any(map(_polls, walk(loop.condition))):
            continue
        if any(map(_polls, nodes)) and not any(map(_retries, nodes)):
            return loop
    return None


def _polls(node: ir.Node) -> bool:
    match node:
        case ir.Load(_, place):
            bases = [each.base for each in find(place, ir.Element)]
            return any(_is_shared(base) and isinstance(base.type, Pointer) and base.type.volatile for base in bases)
        case ir.BuiltinCall(_, name, (pointer, *operands)) if name.startswith("atom") and _is_shared(pointer):
            changes_nothing = bool(operands) and _constant(operands[0]) == 0
            return changes_nothing or any(word in name for word in ("load", "cmpxchg", "compare"))
    return False


def _retries(node: ir.Node) -> bool:
    match node:
        case ir.BuiltinCall(_, name, (_, expected, wanted, *_)) if "cmpxchg" in name or "compare" in name:
            return expected != wanted and _constant(expected) is None
    return False


def _is_shared(pointer: ir.Expr) -> bool:
    return isinstance(pointer.type, Pointer) and pointer.type.space in ("global", "generic")


def _constant(expression: ir.Expr) -> int | float | None:
    while isinstance(expression, ir.Convert):
        expression = expression.operand
    return expression.value if isinstance(expression, ir.Number) else None
