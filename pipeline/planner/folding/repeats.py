"""Launches of one group that every real group can play for itself, and so need not wait for.

The second step of a reduction is the usual case. All the groups then store the same values in the same places.
"""

from __future__ import annotations

from collections.abc import Callable

from pipeline.ir import operations as op
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import children, find, walk
from pipeline.ir.kernel.types import Pointer
from pipeline.planner.folding.launches import PlayedLaunch
from pipeline.support.dtypes import Numeric


def can_be_repeated(launch: PlayedLaunch, memory_of: Callable[[str], int]) -> bool:
    """Whether it reads nothing that it writes, and writes each place once. `memory_of` tells buffers' memory apart."""
    entry = launch.body.entry
    if any(call.name.startswith("atom") for call in find(launch.body.module, ir.BuiltinCall)):
        return False
    if launch.sizes != (1,) * len(launch.sizes) and (launch.sizes[1:] or not _has_no_rivals(launch.body.module)):
        return False
    given = zip(entry.parameters, launch.arguments, strict=True)
    memories = [(parameter, argument) for parameter, argument in given if isinstance(argument, op.Memory)]
    used = [memory_of(argument.view.buffer) for _, argument in memories if argument.access != "unused"]
    return all(
        used.count(memory_of(argument.view.buffer)) == 1 and _is_stored_once(parameter, entry)
        for parameter, argument in memories
        if argument.access in ("write", "update")
    )


def _is_stored_once(pointer: ir.Variable, function: ir.Function) -> bool:
    """Whether its only mention is one store, outside any loop."""
    loops = [node for node in walk(function) if isinstance(node, ir.For | ir.DoWhile)]
    mentions = sum(variable is pointer for variable in find(function.body, ir.Variable))
    if mentions != 1 or any(variable is pointer for loop in loops for variable in find(loop, ir.Variable)):
        return False
    return any(
        not assign.operator
        and isinstance(assign.place, ir.Element)
        and assign.place.base == ir.Load(pointer.type, pointer)
        for assign in find(function, ir.Assign)
    )


def _has_no_rivals(module: ir.Module) -> bool:
    """Whether no two work-items of a row store to one place at once. Each group might get another winner."""
    changed = {node.place for node in walk(module) if isinstance(node, ir.Assign | ir.Increment | ir.AddressOf)}
    fixed = {each.variable: each.initial for each in find(module, ir.Declare) if each.variable not in changed}

    def is_own_id(value: ir.Expr | None) -> bool:
        match value:
            case ir.Convert(Numeric(itemsize=size), operand):
                return size > 1 and is_own_id(operand)
            case ir.Load(_, ir.Variable() as variable):
                return is_own_id(fixed.get(variable))
            case ir.WorkItemQuery(_, "local_id" | "global_id", axis):
                return _is_zero(axis)
        return False

    def picks_one(test: ir.Expr) -> bool:
        match test:
            case ir.BinaryOp(_, "==", left, right):
                return is_own_id(left) and _is_zero(right)
            case ir.UnaryOp(_, "!", operand):
                return is_own_id(operand)
        return False

    def is_safe(node: ir.Node) -> bool:
        match node:
            case ir.If(test, _, otherwise) if picks_one(test):
                return otherwise is None or is_safe(otherwise)
            case ir.Assign(_, place) | ir.Increment(_, place) if _is_shared(place):
                # The base must be the same for all, as a parameter of the kernel or a declared array is.
                base = place.base if isinstance(place, ir.Element) and is_own_id(place.index) else None
                whole = base.place if isinstance(base, ir.Load) else base
                if whole not in common or (isinstance(base, ir.Load) and whole in changed):
                    return False
            case ir.BuiltinCall(_, name, arguments) if not name.startswith("vload"):
                if any(isinstance(each.type, Pointer) and each.type.space != "private" for each in arguments):
                    return False
        return all(map(is_safe, children(node)))

    common = {each for function in module.functions if function.is_kernel for each in function.parameters}
    common |= {each.variable for each in find(module, ir.Declare) if each.variable.space == "local"}
    return is_safe(module)


def _is_shared(place: ir.Expr) -> bool:
    while isinstance(place, ir.Element | ir.Member | ir.Swizzle):
        if isinstance(place.base.type, Pointer):
            return place.base.type.space != "private"
        place = place.base
    return isinstance(place, ir.Variable) and place.space != "private"


def _is_zero(value: ir.Expr) -> bool:
    return _is_zero(value.operand) if isinstance(value, ir.Convert) else getattr(value, "value", None) == 0
