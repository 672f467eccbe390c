"""Whether all the work-items of a group are sure to reach each barrier together."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import replace
from functools import partial

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import children, find, rewrite, walk
from pipeline.ir.kernel.types import Pointer


def divergent_barrier(module: ir.Module, unsteady: Iterable[ir.Variable] = ()) -> ir.Barrier | None:
    """A barrier that only some work-items might reach. The module is one kernel with all that it calls.

    `unsteady` has the pointers to memory that other groups may write meanwhile, such as a flag to end a search.
    """
    module = rewrite(module, partial(_with_own_counter, {_root(each.place) for each in find(module, ir.AddressOf)}))
    analysis = _Divergence(module)
    analysis.varying.update(unsteady)
    while True:
        before = len(analysis.varying)
        for function in module.functions:
            analysis.function(function)
        if len(analysis.varying) == before:
            return analysis.barrier


def _with_own_counter(addressed: Container[ir.Variable | None], loop: ir.Node) -> ir.Node | None:
    """Older C has one `i` for all its loops. What it held before a loop that sets it first does not matter there."""
    match loop:
        case ir.For((ir.Evaluate(ir.Assign(type, ir.Variable(space="private") as shared, first, "")),)):
            if shared not in addressed:
                own = replace(shared)
                counted = rewrite(replace(loop, start=()), lambda node: own if node is shared else None)
                handed_back = ir.Evaluate(ir.Assign(type, shared, ir.Load(type, own)))
                return ir.Block((ir.Declare(own, first), counted, handed_back))
    return None


def _root(place: ir.Expr) -> ir.Variable | None:
    while isinstance(place, ir.Element | ir.Member | ir.Swizzle) and not isinstance(place.base.type, Pointer):
        place = place.base
    return place if isinstance(place, ir.Variable) and place.space == "private" else None


class _Divergence:
    """`varying` grows until it holds all that may differ between the work-items of a group.

    Those are variables, loops that some leave early, and the pairs (function, "calls") and (function, "result").
    Shared memory at one address is taken to read the same for all, since the kernel would have a race otherwise.
    """

    def __init__(self, module: ir.Module) -> None:
        self._functions = {function.name: function for function in module.functions}
        self.varying: set[object] = {root for each in find(module, ir.AddressOf) if (root := _root(each.place))}
        self.barrier: ir.Barrier | None = None

    def function(self, function: ir.Function) -> None:
        self._name = function.name
        self._some_returned = False
        self._visit(function.body, (function.name, "calls") in self.varying, ())

    def _differs(self, expression: ir.Node | None) -> bool:
        for node in walk(expression) if expression else ():
            match node:
                case ir.WorkItemQuery(_, "global_id" | "local_id"):
                    return True
                case ir.BuiltinCall(_, name) if name.startswith("atom"):
                    return True
                case ir.Variable() if node in self.varying:
                    return True
                case ir.FunctionCall(_, name) if (name, "result") in self.varying:
                    return True
                case ir.Expr(Pointer(_, "private" | "generic")):
                    return True
        return False

    def _visit(self, node: ir.Node, diverged: bool, loops: tuple[ir.Stmt, ...]) -> None:
        diverged = diverged or self._some_returned
        match node:
            case ir.If(test) | ir.Ternary(_, test) | ir.BinaryOp(_, "&&" | "||", test):
                self._visit(test, diverged, loops)
                for branch in list(children(node))[1:]:
                    self._visit(branch, diverged or self._differs(test), loops)
                return
            case ir.For(condition=test) | ir.DoWhile(condition=test) | ir.Switch(value=test):
                diverged = diverged or id(node) in self.varying or self._differs(test)
                loops = (*loops, node)
        for child in children(node):
            self._visit(child, diverged, loops)
        match node:
            case ir.Declare(variable, new) | ir.Assign(_, variable, new):
                if (root := _root(variable)) and (diverged or self._differs(new) or self._differs(variable)):
                    self.varying.add(root)
            case ir.Increment(_, place):
                if (root := _root(place)) and (diverged or self._differs(place)):
                    self.varying.add(root)
            case ir.Break() if diverged:
                self.varying.add(id(loops[-1]))
            case ir.Continue() if diverged:
                self.varying.add(id([loop for loop in loops if not isinstance(loop, ir.Switch)][-1]))
            case ir.Return(result):
                if diverged or self._differs(result):
                    self.varying.add((self._name, "result"))
                if diverged:
                    self._some_returned = True
                    self.varying.update(map(id, loops))
            case ir.FunctionCall(_, name, arguments):
                if diverged:
                    self.varying.add((name, "calls"))
                given = zip(self._functions[name].parameters, arguments, strict=True)
                self.varying.update(parameter for parameter, argument in given if self._differs(argument))
            case ir.Barrier() if diverged:
                self.barrier = self.barrier or node
