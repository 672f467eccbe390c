"""Finds a product that a rewritten kernel would work out once, where the original may have worked it out twice.

A compiler contracts a product into its sum only if nothing else uses it. Two loads that a rewriting turns into one
can make two products one, and so change their rounding. Nothing tells whether the compiler would have seen by itself
that their indices are equal, unless they are written alike.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Set
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

from pipeline.ir.footprints.trace.variables import assigned_in, escaping, variable_of
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import children, find, walk
from pipeline.ir.kernel.types import Pointer
from pipeline.planner.linking.bodies import KernelBody
from pipeline.planner.linking.options import is_float
from pipeline.planner.linking.refusal import Refusal

ElementOf = Callable[[ir.Element], Hashable | None]  # equal for the loads that become one; None for one that stays
_Meanings = dict[ir.Variable | str, tuple[ir.Expr, ...]]
_Holder = ir.Variable | str | None  # a variable, a function's result, or all that pointers may change
_Spelling = tuple[Hashable, int]  # an element, and the number of a load of it as written


def check_products(body: KernelBody, element_of: ElementOf) -> None:
    """Each function must have one caller. Raises Refusal."""
    module = body.module
    meanings = _meanings(module)
    as_written, as_rewritten = _Numbering(meanings, lambda _: None), _Numbering(meanings, element_of)

    def spelling_of(node: ir.Node) -> _Spelling | None:
        if isinstance(node, ir.Element) and (element := element_of(node)) is not None:
            return element, as_written.number(node)
        return None

    if not _respelt(set(filter(None, map(spelling_of, walk(module))))):
        return
    origins = _Origins(module, meanings, spelling_of)
    products = [
        _Product(each, as_written.number(each), *(origins.of(side, as_rewritten) for side in (each.left, each.right)))
        for each in _products(module)
    ]
    # In a loop, one product may be of another element in each pass.
    has_loops = any(isinstance(node, ir.For | ir.DoWhile) for node in walk(module))
    of_loads = [each for each in products if each.spellings]
    for first, second in (combinations_with_replacement if has_loops else combinations)(of_loads, 2):
        if first.may_merge_with(second):
            reason = f"{body.name} may have one product twice, with its indices written in two ways"
            raise Refusal(reason, second.node.location)


def _products(module: ir.Module) -> Iterator[ir.BinaryOp]:
    for node in walk(module):
        match node:
            case ir.BinaryOp(type, "*") if is_float(type):
                yield node
            case ir.Assign(type, place, value, "*") if is_float(value.type):
                yield ir.BinaryOp(type, "*", ir.Load(type, place), value, location=node.location)


def _respelt(spellings: Set[_Spelling]) -> bool:
    return len({element for element, _ in spellings}) < len(spellings)


class _Factor(NamedTuple):
    number: int  # once it is rewritten
    spellings: frozenset[_Spelling]  # the loads that it may be made from
    changes: bool  # it reads something that is assigned to, so its number does not tell its value

    def may_equal(self, other: _Factor) -> bool:
        if self.number == other.number:
            return True
        own, others = ({element for element, _ in each.spellings} for each in (self, other))
        return (self.changes or other.changes) and (bool(own & others) or own == others)


class _Product(NamedTuple):
    node: ir.BinaryOp
    written: int
    left: _Factor
    right: _Factor

    @property
    def spellings(self) -> frozenset[_Spelling]:
        return self.left.spellings | self.right.spellings

    def may_merge_with(self, other: _Product) -> bool:
        orders = (other.left, other.right), (other.right, other.left)
        return (
            (self.written != other.written or self.left.changes or self.right.changes)
            and any(self.left.may_equal(left) and self.right.may_equal(right) for left, right in orders)
            and _respelt(self.spellings | other.spellings)
        )


class _Origins:
    """Follows a value back to its loads, through every assignment to each thing that it reads."""

    def __init__(
        self, module: ir.Module, meanings: _Meanings, spelling_of: Callable[[ir.Node], _Spelling | None]
    ) -> None:
        self._spelling_of, self._escaping = spelling_of, escaping(module)
        self._changing: set[_Holder] = {None}
        self._given: dict[_Holder, list[ir.Expr]] = defaultdict(list)
        for name, value in _first_values(module):
            self._given[self._holder(name) if isinstance(name, ir.Variable) else name].append(value)
        for each in find(module, ir.Assign):
            self._given[self._holder(each.place)].append(each.value)
            self._changing.add(self._holder(each.place))
        # A part of an array or a record, and one of several results, is not told by its number either.
        self._changing |= {name for name, values in meanings.items() if len(values) > 1 or _is_composed(values)}

    def of(self, value: ir.Expr, numbering: _Numbering) -> _Factor:
        spellings, holders, pending = set(), set[_Holder](), list[ir.Node]([value])
        while pending:
            node = pending.pop()
            if spelling := self._spelling_of(node):
                spellings.add(spelling)
                continue
            pending += children(node)
            for holder in set(self._read_by(node)) - holders:
                holders.add(holder)
                pending += self._given[holder]
        return _Factor(numbering.number(value), frozenset(spellings), bool(holders & self._changing))

    def _read_by(self, node: ir.Node) -> Iterator[_Holder]:
        match node:
            case ir.Variable():
                yield self._holder(node)
            case ir.FunctionCall(_, name):
                yield name
            case ir.Element(_, ir.Expr(Pointer() as pointer)):
                if pointer.space in ("private", "generic") or not (pointer.const or pointer.space == "constant"):
                    yield None

    def _holder(self, place: ir.Expr) -> _Holder:
        variable = variable_of(place)
        return None if variable in self._escaping else variable


def _is_composed(values: tuple[ir.Expr, ...]) -> bool:
    return any(isinstance(value, ir.Construct) for value in values)


def _first_values(module: ir.Module) -> Iterator[tuple[ir.Variable | str, ir.Expr]]:
    """What each variable and parameter starts with, and what each function may return, by its name."""
    functions = {each.name: each for each in module.functions}
    for node in walk(module):
        match node:
            case ir.Declare(variable, ir.Expr() as initial):
                yield variable, initial
            case ir.FunctionCall(_, name, arguments):
                yield from zip(functions[name].parameters, arguments, strict=True)
                yield from ((name, each.value) for each in find(functions[name], ir.Return) if each.value)


def _meanings(module: ir.Module) -> _Meanings:
    """The first values of all that never changes."""
    changing = {*assigned_in(module), *escaping(module)}
    meanings: _Meanings = {}
    for name, value in _first_values(module):
        if name not in changing:
            meanings[name] = (*meanings.get(name, ()), value)
    return meanings


class _Numbering:
    """Gives equal numbers to expressions that are written alike, but for the order and the signs of factors."""

    def __init__(self, meanings: _Meanings, element_of: ElementOf) -> None:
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
