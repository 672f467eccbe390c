"""Builds pure integer expressions. Equal ones are one object, so they are compared and looked up by identity."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

from pipeline.ir.footprints.sets.integers import COMPARISONS, LONG, ULONG, bits_of, wrapped
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import BOOL, INT, Type
from pipeline.support.dtypes import Numeric

_MOST_WEIGHT = 2400
_MOST_HEIGHT = 48


class _Measures(NamedTuple):
    weight: int  # how many nodes it has as a tree
    height: int
    variables: frozenset[ir.Variable]


class ExpressionPool:
    """An expression that would grow too large to evaluate quickly is an unknown instead."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[object, ...], ir.Expr] = {}
        self._measures: dict[int, _Measures] = {}
        self.created: list[ir.Variable] = []
        self.true, self.false = self.number(1), self.number(0)

    def variables_in(self, *expressions: ir.Expr) -> set[ir.Variable]:
        return set().union(*(self._measures[id(each)].variables for each in expressions))

    def number(self, value: int, type: Numeric = INT) -> ir.Expr:
        return self._node(ir.Number, type, wrapped(value, type))

    def unknown(self, type: Type, name: str = "unknown") -> ir.Load:
        variable = ir.Variable(type, name)
        self.created.append(variable)
        load = ir.Load(type, variable)
        self._nodes[(variable,)] = load
        self._measures[id(load)] = _Measures(1, 1, frozenset([variable]))
        return load

    def query(self, type: Type, query: ir.Query, axis: int) -> ir.Expr:
        return self._node(ir.WorkItemQuery, type, query, self.number(axis))

    def convert(self, value: ir.Expr, type: Numeric) -> ir.Expr:
        if value.type == type:
            return value
        if isinstance(value, ir.Number):
            return self.number(int(value.value), type)
        return self._node(ir.Convert, type, value)

    def binary(self, operator: str, type: Type, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        return self._node(ir.BinaryOp, type, operator, left, right)

    def call(self, name: str, type: Type, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        """`min`, `max` or `mul24`."""
        return self._node(ir.BuiltinCall, type, name, (left, right))

    def choice(self, condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
        if then is otherwise or isinstance(condition, ir.Number):
            return otherwise if condition is self.false else then
        return self._node(ir.Ternary, then.type, condition, then, otherwise)

    def advanced(self, offset: ir.Expr, count: ir.Expr, stride: int) -> ir.Expr:
        """`offset + count * stride`, which wraps around as an address does."""
        if isinstance(count, ir.Number):
            distance = self.number(int(count.value) * stride, ULONG)
        else:
            distance = self.binary("*", ULONG, self.convert(count, ULONG), self.number(stride, ULONG))
        start = self.number(0, ULONG)
        return (
            offset if distance is start else distance if offset is start else self.binary("+", ULONG, offset, distance)
        )

    # Conditions

    def truth(self, value: ir.Expr) -> ir.Expr:
        """1 where `value` is not zero, and otherwise 0."""
        match value:
            case ir.Number():
                return self.true if value.value else self.false
            case ir.Convert(type, operand) if type == BOOL or bits_of(type) >= bits_of(operand.type):
                return self.truth(operand)
            case ir.UnaryOp() | ir.BinaryOp(_, "&&" | "||"):
                return value
            case ir.BinaryOp(_, operator) if operator in COMPARISONS:
                return value
        assert isinstance(value.type, Numeric)
        return self.binary("!=", INT, value, self.number(0, value.type))

    def unknown_truth(self) -> ir.Expr:
        return self.truth(self.unknown(BOOL))

    def negation(self, condition: ir.Expr) -> ir.Expr:
        if isinstance(condition, ir.Number):
            return self.false if condition.value else self.true
        return condition.operand if isinstance(condition, ir.UnaryOp) else self._node(ir.UnaryOp, INT, "!", condition)

    def all_of(self, conditions: Iterable[ir.Expr]) -> ir.Expr:
        return reduce(lambda left, right: self._logical("&&", self.true, left, right), conditions, self.true)

    def either(self, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        return self._logical("||", self.false, left, right)

    def _logical(self, operator: str, neutral: ir.Expr, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        if left is neutral or right is neutral or left is right:
            return right if left is neutral else left
        is_opposite = any(isinstance(a, ir.UnaryOp) and a.operand is b for a, b in ((left, right), (right, left)))
        if is_opposite or isinstance(left, ir.Number) or isinstance(right, ir.Number):
            return self.negation(neutral)
        return self.binary(operator, INT, left, right)

    def step_of(self, following: ir.Expr, counter: ir.Load, varying: set[ir.Variable]) -> ir.Expr | None:
        """What `following` adds to `counter`, up to wrap-around, if that depends on nothing in `varying`."""
        step = self.number(0, ULONG)
        while following is not counter:
            match following:
                case ir.Convert(type, operand) if bits_of(type) >= bits_of(counter.type) > 1:
                    following = operand
                case ir.BinaryOp(_, "+" | "-" as sign, left, right) if not self.variables_in(right) & varying:
                    step, following = self.advanced(step, right, 1 if sign == "+" else -1), left
                case ir.BinaryOp(_, "+", left, right) if not self.variables_in(left) & varying:
                    step, following = self.advanced(step, left, 1), right
                case _:
                    return None
        return self.convert(step, LONG)

    def _node(self, kind: Any, type: Type, *fields: Any) -> ir.Expr:
        flat = [part for field in fields for part in (field if isinstance(field, tuple) else (field,))]
        key = (kind, type, *(id(part) if isinstance(part, ir.Expr) else part for part in flat))
        if key not in self._nodes:
            parts = [self._measures[id(part)] for part in flat if isinstance(part, ir.Expr)]
            weight = 1 + sum(part.weight for part in parts)
            height = 1 + max((part.height for part in parts), default=0)
            if weight > _MOST_WEIGHT or height > _MOST_HEIGHT:
                return self.unknown(type)
            node = self._nodes[key] = kind(type, *fields)
            variables = frozenset[ir.Variable]().union(*(part.variables for part in parts))
            self._measures[id(node)] = _Measures(weight, height, variables)
        return self._nodes[key]
