"""Bounds what a kernel reads from its own tables of integers, such as the offsets of a pixel's neighbours."""

from __future__ import annotations

from pipeline.ir.footprints.trace.variables import assigned_in, escaping, variable_of
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.constants import ConstantValues
from pipeline.ir.kernel.build import LONG, Proxy, builtin, number, value
from pipeline.ir.kernel.traversal import find, rewrite
from pipeline.ir.kernel.types import ArrayOf, Type, is_integer
from pipeline.support.dtypes import Numeric

_LARGEST = 1 << 31


def with_bounded_tables(module: ir.Module) -> ir.Module:
    """Each such read is clamped to the table's extremes. That changes no value, and a footprint can follow it."""
    declarations = list(find(module, ir.Declare))
    constants, changing = ConstantValues(declarations), escaping(module) | set(assigned_in(module))

    def entries(initial: ir.Expr) -> list[float | None]:
        """With 0, which is what an initialiser leaves out."""
        if isinstance(initial, ir.Construct):
            return [0, *(entry for part in initial.parts for entry in entries(part))]
        is_exact = all(is_integer(each.type) for each in find(initial, ir.Expr))
        return [constants.of(initial) if is_exact else None]

    extremes: dict[ir.Variable | None, tuple[int, int]] = {}
    for variable, initial in ((each.variable, each.initial) for each in declarations):
        if initial and isinstance(variable.type, ArrayOf) and _holds_integers(variable.type):
            listed = entries(initial)
            known = [int(entry) for entry in listed if entry is not None and abs(entry) < _LARGEST]
            if len(known) == len(listed) and variable not in changing:
                extremes[variable] = min(known), max(known)

    def rule(node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.Load) or not is_integer(node.type) or variable_of(node.place) not in extremes:
            return None
        least, most = (number(each, LONG) for each in extremes[variable_of(node.place)])
        return value(builtin("clamp", LONG, Proxy(node).to(LONG), least, most).to(node.type))

    return rewrite(module, rule) if extremes else module


def _holds_integers(type: Type) -> bool:
    if isinstance(type, ArrayOf):
        return _holds_integers(type.element)
    return isinstance(type, Numeric) and is_integer(Numeric(type.scalar))
