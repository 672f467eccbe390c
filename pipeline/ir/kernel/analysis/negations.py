"""Finds floating-point negations whose value may still be needed after a barrier."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from pipeline.diagnostics import Location
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.calls import CallGraph
from pipeline.ir.kernel.analysis.constants import ConstantValues
from pipeline.ir.kernel.traversal import children
from pipeline.ir.kernels import Negations
from pipeline.support.dtypes import Numeric

_BARRIER = re.compile(r"barrier$|work_group_|wait_group_events$")


@dataclass
class _Stretch:
    """What a piece of code does. Each dictionary has the first node of each kind of negation."""

    has_barrier: bool = False
    has_jump: bool = False
    anywhere: dict[str, ir.Node] = field(default_factory=dict)
    before_barrier: dict[str, ir.Node] = field(default_factory=dict)

    def append(self, later: _Stretch) -> None:
        self.before_barrier = later.before_barrier | (self.anywhere if later.has_barrier else {}) | self.before_barrier
        self.anywhere = later.anywhere | self.anywhere
        self.has_barrier |= later.has_barrier
        self.has_jump |= later.has_jump


def negations_before_barriers(module: ir.Module, calls: CallGraph | None = None) -> Negations:
    calls = calls or CallGraph(module)
    kernels = [function.name for function in module.functions if function.is_kernel]
    waiting = [name for name in kernels if any(map(_may_be_barrier, calls.nodes_reached(name)))]
    declarations = (node for node in calls.nodes_reached(*waiting) if isinstance(node, ir.Declare))
    constants = ConstantValues([*module.variables, *declarations] if waiting else [])
    functions: dict[str, _Stretch] = {}
    for function in calls.callees_first(*waiting):
        body = _Stretch()
        _extend(body, function.body, functions, constants)
        if body.has_jump:  # it may make a loop
            body.append(body)
        functions[function.name] = body
    found: dict[str, ir.Node] = {}
    for name in waiting:
        found = functions[name].before_barrier | found
    written = found.get("negation")
    return Negations(bool(found), (written.location or Location("<generated>")) if written else None)


def _extend(stretch: _Stretch, node: ir.Node, functions: dict[str, _Stretch], constants: ConstantValues) -> None:
    own = _Stretch() if isinstance(node, ir.For | ir.DoWhile) else stretch
    for child in children(node):
        _extend(own, child, functions, constants)
    if own is not stretch:
        own.append(own)
        stretch.append(own)
    elif isinstance(node, ir.FunctionCall):
        stretch.append(functions.get(node.name) or _Stretch())
    elif isinstance(node, ir.Opaque):
        stretch.has_jump |= node.jumps
    elif _may_be_barrier(node):
        stretch.append(_Stretch(has_barrier=True))
    elif isinstance(node, ir.UnaryOp | ir.BinaryOp | ir.Assign) and (kind := _kind_of(node, constants)):
        stretch.anywhere.setdefault(kind, node)


def _may_be_barrier(node: ir.Node) -> bool:
    if isinstance(node, ir.BuiltinCall):
        return _BARRIER.match(node.name) is not None
    return isinstance(node, ir.Barrier) or (isinstance(node, ir.OpaqueValue) and node.runs_unseen_code)


def _kind_of(
    node: ir.UnaryOp | ir.BinaryOp | ir.Assign, constants: ConstantValues
) -> Literal["negation", "subtraction"] | None:
    if not isinstance(node.type, Numeric) or not node.type.scalar.startswith("float"):
        return None
    if isinstance(node, ir.UnaryOp):
        negates = node.operator == "-"
    elif node.operator == "-":
        return "subtraction"
    else:
        operands = (node.value,) if isinstance(node, ir.Assign) else (node.left, node.right)
        negates = node.operator in ("*", "/") and -1 in map(constants.of, operands)
    return "negation" if negates and constants.of(node) is None else None
