"""Runs expressions on symbols."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod

from pipeline.ir.footprints.sets.integers import COMPARISONS, LONG, bits_of
from pipeline.ir.footprints.trace.arithmetic import arithmetic, builtin_value, converted, is_integer_vector, unknown_of
from pipeline.ir.footprints.trace.memory import AccessRecorder, ByteRun
from pipeline.ir.footprints.trace.states import Address, Symbolic, TraceState, chosen, joined, narrowed
from pipeline.ir.footprints.trace.symbolic import ExpressionPool
from pipeline.ir.footprints.trace.variables import escaping, is_padded, size_of, variable_of
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import children
from pipeline.ir.kernel.types import INT, Pointer, Record, Type, is_integer, is_vector
from pipeline.support.dtypes import Numeric

_VECTOR_ACCESS = re.compile(r"v(?P<verb>load|store)(?P<aligned>a?)(_half)?(?P<lanes>\d*)(_rt[enpz])?")
_IMAGE_ACCESS = re.compile(r"(read|write)_image(f|h|i|ui)")


class ExpressionTracer(ABC):
    """A value that cannot be followed is a new unknown, so all that is recorded is true."""

    def __init__(self, module: ir.Module) -> None:
        self.pool = ExpressionPool()
        self.memory = AccessRecorder(self.pool)
        self.state = TraceState((), {})
        self.steps = 0
        self._escaping = escaping(module)
        self._constants: dict[ir.Variable, Symbolic] = {}
        self._fields: dict[tuple[ir.Variable, str], ir.Expr] = {}

    @abstractmethod
    def call(self, name: str, arguments: list[Symbolic]) -> Symbolic:
        """Run one of the module's functions."""

    def declare(self, declaration: ir.Declare) -> None:
        variable = declaration.variable
        initial = self.value(declaration.initial) if declaration.initial else None
        self.memory.address_of(variable)
        if variable.space == "constant" and is_integer(variable.type):
            self._constants[variable] = initial
        self.bind(variable, initial)

    def bind(self, variable: ir.Variable, value: Symbolic) -> None:
        if variable.space == "private" and not variable.volatile and variable not in self._escaping:
            self.state.values[variable] = value or unknown_of(self.pool, variable.type)

    def condition(self, expression: ir.Expr) -> ir.Expr:
        value = self.value(expression)
        return self.pool.truth(value) if isinstance(value, ir.Expr) else self.pool.unknown_truth()

    def integer(self, expression: ir.Expr) -> ir.Expr:
        value = self.value(expression)
        return value if isinstance(value, ir.Expr) else self.pool.unknown(LONG)

    def value(self, expression: ir.Expr) -> Symbolic:
        """Record what it does. An integer's value is never None."""
        self.steps += 1
        return self._value(expression) or unknown_of(self.pool, expression.type)

    def _value(self, node: ir.Expr) -> Symbolic:
        pool, type = self.pool, node.type
        match node:
            case ir.Load(_, place):
                return self._load(place)
            case ir.Number() if is_integer(type):
                return pool.number(int(node.value), type)
            case ir.Convert(_, operand):
                return converted(pool, self.value(operand), type)
            case ir.Reinterpret(_, operand):
                value = self.value(operand)
                return converted(pool, value, type) if is_integer(operand.type) and is_integer(type) else None
            case ir.BinaryOp(_, "&&" | "||" as operator, left, right) if not is_vector(type):
                first = self.condition(left)
                outside = self._enter(first if operator == "&&" else pool.negation(first))
                second = self.condition(right)
                self._rejoin(outside, first if operator == "||" else pool.negation(first))
                return pool.all_of([first, second]) if operator == "&&" else pool.either(first, second)
            case ir.BinaryOp(_, operator, left, right):
                one, other = self.value(left), self.value(right)
                return other if operator == "," else self._binary(operator, type, one, other)
            case ir.UnaryOp(_, "!", operand) if not is_vector(type):
                return pool.negation(self.condition(operand))
            case ir.UnaryOp(_, "+" | "-" | "~" as operator, operand):
                value, minuend = self.value(operand), converted(pool, pool.number(-(operator == "~")), type)
                return value if operator == "+" else arithmetic(pool, "-", type, minuend, value)
            case ir.Ternary(_, condition, then, otherwise) if not is_vector(condition.type):
                return self._choice(self.condition(condition), then, otherwise)
            case ir.Assign(_, place, operand, operator):
                return self._update(place, operator, self.value(operand), operand.type)[1]
            case ir.Increment(_, place, by, gives_old_value):
                common = type if is_vector(type) or (is_integer(type) and bits_of(type) >= 32) else INT
                before, after = self._update(place, "+", converted(pool, pool.number(by), common), common)
                return before if gives_old_value else after
            case ir.AddressOf(_, place):
                run = self._place(place)
                is_lane = isinstance(place, ir.Element | ir.Swizzle) and is_vector(place.base.type)
                return self.memory.moved(run.address, pool.false, None) if is_lane else run.address
            case ir.WorkItemQuery(_, query, axis):
                number = self.value(axis)
                is_known = isinstance(number, ir.Number) and number.value in (0, 1, 2)
                return pool.query(type, query, int(number.value)) if is_known else None  # type: ignore[union-attr]
            case ir.FunctionCall(_, name, arguments):
                return self.call(name, [self.value(each) for each in arguments])
            case ir.BuiltinCall():
                return self._builtin(node)
            case ir.Swizzle(_, base, lanes):
                return _lanes_of(self.value(base), lanes)
            case ir.OpaqueValue():
                return None
        values = [self.value(part) for part in children(node) if isinstance(part, ir.Expr)]
        self.memory.barriers += isinstance(node, ir.Barrier)
        if isinstance(node, ir.Construct) and is_integer_vector(type):
            parts = [lane for part in values for lane in (part if isinstance(part, list) else [part])]
            return [lane for lane in parts if isinstance(lane, ir.Expr)] if len(parts) == type.lanes else None
        return None

    def _binary(self, operator: str, type: Type, left: Symbolic, right: Symbolic) -> Symbolic:
        if isinstance(type, Pointer):
            if not (isinstance(left, Address) and isinstance(right, ir.Expr)):
                return None
            size = size_of(type.target)
            return self.memory.moved(left, right, size if operator == "+" or size is None else -size)
        value = arithmetic(self.pool, operator, type, left, right)
        return self.pool.unknown_truth() if not value and operator in COMPARISONS and type == INT else value

    # Branches within an expression

    def _enter(self, condition: ir.Expr) -> TraceState:
        outside = self.state
        self.state = TraceState((*outside.path, condition), dict(outside.values))
        return outside

    def _rejoin(self, outside: TraceState, skipped: ir.Expr) -> None:
        both = joined(self.pool, self.state, narrowed(self.pool, outside, skipped))
        self.state = TraceState(outside.path, (both or outside).values)

    def _choice(self, condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> Symbolic:
        outside = self._enter(condition)
        first, after_first = self.value(then), self.state
        self.state = outside
        self._enter(self.pool.negation(condition))
        second = self.value(otherwise)
        self.state = TraceState(outside.path, (joined(self.pool, after_first, self.state) or outside).values)
        return chosen(self.pool, condition, first, second)

    # Places

    def _load(self, place: ir.Expr) -> Symbolic:
        if not isinstance(place, ir.Variable) or place not in self.state.values:
            self.memory.record(self._place(place), self.state.path, reads=True, writes=False)
        return self._held_in(place)

    def _held_in(self, place: ir.Expr) -> Symbolic:
        if isinstance(place, ir.Swizzle):
            return _lanes_of(self._held_in(place.base), place.lanes)
        if isinstance(place, ir.Member) and isinstance(place.base, ir.Variable):
            return self._fields.get((place.base, place.name))
        return self.state.values.get(place, self._constants.get(place)) if isinstance(place, ir.Variable) else None

    def _update(self, place: ir.Expr, operator: str, operand: Symbolic, common: Type) -> tuple[Symbolic, Symbolic]:
        """The place's value before and after."""
        self.memory.record(self._place(place), self.state.path, reads=bool(operator), writes=True)
        before, after = self._held_in(place), operand
        if operator and isinstance(place.type, Pointer):
            after = self._binary(operator, place.type, before, operand)
        elif operator:
            if operator in ("<<", ">>"):
                common = INT if is_integer(place.type) and bits_of(place.type) < 32 else place.type
            result = arithmetic(self.pool, operator, common, converted(self.pool, before, common), operand)
            after = converted(self.pool, result, place.type)
        after = after or unknown_of(self.pool, place.type)
        if variable := variable_of(place):
            whole = self.state.values.get(variable)
            if isinstance(place, ir.Swizzle) and place.base is variable and place.lanes and isinstance(whole, list):
                changed = dict(zip(place.lanes, after if isinstance(after, list) else [after], strict=True))
                self.bind(variable, [changed.get(lane, old) for lane, old in enumerate(whole)])  # type: ignore[misc]
            else:
                self.bind(variable, after if place is variable else None)
        return before, after

    def _place(self, place: ir.Expr) -> ByteRun:
        memory = self.memory
        match place:
            case ir.Variable():
                address = memory.address_of(place)
            case ir.Element(_, base) | ir.Swizzle(_, base) if is_vector(base.type):
                # A compiler may load and store the whole vector for one lane.
                vector = self._place(base)
                if isinstance(place, ir.Element):
                    self.value(place.index)
                return vector._replace(partial=True)
            case ir.Element(_, base, index):
                is_pointer = isinstance(base.type, Pointer)
                start = memory.target_of(self.value(base), base.type) if is_pointer else self._place(base).address
                address = memory.moved(start, self.integer(index), size_of(place.type))
            case ir.Member(_, ir.Expr(Record(_, fields)) as base, name):
                offset = next(field.offset for field in fields if field.name == name)
                address = memory.moved(self._place(base).address, self.pool.number(offset), 1)
            case _:
                self.value(place)
                address = memory.nowhere()
        return ByteRun(address, size_of(place.type), is_padded(place.type), place.location)

    def _builtin(self, call: ir.BuiltinCall) -> Symbolic:
        name, memory = call.name, self.memory
        values = [self.value(each) for each in call.arguments]
        memory.barriers += name == "work_group_barrier"
        if _IMAGE_ACCESS.fullmatch(name) and isinstance(values[0], Address):
            memory.record_image_call(call, values[0], self.state.path)
        for position, (argument, value) in enumerate(zip(call.arguments, values, strict=True)):
            if not isinstance(type := argument.type, Pointer) or isinstance(argument, ir.StringLiteral):
                continue
            address, size = memory.target_of(value, type), size_of(type.target)
            if size and (access := _VECTOR_ACCESS.fullmatch(name)) and isinstance(count := values[-2], ir.Expr):
                lanes, stores = int(access["lanes"] or 1), access["verb"] == "store"
                is_widened = lanes == 3 and bool(access["aligned"])
                address = memory.moved(address, count, size * (lanes + is_widened))
                run = ByteRun(address, size * lanes, False, call.location)
                memory.record(run, self.state.path, reads=not stores, writes=stores)
            elif size and name == "async_work_group_copy" and position < 2 and isinstance(count := values[2], ir.Expr):
                element = self.pool.unknown(count.type)
                run = ByteRun(memory.moved(address, element, size), size, True, call.location)
                path = (*self.state.path, self.pool.binary("<", INT, element, count))
                memory.record(run, path, reads=position == 1, writes=position == 0)
            elif name.startswith(("atomic_", "atom_")):
                run = ByteRun(address, size, True, call.location)
                memory.record(run, self.state.path, True, writes="load" not in name, atomic=position == 0)
            else:
                run = ByteRun(address, None, True, call.location)
                memory.record(run, self.state.path, True, writes=not type.const and type.space != "constant")
        return builtin_value(self.pool, name, call.type, values) if isinstance(call.type, Numeric) else None


def _lanes_of(vector: Symbolic, lanes: tuple[int, ...]) -> Symbolic:
    if not isinstance(vector, list) or not lanes or max(lanes) >= len(vector):
        return None
    return vector[lanes[0]] if len(lanes) == 1 else [vector[lane] for lane in lanes]
