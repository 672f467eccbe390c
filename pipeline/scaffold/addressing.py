"""The form of a kernel's addresses and tests: which ids and arguments they are made of."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline.ir.footprints.accesses import MemoryAccess, accesses_of
from pipeline.ir.footprints.sets.integers import COMPARISONS
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find, walk
from pipeline.ir.kernels import Kernel

_IDS = ("global_id", "local_id", "group_id")


class Addressing:
    """Only accesses to arguments, at addresses that do not come from data. A loop's counter stands for its parts."""

    def __init__(self, kernel: Kernel) -> None:
        traced = accesses_of(kernel.footprint)
        accesses = [access for access in traced.accesses if access.storage.nbytes is None]
        self._scalars = {each for each in traced.scalars if each.name.isidentifier()}  # not lanes or fields
        loops = dict.fromkeys(loop for access in accesses for loop in access.loops)
        self._counters = {each.variable: each for loop in loops for each in loop.counters if each.step}
        self.accesses: list[MemoryAccess] = [access for access in accesses if self._is_known(access.offset)]
        conditions = (loop.condition for loop in dict.fromkeys(loop for each in self.accesses for loop in each.loops))
        # Each as its two sides, the lesser first.
        self.loop_tests = [test for each in conditions if self._is_known(each) for test in _comparisons(each)]
        steps = {id(step): step for access in accesses for step in access.path}
        tests = (step if isinstance(step, ir.Expr) else step.condition for step in steps.values())
        self.tests = [test for each in tests for test in _comparisons(each) if all(map(self._is_known, test))]

    def offsets(self, pointer: str | None = None) -> list[ir.Expr]:
        return [access.offset for access in self.accesses if pointer in (None, access.storage.name)]

    def parts(self, expression: ir.Expr) -> Iterator[ir.Node]:
        for node in walk(expression):
            yield node
            if isinstance(node, ir.Variable) and (counter := self._counters.get(node)) and counter.step:
                yield from self.parts(counter.start)
                yield from self.parts(counter.step)

    def products(self, expression: ir.Expr) -> Iterator[tuple[ir.Expr, ir.Expr]]:
        return filter(None, map(factors_of, self.parts(expression)))

    def axes(self, expression: ir.Expr) -> set[int]:
        queries = (node for node in self.parts(expression) if isinstance(node, ir.WorkItemQuery))
        return {int(each.axis.value) for each in queries if each.query in _IDS and isinstance(each.axis, ir.Number)}

    def counters(self, expression: ir.Expr) -> set[ir.Node]:
        return {node for node in self.parts(expression) if isinstance(node, ir.Variable) and node in self._counters}

    def moves(self, expression: ir.Expr) -> bool:
        return bool(self.axes(expression) or self.counters(expression))

    def arguments(self, expression: ir.Expr) -> tuple[str, ...]:
        variables = (node for node in self.parts(expression) if isinstance(node, ir.Variable))
        return tuple(dict.fromkeys(variable.name for variable in variables if variable in self._scalars))

    def _is_known(self, expression: ir.Expr) -> bool:
        variables = (node for node in self.parts(expression) if isinstance(node, ir.Variable))
        return all(variable in self._scalars or variable in self._counters for variable in variables)


def factors_of(node: ir.Node) -> tuple[ir.Expr, ir.Expr] | None:
    match node:
        case ir.BinaryOp(_, "*", left, right) | ir.BuiltinCall(_, "mul24", (left, right)):
            return left, right
    return None


def _comparisons(condition: ir.Expr) -> Iterator[tuple[ir.Expr, ir.Expr]]:
    for node in find(condition, ir.BinaryOp):
        if node.operator in COMPARISONS:
            yield (node.right, node.left) if ">" in node.operator else (node.left, node.right)
