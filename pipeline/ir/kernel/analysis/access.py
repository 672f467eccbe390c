"""Which pointer parameters a function may read or write through.

Pointers are followed through expressions, variables and calls, whatever the order of the statements. A use that is not
understood *escapes*: it counts as a read and a write. So a pointer that comes back from memory or from an integer
needs no tracking: it escaped on its way there.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from enum import Flag, auto
from typing import TypeAlias

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.calls import CallGraph
from pipeline.ir.kernel.traversal import children
from pipeline.ir.kernel.types import BOOL, VOID, Pointer


class PointerUse(Flag):
    NONE = 0
    READ = auto()
    WRITE = auto()
    RETURN = auto()
    ESCAPE = READ | WRITE


_TESTS = ("==", "!=", "<", "<=", ">", ">=", "&&", "||")
_READING_BUILTINS = re.compile(r"vloada?(_half)?\d*|prefetch|printf")
_WRITING_BUILTINS = re.compile(r"vstorea?(_half)?\d*(_rt[enpz])?|sincos|fract|modf|frexp|remquo|lgamma_r")
_COPYING_BUILTINS = ("async_work_group_copy", "async_work_group_strided_copy")

# The variables whose pointers an address may have come from.
_Origins: TypeAlias = tuple[ir.Variable, ...]


def pointer_uses(calls: CallGraph) -> dict[str, tuple[PointerUse, ...]]:
    """For each function, what it may do through each of its parameters."""
    known: dict[str, tuple[PointerUse, ...]] = {}
    for function in calls.callees_first(*calls.functions):
        flow = _PointerFlow(known)
        flow.statement(function.body)
        known[function.name] = tuple(map(flow.use_of, function.parameters))
    return known


class _PointerFlow:
    """Within one function."""

    def __init__(self, callees: Mapping[str, tuple[PointerUse, ...]]) -> None:
        self._callees = callees
        self._uses: dict[ir.Variable, PointerUse] = defaultdict(lambda: PointerUse.NONE)
        self._receivers: dict[ir.Variable, set[ir.Variable]] = defaultdict(set)

    def use_of(self, variable: ir.Variable) -> PointerUse:
        use, aliases = PointerUse.NONE, [variable]
        for alias in aliases:
            if alias.space != "private" or not isinstance(alias.type, Pointer):
                return PointerUse.ESCAPE
            use |= self._uses[alias]
            aliases += self._receivers[alias].difference(aliases)
        return use

    def statement(self, statement: ir.Node) -> None:
        if isinstance(statement, ir.Declare):
            if statement.initial:
                self._hand(self._value(statement.initial), statement.variable)
        elif isinstance(statement, ir.Return) and statement.value:
            self._mark(self._value(statement.value), PointerUse.RETURN)
        else:
            for child in children(statement):
                if isinstance(child, ir.Expr):
                    self._value(child)  # it is only tested, or dropped
                else:
                    self.statement(child)

    def _value(self, expression: ir.Expr) -> _Origins:
        match expression:
            case ir.Load(_, ir.Variable() as variable) | ir.Increment(_, ir.Variable() as variable):
                return (variable,) if isinstance(variable.type, Pointer) else ()
            case ir.Load(_, place):
                self._mark(self._place(place), PointerUse.READ)
            case ir.Increment(_, place):
                self._mark(self._place(place), PointerUse.ESCAPE)
            case ir.Assign(_, ir.Variable() as variable, value, operator):
                origins = self._value(value)
                self._hand(origins, variable)
                return (variable,) if operator and isinstance(variable.type, Pointer) else origins
            case ir.Assign(_, place, value, operator):
                self._mark(self._value(value), PointerUse.ESCAPE)
                self._mark(self._place(place), PointerUse.ESCAPE if operator else PointerUse.WRITE)
            case ir.AddressOf(_, place) if not isinstance(place, ir.Variable):
                return self._place(place)
            case ir.Convert(Pointer(), operand):
                return self._value(operand)
            case ir.Convert(type, operand) if type in (VOID, BOOL):
                self._value(operand)
            case ir.UnaryOp(_, "!", operand):
                self._value(operand)
            case ir.BinaryOp(type, operator, left, right):
                first, second = self._value(left), self._value(right)
                if operator == ",":
                    return second
                if isinstance(type, Pointer):
                    return first + second
                self._mark(first + second, PointerUse.NONE if operator in _TESTS else PointerUse.ESCAPE)
            case ir.Ternary(_, condition, then, otherwise):
                self._value(condition)
                return self._value(then) + self._value(otherwise)
            case ir.FunctionCall() | ir.BuiltinCall():
                return self._call(expression)
            case ir.Variable():
                self._mark((expression,), PointerUse.ESCAPE)
            case _:
                self._let_escape(expression)
        return ()

    def _place(self, place: ir.Expr) -> _Origins:
        """The members and lanes of an element lie in the same memory."""
        if isinstance(place, ir.Element):
            self._mark(self._value(place.index), PointerUse.ESCAPE)
        if isinstance(place, ir.Element | ir.Member | ir.Swizzle):
            return self._value(place.base) if isinstance(place.base.type, Pointer) else self._place(place.base)
        return () if isinstance(place, ir.Variable) else self._value(place)

    def _call(self, call: ir.FunctionCall | ir.BuiltinCall) -> _Origins:
        returned: _Origins = ()
        for position, argument in enumerate(call.arguments):
            if origins := self._value(argument):
                if isinstance(call, ir.BuiltinCall):
                    use = _use_by_builtin(call.name, position)
                else:  # a recursive call finds nothing known
                    use = self._callees[call.name][position] if call.name in self._callees else PointerUse.ESCAPE
                self._mark(origins, use & PointerUse.ESCAPE)
                returned += origins if PointerUse.RETURN in use else ()
        return returned

    def _let_escape(self, expression: ir.Expr) -> None:
        for child in children(expression):
            if isinstance(child, ir.Expr):
                self._mark(self._value(child), PointerUse.ESCAPE)
            else:
                self.statement(child)

    def _hand(self, origins: _Origins, receiver: ir.Variable) -> None:
        for origin in origins:
            self._receivers[origin].add(receiver)

    def _mark(self, origins: _Origins, use: PointerUse) -> None:
        for origin in origins:
            self._uses[origin] |= use


def _use_by_builtin(name: str, position: int) -> PointerUse:
    if _READING_BUILTINS.fullmatch(name):
        return PointerUse.READ
    if _WRITING_BUILTINS.fullmatch(name):
        return PointerUse.WRITE
    if name in _COPYING_BUILTINS:
        return PointerUse.WRITE if position == 0 else PointerUse.READ
    return PointerUse.ESCAPE
