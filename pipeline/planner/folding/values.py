"""Host values, worked out on the device with exactly Python's results."""

from __future__ import annotations

from functools import reduce
from typing import Protocol

import numpy as np

from pipeline.expr.functions import shown
from pipeline.expr.values import Apply, ElementRead, HostVariable, Value, describe, is_list, items_of
from pipeline.ir.folds import LARGEST_INTEGER
from pipeline.ir.kernel.build import LONG, ULONG, BlockBuilder, Proxy, builtin, choose, number, unary
from pipeline.ir.kernel.types import INT, Pointer
from pipeline.planner.folding.arithmetic import DOUBLE, EXACT_IN_DOUBLE, DeviceValue, PythonArithmetic, literal
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

_LONGEST_LIST = 64
# Their last operand goes into the source, since dividing by a constant is many times faster.
_DIVISIONS = ("//", "%", "ceil_div", "round_up", "<<", ">>")


class Leaves(Protocol):
    """Where the parts of a value come from that the device does not work out."""

    def from_host(self, value: Value) -> DeviceValue | None:
        """A value that stays the same all through the loop."""

    def from_table(self, value: Value) -> DeviceValue | None:
        """A value that the host can work out beforehand for each pass."""

    def variable(self, name: str, step: Translator) -> DeviceValue: ...

    def memory(self, buffer: str) -> Proxy: ...

    def use_doubles(self) -> None: ...


