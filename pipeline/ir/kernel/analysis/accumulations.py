"""Floats that a loop may add up. Intel's CPU runtime reorders those sums in some code, unless contraction is off."""

from __future__ import annotations

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find, reachable, walk
from pipeline.ir.kernel.types import Pointer
from pipeline.support.dtypes import Numeric


def contracted_accumulation(module: ir.Module) -> ir.Assign | None:
    """An assignment that may carry a float from one pass of a loop to the next."""
    for function in module.functions:
        for loop in walk(function):
            if not isinstance(loop, ir.For | ir.DoWhile) or any(find(loop, ir.Barrier)):
                continue
            called = [reachable(module, name) for name in {call.name for call in find(loop, ir.FunctionCall)}]
            states = [each.contraction for code in (function, *called) for each in find(code, ir.Function)]
            states += [
                each.contraction for code in (function, *called) for each in find(code, ir.Block) if each.contraction
            ]
            if set(states) == {"OFF"} or not any(
                _is_arithmetic(node) for code in (loop, *called) for node in walk(code)
            ):
                continue
            for assign in find(loop, ir.Assign):
                if _is_float(assign) and _outlasts_a_pass(assign.place, loop):
                    return assign
            for assign in (each for callee in called for each in find(callee, ir.Assign)):
                if _is_float(assign) and _is_in_memory(assign.place):
                    return assign
    return None


def _is_float(expression: ir.Expr) -> bool:
    return isinstance(expression.type, Numeric) and expression.type.scalar.startswith("float")


def _is_arithmetic(node: ir.Node) -> bool:
    return isinstance(node, ir.BinaryOp | ir.Assign) and node.operator in ("+", "-", "*") and _is_float(node)


def _is_in_memory(place: ir.Expr) -> bool:
    return any(isinstance(each.base.type, Pointer) for each in find(place, ir.Element))


def _outlasts_a_pass(place: ir.Expr, loop: ir.For | ir.DoWhile) -> bool:
    own = {declare.variable for declare in find(loop.body, ir.Declare)}
    if not _is_in_memory(place):
        return next(find(place, ir.Variable)) not in own
    # An element of memory can be held in a register, unless it moves with the loop's counter.
    stepped = walk(loop.step) if isinstance(loop, ir.For) and loop.step else ()
    counters = {each.place for each in stepped if isinstance(each, ir.Assign | ir.Increment)}
    return counters.isdisjoint(find(place, ir.Variable))
