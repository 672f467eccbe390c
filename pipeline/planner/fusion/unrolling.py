"""Writes out short loops with constant bounds, as a compiler would, so that each access has one place to go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.constants import ConstantValues
from pipeline.ir.kernel.build import number
from pipeline.ir.kernel.traversal import find, rewrite, walk
from pipeline.ir.kernel.types import INT

_MOST_PASSES = 9
_MOST_NODES = 3000


def unrolled(module: ir.Module) -> ir.Module:
    constants = ConstantValues(find(module, ir.Declare))

    def rule(node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.For) or not (counted := _counted(node, constants)):
            return None
        counter, values = counted
        statements = _without_jumps(node.body.statements)
        if statements is None or len(values) * sum(1 for _ in walk(node.body)) > _MOST_NODES:
            return None
        body = replace(node.body, statements=statements)
        passes = (ir.Block((ir.Declare(counter, number(each).node), body)) for each in values)
        return ir.Block(tuple(map(_with_own_variables, passes)))

    return rewrite(module, rule)


def _counted(loop: ir.For, constants: ConstantValues) -> tuple[ir.Variable, range] | None:
    match loop:
        case ir.For(
            (ir.Declare(counter, ir.Expr() as start),),
            ir.BinaryOp(_, "<" | "<=" as test, ir.Load(_, tested), end),
            ir.Increment(_, stepped, 1),
        ) if counter is tested is stepped and counter.type == INT:
            first, last = constants.of(start), constants.of(end)
            changes = (node for node in walk(loop.body) if isinstance(node, ir.Assign | ir.Increment | ir.AddressOf))
            is_plain = all(hint.split() == ["#pragma", "unroll"] for hint in loop.hints)
            if first is not None and last is not None and is_plain and all(each.place != counter for each in changes):
                values = range(int(first), int(last) + (test == "<="))
                return (counter, values) if len(values) <= _MOST_PASSES else None
    return None


def _without_jumps(statements: Sequence[ir.Stmt]) -> tuple[ir.Stmt, ...] | None:
    """What follows `if (c) continue;` becomes its `else`. None if there is any other jump."""
    for position, statement in enumerate(statements):
        match statement:
            case ir.If(_, ir.Block((ir.Continue(),)), None):
                if (rest := _without_jumps(statements[position + 1 :])) is None:
                    return None
                return (*statements[:position], replace(statement, then=ir.Block(), otherwise=ir.Block(rest)))
        if any(isinstance(node, ir.Break | ir.Continue) for node in walk(statement)):
            return None
    return tuple(statements)


def _with_own_variables(block: ir.Block) -> ir.Block:
    copies = {declare.variable: replace(declare.variable) for declare in find(block, ir.Declare)}
    return rewrite(block, lambda node: copies.get(node) if isinstance(node, ir.Variable) else None)