class Translator(PythonArithmetic):
    """For the values of one step. It raises Refusal for what the device cannot work out exactly."""

    def __init__(self, code: BlockBuilder, leaves: Leaves) -> None:
        super().__init__(code, leaves.use_doubles)
        self._leaves = leaves
        self.assigned: dict[str, DeviceValue] = {}  # by this step, and not yet stored

    def __call__(self, value: Value) -> DeviceValue:
        if isinstance(value, int) and -1 <= value <= 1:
            return literal(value)
        if known := self._leaves.from_host(value):
            return known
        if isinstance(value, HostVariable):
            return self.assigned.get(value.name) or self._leaves.variable(value.name, self)
        if isinstance(value, ElementRead):
            return self._element(value)
        try:
            return self._apply(value)
        except Refusal:
            if tabled := self._leaves.from_table(value):
                return tabled
            raise

    def truth(self, value: Value) -> Proxy:
        return self(value).code.ne(0)

    def integer(self, value: Value, low: int = -LARGEST_INTEGER, high: int = LARGEST_INTEGER) -> DeviceValue:
        """As `whole_number`: a float will do if it has no fraction."""
        found = self(value)
        if found.is_float:
            self.require(found.code.eq(builtin("floor", DOUBLE, found.code)))
            found = self._truncated(found.code)
        return self.within(found, low, high)

    def argument(self, value: Value, type: Numeric) -> Proxy:
        """As `pack` gives it to a kernel."""
        if not type.scalar.startswith("float"):
            limits = np.iinfo(type.scalar)
            low, high = max(int(limits.min), -LARGEST_INTEGER), min(int(limits.max), LARGEST_INTEGER)
            return self.integer(value, low, high).code.to(type)
        found = self(value)
        if not found.is_float:
            return self.within(found, -EXACT_IN_DOUBLE, EXACT_IN_DOUBLE).code.to(type)
        rounded = self._code.declare("value", found.code.to(type))
        self.require(builtin("isfinite", INT, rounded))  # the bits of a NaN would differ
        return rounded

    def _element(self, element: ElementRead) -> DeviceValue:
        type = Numeric("uint8" if element.scalar == "bool" else element.scalar)
        if type.scalar == "float16" or element.span[1] - element.span[0] < type.itemsize:
            raise Refusal(f'it reads an element of "{element.buffer}", which is empty or of float16')
        offset = self.integer(element.offset, element.span[0], element.span[1] - type.itemsize)
        pointer = (self._leaves.memory(element.buffer) + offset.code).to(Pointer(type, "global"))
        read = self._code.declare("element", pointer[0])
        if element.scalar == "bool":
            return self._bool(read.ne(0))
        if type.scalar.startswith("float"):
            return self._float(read.to(DOUBLE))
        limits = np.iinfo(type.scalar)
        if type == ULONG:
            self.require(read <= LARGEST_INTEGER)
            return DeviceValue((read & (2 * LARGEST_INTEGER - 1)).to(LONG), "int", 0)
        return self._integer(read.to(LONG), int(limits.min), int(limits.max))

    def _apply(self, value: Value) -> DeviceValue:
        if not isinstance(value, Apply):
            raise Refusal(f"{shown(value)} is not a number")
        name, operands = value.operation, value.operands
        if (special := self._on_unevaluated(name, operands)) is not None:
            return special
        found = [
            literal(operand)
            if name in _DIVISIONS and place and isinstance(operand, int) and abs(operand) <= 1024
            else self(operand)
            for place, operand in enumerate(operands)
        ]
        result = self._on_any(name, found)
        if result is None and not any(each.is_float for each in found):
            result = self._on_integers(name, *found)
        elif result is None and any(each.is_float and not each.is_mixed for each in found):
            result = self._on_floats(name, found)
        if result is None:
            raise Refusal(f"only the host can work out {describe(value)} exactly")
        return result

    def _on_unevaluated(self, name: str, operands: tuple[Value, ...]) -> DeviceValue | None:
        match name, operands:
            case "if", (test, yes, no):
                holds = self._code.declare("holds", self.truth(test))
                first = self.only_if(holds, lambda: self(yes))
                return self._either(holds, first, self.only_if(unary("!", holds), lambda: self(no)))
            case (("and" | "or"), (left, *others)):
                first, rest = self(left), Apply(name, tuple(others)) if others[1:] else others[0]
                goes_on = first.code.ne(0) if name == "and" else first.code.eq(0)
                return self._either(goes_on, self.only_if(goes_on, lambda: self(rest)), first)
            case "item", (items, index) if is_list(items) and 0 < len(items_of(items)) <= _LONGEST_LIST:
                choices = [self(item) for item in items_of(items)]
                position = self._position(self.integer(index), literal(len(choices)))
                for place, choice in enumerate(choices[1:], 1):
                    choices[0] = self._either(position.code.eq(place), choice, choices[0])
                return choices[0]
            case "checked_index", (index, size, _):
                return self._position(self.integer(index), self(size))
            case (("slice_start" | "slice_length"), (start, stop, int(step), size)) if step > 0:
                return self._slice(name, start, stop, step, self(size))
            case "whole_number", (count, _):
                return self.integer(count)
            case "not_empty", (size, _):
                return self.within(self(size), 1, LARGEST_INTEGER)
            case "required", (holds, *_):
                self.require(self.truth(holds))
                return literal(True)
            case (("in" | "not in"), (item, items)) if is_list(items) and len(items_of(items)) <= _LONGEST_LIST:
                tests = [self.truth(Apply("==", (item, each))) for each in items_of(items)]
                is_in = reduce(Proxy.or_, tests, number(0))
                return self._bool(is_in if name == "in" else unary("!", is_in))
        return None

    def _slice(self, name: str, start: Value, stop: Value, step: int, size: DeviceValue) -> DeviceValue:
        def clamped(bound: Value, default: Proxy) -> Proxy:
            if bound is None:
                return default
            given = self.integer(bound).code
            return builtin("clamp", LONG, choose(given < 0, given + size.code, given), number(0, LONG), size.code)

        first = self._code.declare("value", clamped(start, number(0, LONG)))
        reach = self._code.declare("value", clamped(stop, size.code) - first)
        result = first if name == "slice_start" else (reach - 1) / step + 1
        return self._integer(choose(reach > 0, result, 0), 0, size.high)
