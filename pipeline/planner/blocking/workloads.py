"""Weighs a pass of a stencil loop, in a GPU's simplest operations and in bytes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from math import prod

from pipeline.ir import operations as op
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.constants import ConstantValues
from pipeline.ir.kernel.traversal import children, find
from pipeline.planner.blocking import boxes
from pipeline.planner.blocking.costs import Workload
from pipeline.planner.blocking.loops import GridField, StencilLoop
from pipeline.planner.blocking.sites import site_at
from pipeline.planner.blocking.stencils import Stencil
from pipeline.planner.linking.options import is_float
from pipeline.support.dtypes import Numeric

_SIMPLE_BUILTIN = re.compile(r"convert_|native_|(fabs|abs|f?max|f?min|clamp|floor|ceil|select|fma|mad|mad24|mul24)$")
_BUILTIN, _DIVISION, _ACCESS, _LOCATING = 25, 10, 2, 5
_DOUBLE = 8  # times a float's cost: it is 2 on a few GPUs, and up to 64 on the rest
_UNKNOWN_PASSES = 32


def workload_of(loop: StencilLoop, stencils: Sequence[Stencil], fields: Mapping[str, GridField]) -> Workload:
    grid = stencils[0].grid
    cells = prod(grid)
    others = sum(
        min(2 * cells * argument.view.element.itemsize, argument.view.span[1] - argument.view.span[0]) / cells
        for launch in loop.launches
        for argument in launch.arguments
        if isinstance(argument, op.Memory) and argument.view.buffer not in fields
    )
    uses = [use for stencil in stencils for use in stencil.uses.values()]
    return Workload(
        grid=grid,
        reach=boxes.summed(stencil.reach for stencil in stencils),
        passes=len(loop.values),
        period=loop.period,
        launches=len(stencils),
        active=sum(boxes.cells_in(stencil.active) for stencil in stencils) / len(stencils) / cells,
        operations=sum(map(_operations, stencils)),
        moved_bytes=others + sum(use.element.itemsize * (use.reads + bool(use.written)) for use in uses),
        other_bytes=others,
        tile_bytes=sum(field.element.itemsize for field in fields.values()),
        stored_bytes=sum(field.element.itemsize for field in fields.values() if field.is_stored),
    )


def _operations(stencil: Stencil) -> float:
    module, neighbours = stencil.code.body.module, stencil.neighbours(stencil.interior)
    functions = {function.name: function for function in module.functions}
    constants = ConstantValues(find(module, ir.Declare))

    def weight(node: ir.Node) -> float:
        parts = [weight(child) for child in children(node)]
        match node:
            case ir.Element() if (site := site_at(node.location)) is not None:
                if site not in neighbours:
                    return sum(parts) + 2 * _ACCESS
                return _ACCESS + (0 if neighbours[site] else sum(parts) + _LOCATING)
            case ir.If() | ir.Ternary():
                return parts[0] + max(parts[1:]) + 1
            case ir.For() | ir.DoWhile():
                return sum(parts) * _passes(node, constants)
            case ir.FunctionCall(_, name):
                return sum(parts) + weight(functions[name])
            case ir.BuiltinCall(_, name):
                return sum(parts) + _scale(node) * (1 if _SIMPLE_BUILTIN.match(name) else _BUILTIN)
            case ir.BinaryOp(operator=operator) | ir.Assign(operator=operator) if operator:
                return sum(parts) + _scale(node) * (_DIVISION if operator in ("/", "%") else 1)
        return sum(parts)

    return weight(stencil.code.body.entry)


def _scale(node: ir.Expr) -> float:
    """About half of the work on integers is the same for all the cells of a work-item."""
    if not isinstance(node.type, Numeric) or not is_float(node.type):
        return 0.5
    return node.type.lanes * (_DOUBLE if node.type.scalar == "float64" else 1)


def _passes(loop: ir.For | ir.DoWhile, constants: ConstantValues) -> float:
    match loop:
        case ir.For((ir.Declare(_, ir.Expr() as start),), ir.BinaryOp(_, "<" | "<=" as test, _, stop)):
            if (first := constants.of(start)) is not None and (last := constants.of(stop)) is not None:
                return max(1, last - first + (test == "<="))
    return _UNKNOWN_PASSES
