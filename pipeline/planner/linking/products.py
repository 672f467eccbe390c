"""Finds a product that a rewritten kernel would work out once, where the original may have worked it out twice.

A compiler contracts a product into its sum only if nothing else uses it. Two loads that a rewriting turns into one
can make two products one, and so change their rounding. Nothing tells whether the compiler would have seen by itself
that their indices are equal, unless they are written alike.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from pipeline.ir.footprints.trace.variables import assigned_in, escaping
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find, walk
from pipeline.planner.linking.bodies import KernelBody
from pipeline.planner.linking.options import is_float
from pipeline.planner.linking.refusal import Refusal

ElementOf = Callable[[ir.Element], Hashable | None]  # equal for the loads that become one; None for one that stays


def check_products(body: KernelBody, element_of: ElementOf) -> None:
    """Each function must have one caller. Raises Refusal."""
    meanings = _meanings(body.module)
    as_written, as_rewritten = _Numbering(meanings, lambda _: None), _Numbering(meanings, element_of)
    seen: dict[int, int] = {}
    for product in find(body.module, ir.BinaryOp):
        if product.operator == "*" and is_float(product.type):
            written = as_written.number(product)
            if seen.setdefault(as_rewritten.number(product), written) != written:
                reason = f"{body.name} has one product twice, with its indices written in two ways"
                raise Refusal(reason, product.location)


def _meanings(module: ir.Module) -> dict[ir.Variable | str, tuple[ir.Expr, ...]]:
    """What each unchanging variable holds, and what each function may return, by its name."""
    functions, changing = {each.name: each for each in module.functions}, {*assigned_in(module), *escaping(module)}
    meanings: dict[ir.Variable | str, tuple[ir.Expr, ...]] = {}
    for node in walk(module):
        match node:
            case ir.Declare(variable, ir.Expr() as initial) if variable not in changing:
                meanings[variable] = (initial,)
            case ir.FunctionCall(_, name, arguments):
                given = zip(functions[name].parameters, arguments, strict=True)
                meanings |= {parameter: (argument,) for parameter, argument in given if parameter not in changing}
                meanings[name] = tuple(each.value for each in find(functions[name], ir.Return) if each.value)
    return meanings


class _Numbering:
    """Gives equal numbers to expressions that are written alike, but for the order and the signs of factors."""

    def __init__(self, meanings: dict[ir.Variable | str, tuple[ir.Expr, ...]], element_of: ElementOf) -> None:
        self._meanings, self._element_of = meanings, element_of
        self._numbers: dict[Hashable, int] = {}
        self._named: dict[ir.Variable | str, int] = {}

    def number(self, node: ir.Node) -> int:
        match node:
            case ir.Load(_, ir.Variable() as name) | ir.FunctionCall(_, name) if name in self._meanings:
                return self._of_name(name)
            case ir.UnaryOp(type, "-", operand) if is_float(type):
                return self.number(operand)
            case ir.Element() if (element := self._element_of(node)) is not None:
                key: Hashable = element
            case ir.BinaryOp(_, "*" | "+" as operator, left, right):
                key = operator, frozenset(map(self.number, (left, right)))
            case ir.Variable():
                key = node
            case _:
                key = self._of_field((node.__class__.__name__, *node.fields()))
        return self._numbers.setdefault(key, len(self._numbers))

    def _of_name(self, name: ir.Variable | str) -> int:
        if name not in self._named:
            self._named[name] = self._numbers.setdefault(name, len(self._numbers))  # its value may name itself
            numbers = tuple(map(self.number, self._meanings[name]))
            several = self._numbers.setdefault(("any of", numbers), len(self._numbers))
            self._named[name] = numbers[0] if len(numbers) == 1 else several
        return self._named[name]

    def _of_field(self, field: Hashable) -> Hashable:
        if isinstance(field, ir.Node):
            return self.number(field)
        return tuple(map(self._of_field, field)) if isinstance(field, tuple) else field
