"""Evaluates expressions."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from pipeline.ir.footprints.trace.variables import size_of
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import Pointer, Record, Type, is_integer, is_vector
from pipeline.ir.rehearsal import arithmetic
from pipeline.ir.rehearsal.control import Control, Halt
from pipeline.ir.rehearsal.memory import Cells, SharedMemory
from pipeline.ir.rehearsal.places import Register, Variables, moved, picked, spread
from pipeline.ir.rehearsal.values import KNOWN, UNFOLLOWED, UNKNOWN, Lanes, chosen, components, least, truth
from pipeline.ir.rehearsal.work_items import SampledItems
from pipeline.support.dtypes import Numeric

_VECTOR_ACCESS = re.compile(r"v(load|store)(\d+)")
_COUNTING_ATOMIC = re.compile(r"atom(ic)?_(fetch_)?(add|sub|inc|dec|min|max|and|or|xor)(_explicit)?")
_COLLECTIVE = re.compile(r"work_group|sub_group_|wait_group")
_FLAGS = Lanes(UNKNOWN.data, UNFOLLOWED)


class Evaluation:
    def __init__(
        self,
        items: SampledItems,
        control: Control,
        memory: SharedMemory,
        variables: Variables,
        call: Callable[[str, list[Lanes]], Lanes],
    ) -> None:
        self._items, self._control, self._memory, self._variables, self._call = items, control, memory, variables, call
        self.steps = 0

    def condition(self, expression: ir.Expr) -> tuple[np.bool_, np.bool_]:
        value = self.value(expression)
        return truth(UNKNOWN if arithmetic.is_float(expression.type) else value)

    def value(self, node: ir.Expr) -> Lanes:
        self.steps += 1
        match node:
            case ir.Load(_, place):
                return self._load(self._place(place, node))
            case ir.Number(type, literal):
                return Lanes(np.dtype(type.scalar).type(literal))
            case ir.BinaryOp():
                return self._binary(node)
            case ir.Convert(type, operand):
                return arithmetic.converted(self.value(operand), operand.type, type)
            case ir.Assign(type, target, operand, operator):
                value = self.value(operand)
                return self._update(node, target, operator, value, operand.type)[1]
            case ir.Increment(type, target, by, gives_old_value):
                step = type if isinstance(type, Numeric) else Numeric("int64")
                return self._update(node, target, "+", Lanes(np.int64(by)), step)[not gives_old_value]
            case ir.WorkItemQuery(type, query, axis):
                number = self.value(axis)
                answer = self._items.query(query, int(number.data)) if _is_fixed(number) else UNKNOWN
                return arithmetic.converted(answer, Numeric("uint64"), type)
            case ir.UnaryOp(Numeric() as type, operator, operand):
                return arithmetic.unary(operator, type, self.value(operand), operand.type)
            case ir.Ternary():
                return self._ternary(node)
            case ir.AddressOf(_, place):
                return self._address(place, node).address
            case ir.Barrier(_, flags):
                self.value(flags)
                self._control.barrier(node.location)
                return UNKNOWN
            case ir.BuiltinCall(_, _, arguments):
                return self._builtin(node, [self.value(argument) for argument in arguments])
            case ir.FunctionCall(_, name, arguments):
                return self._call(name, [self.value(argument) for argument in arguments])
            case ir.Construct():
                return self._construct(node)
            case ir.Swizzle(_, base, lanes):
                return picked(self.value(base), base.type, lanes, self._items.count)
            case ir.Reinterpret(type, operand):
                value, given = self.value(operand), operand.type
                is_alike = isinstance(type, Numeric) and isinstance(given, Numeric) and type.lanes == given.lanes
                return Lanes(UNKNOWN.data, least(value.source, UNFOLLOWED)) if is_alike else UNKNOWN
            case ir.Element(_, base, index):
                self.value(base)
                self.value(index)
                return UNKNOWN
            case ir.Member(_, base):
                self.value(base)
                return UNKNOWN
            case ir.VendorConstant():
                return _FLAGS
            case ir.StringLiteral():
                return UNKNOWN
        raise Halt

    def _place(self, place: ir.Expr, access: ir.Expr) -> Register | Cells:
        match place:
            case ir.Variable() if self._variables.is_register(place):
                return Register(place)
            case ir.Swizzle(_, base, lanes):
                return self._components(base, lanes, access)
            case ir.Element(_, base, index) if is_vector(base.type):
                number = self.value(index)
                return self._components(base, (int(number.data),) if _is_fixed(number) else (), access)
        cells = self._address(place, access)
        return spread(cells, tuple(range(place.type.lanes)), place.type.scalar) if is_vector(place.type) else cells

    def _components(self, base: ir.Expr, which: tuple[int, ...], access: ir.Expr) -> Register | Cells:
        assert isinstance(base.type, Numeric)
        if which and not 0 <= min(which) <= max(which) < base.type.lanes:
            which = ()
        whole = self._place(base, access)
        if isinstance(whole, Register):
            outer = whole.components
            return Register(whole.variable, which if outer is None else outer and tuple(outer[each] for each in which))
        if not which or whole.address.data.ndim < 2:
            return whole._replace(address=moved(whole.address, UNKNOWN, None))
        rows = whole.address.data[list(which) if len(which) > 1 else which[0]]
        return whole._replace(address=whole.address._replace(data=rows))

    def _address(self, place: ir.Expr, access: ir.Expr) -> Cells:
        match place:
            case ir.Variable(space=space, volatile=volatile):
                address = self._variables.address_of(place)
            case ir.Element(type, ir.Expr(Pointer(space=space, volatile=volatile)) as base, index):
                address = moved(self.value(base), self.value(index), size_of(type))
            case ir.Element(type, base, index):
                address, space, _, _, volatile, _ = self._address(base, access)  # type: ignore[assignment]
                address = moved(address, self.value(index), size_of(type))
            case ir.Member(_, ir.Expr(Record(fields=fields)) as base, name):
                field = next(field for field in fields if field.name == name)
                address, space, _, _, volatile, _ = self._address(base, access)  # type: ignore[assignment]
                address, volatile = moved(address, Lanes(np.int64(field.offset)), 1), volatile or field.volatile
            case _:
                raise Halt
        size = size_of(place.type)
        scalar = place.type.scalar if isinstance(place.type, Numeric) else None
        address = address if size else moved(address, UNKNOWN, None)
        return Cells(address, space, size or 1, scalar, volatile, access.location or place.location)

    def _load(self, place: Register | Cells) -> Lanes:
        return self._variables.read(place) if isinstance(place, Register) else self._memory.load(place)

    def _update(self, node: ir.Expr, target: ir.Expr, operator: str, value: Lanes, type: Type) -> tuple[Lanes, Lanes]:
        """An assignment, which computes in `type`. Gives the values before and after."""
        place = self._place(target, node)
        old = self._load(place) if operator else UNKNOWN
        if operator and isinstance(target.type, Pointer):
            value = _advanced(old, target.type, operator, value)
        elif operator and isinstance(type, Numeric) and isinstance(target.type, Numeric):
            if operator in ("<<", ">>") or is_vector(target.type):
                is_narrow = is_integer(target.type) and target.type.itemsize < 4
                type = Numeric("int32") if is_narrow else target.type
            value = arithmetic.binary(operator, type, arithmetic.converted(old, target.type, type), value)
            value = arithmetic.converted(value, type, target.type)
        elif operator:
            value = UNKNOWN
        if isinstance(place, Register):
            self._variables.write(place, value)
        else:
            self._memory.store(place, value if place.scalar else UNKNOWN)
        return old, value

    def _binary(self, node: ir.BinaryOp) -> Lanes:
        operator, type, given = node.operator, node.type, node.left.type
        if operator in ("&&", "||") and is_integer(type):
            yes, no = self.condition(node.left)
            goes_on, stops = (yes, no) if operator == "&&" else (no, yes)
            second, _ = self._control.branch(goes_on, stops, lambda: self.condition(node.right), lambda: None)
            also, not_also = second or (np.False_, np.False_)
            outcome = (yes & also, no | not_also) if operator == "&&" else (yes | also, no & not_also)
            return arithmetic.from_truth(*outcome, type)
        left, right = self.value(node.left), self.value(node.right)
        if operator == ",":
            return right
        if isinstance(type, Pointer):
            return _advanced(left, type, operator, right)
        if isinstance(type, Numeric) and operator in arithmetic.COMPARISONS:
            return arithmetic.compared(operator, type, left, right, given)
        is_numeric = isinstance(type, Numeric) and isinstance(given, Numeric)
        return arithmetic.binary(operator, type, left, right) if is_numeric else UNKNOWN  # type: ignore[arg-type]

    def _ternary(self, node: ir.Ternary) -> Lanes:
        if is_vector(node.condition.type):
            condition = self.value(node.condition)
            return arithmetic.selected(
                condition, node.condition.type, self.value(node.then), self.value(node.otherwise)
            )
        yes, no = self.condition(node.condition)
        then, otherwise = self._control.branch(
            yes, no, lambda: self.value(node.then), lambda: self.value(node.otherwise)
        )
        if then is None or otherwise is None:
            return then or otherwise or UNKNOWN
        return chosen(yes, then, chosen(no, otherwise, UNKNOWN))

    def _construct(self, node: ir.Construct) -> Lanes:
        values = [self.value(part) for part in node.parts]
        counts = [part.type.lanes if isinstance(part.type, Numeric) else 0 for part in node.parts]
        if not is_vector(node.type) or sum(counts) != node.type.lanes:
            return UNKNOWN
        rows = [components(value, count, self._items.count) for value, count in zip(values, counts, strict=True)]
        data = np.concatenate([row.data.astype(node.type.scalar) for row in rows])
        return Lanes(data, np.concatenate([row.source for row in rows]))

    def _builtin(self, node: ir.BuiltinCall, values: list[Lanes]) -> Lanes:
        name, types = node.name, [argument.type for argument in node.arguments]
        pointers = [(value, type) for value, type in zip(values, types, strict=True) if isinstance(type, Pointer)]
        if _COLLECTIVE.search(name):
            self._control.synchronise()
        if not pointers:
            return arithmetic.pure_call(name, node.type, values, types) if isinstance(node.type, Numeric) else UNKNOWN
        address, pointer = pointers[0]
        if isinstance(target := pointer.target, Numeric):
            cells = Cells(address, pointer.space, target.itemsize, target.scalar, False, node.location)
            if access := _VECTOR_ACCESS.fullmatch(name):
                count = int(access[2])
                start = moved(address, values[-2], count * target.itemsize)
                cells = spread(cells._replace(address=start), tuple(range(count)), target.scalar)
                if access[1] == "load":
                    return self._memory.load(cells)
                self._memory.store(cells, values[0])
                return UNKNOWN
            if _COUNTING_ATOMIC.fullmatch(name):
                operand = values[1].source if len(values) > 1 else UNKNOWN.source
                self._memory.store(cells, Lanes(UNKNOWN.data, operand), "atomic")
                return UNKNOWN
        self._memory.signals += name.startswith("atom")
        for address, pointer in pointers:
            if not pointer.const:
                self._memory.scribble(address, pointer.space)
        return UNKNOWN


def _is_fixed(value: Lanes) -> bool:
    return value.source is KNOWN and value.data.ndim == 0


def _advanced(pointer: Lanes, type: Pointer, operator: str, count: Lanes) -> Lanes:
    size = size_of(type.target)
    return moved(pointer, count, size and (-size if operator == "-" else size))
