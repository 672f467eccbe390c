"""Splits a compute operation into a kernel's template and the arguments of its launch."""

from __future__ import annotations

from pipeline.expr.values import Late, Size, Value, ceil_div, fold
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, GatherSource, Host, Map, Position, Statement, ViewRead, leaves, maps_bottom_up
from pipeline.ir.kernels import Parameter
from pipeline.ir.target import Target
from pipeline.ir.views import View
from pipeline.planner.codegen.space import IndexSpace, Strided, in_elements
from pipeline.planner.codegen.templates import Formal, Given, Instruction, KernelTemplate, StridedAddress, held_as
from pipeline.support.dtypes import Numeric

_MOST_VALUE_ARGUMENTS = 64
# A compiler turns these into cheaper instructions if it can see their second operand.
_WANTS_LITERAL = ("floor_divide", "remainder", "power", "left_shift", "right_shift")


class KernelBinder:
    """Call `template` first, and once."""

    def __init__(self, compute: op.Compute, target: Target, space: IndexSpace) -> None:
        self._compute, self._target, self.space = compute, target, space
        self._pointers: dict[View, str] = {}
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._values: dict[object, tuple[str, op.ByValue]] = {}
        self._instructions: list[Instruction] = []
        self._held: dict[View, int] = {}  # the instruction that gives each view's element
        self._known: dict[int, int] = {}  # and each term's, by its id

    def template(self) -> KernelTemplate:
        sizes, width = self.space.sizes, self.space.width
        items = self._size("items", self.space.items)
        inner = tuple(self._size(("size", axis), size) for axis, size in enumerate(self.space.counts) if axis)
        if tile := self.space.tile:
            limits = self._size("rows", sizes[tile.axis]), self._size("vectors", ceil_div(sizes[-1], width))
            tile = tile._replace(limits=limits)
        row = self._ragged_row()
        for statement in self._compute.statements:
            self._assignment(statement)
        return KernelTemplate(
            self._formals(), self.space.index_type, width, items, inner, row, tuple(self._instructions), tile=tile
        )

    def _ragged_row(self) -> Given | None:
        row, width = self.space.sizes[-1], self.space.width
        return None if width == 1 or (isinstance(row, int) and row % width == 0) else self._size("row", row)

    def _assignment(self, statement: Statement) -> None:
        value, target = self._value(statement.value), statement.target
        self._held[target] = value
        self._known.clear()
        if statement.stored:
            pointer = self._pointer(target, self._written)
            self._add(Instruction("store", target.scalar, (value,), pointer, self._address(target)))

    def parameters(self) -> tuple[Parameter, ...]:
        pointers = []
        for view, name in self._pointers.items():
            spelling = f"global {'' if name in self._written else 'const '}{view.element.c_name} *restrict"
            pointers.append(
                Parameter(name, "global", view.element, spelling, name in self._read, name in self._written)
            )
        values = (Parameter(name, "value", value.type, value.type.c_name) for name, value in self._values.values())
        return (*pointers, *values)

    def arguments(self) -> tuple[op.Argument, ...]:
        memories = [
            op.Memory(
                view,
                "read" if name not in self._written else "update" if name in self._read else "write",
                from_start=True,
            )
            for view, name in self._pointers.items()
        ]
        return (*memories, *(value for _, value in self._values.values()))

    def _formals(self) -> tuple[Formal, ...]:
        pointers = (
            Formal(name, view.scalar, True, name in self._written, self._is_aligned(view))
            for view, name in self._pointers.items()
        )
        return (*pointers, *(Formal(name, str(value.type)) for name, value in self._values.values()))

    def _is_aligned(self, view: View) -> bool:
        # NVIDIA turns vloadn into one load a lane. A CPU loses nothing by it.
        has_vectors = self.space.width > 1 and view in self.space.steps and self.space.steps[view][-1] == 1
        has_vectors &= not isinstance(view, GatherSource)
        return not self._target.is_cpu and has_vectors and view.scalar != "float16" and self.space.is_aligned(view)

    # Arguments

    def _pointer(self, view: View, used_as: set[str]) -> str:
        name = self._pointers.setdefault(view, f"p{len(self._pointers)}")
        used_as.add(name)
        return name

    def _argument(self, key: object, value: Value, scalar: str) -> Given:
        if key not in self._values:
            if not isinstance(value, Late) and len(self._values) >= _MOST_VALUE_ARGUMENTS:
                return _literal(value, scalar)
            held = held_as(scalar, self._target.has_double)
            value = fold(held, value) if held != scalar else value
            self._values[key] = (f"s{len(self._values)}", op.ByValue(value, Numeric(held)))
        return self._values[key][0]

    def _size(self, key: object, size: Size) -> Given:
        return _literal(size, "int") if size in (0, 1) else self._argument(key, size, self.space.index_type)

    def _address(self, strided: Strided) -> StridedAddress:
        offset = in_elements(strided.offset, strided) if isinstance(strided, View) else 0
        steps = (self._size((strided, axis), step) for axis, step in enumerate(self.space.steps[strided]))
        return StridedAddress(self._size((strided, "offset"), offset), tuple(steps))

    # Instructions

    def _add(self, instruction: Instruction) -> int:
        self._instructions.append(instruction)
        return len(self._instructions) - 1

    def _value(self, term: ArrayExpr) -> int:
        for part in maps_bottom_up(term):
            if part.operation == "gather":
                self._known[id(part)] = self._add(self._gather(*part.operands))
                continue
            literal = part.operation in _WANTS_LITERAL
            operands = tuple(self._operand(each, literal and number == 1) for number, each in enumerate(part.operands))
            self._known[id(part)] = self._add(Instruction(part.operation, part.scalar, operands))
        return self._operand(term)

    def _gather(self, source: ArrayExpr, *places: ArrayExpr) -> Instruction:
        assert isinstance(source, ViewRead)
        moving = (leaf for place in places for leaf in leaves(place) if not isinstance(leaf, Host))
        steps = (self.space.steps.get(leaf.view if isinstance(leaf, ViewRead) else leaf, (1,)) for leaf in moving)
        operation = "gather" if any(along[-1] != 0 for along in steps) else "gather_row"
        pointer, operands = self._pointer(source.view, self._read), tuple(map(self._operand, places))
        return Instruction(operation, source.scalar, operands, pointer, self._address(source.view))

    def _operand(self, term: ArrayExpr, literal: bool = False) -> int:
        if isinstance(term, ViewRead):
            if term.view not in self._held:
                pointer = self._pointer(term.view, self._read)
                self._held[term.view] = self._add(
                    Instruction("load", term.scalar, (), pointer, self._address(term.view))
                )
            return self._held[term.view]
        if not isinstance(term, Map) and id(term) not in self._known:
            self._known[id(term)] = self._add(self._leaf(term, literal))
        return self._known[id(term)]

    def _leaf(self, term: Host | Position, literal: bool) -> Instruction:
        if isinstance(term, Position):
            return Instruction("position", term.scalar, address=self._address(term))
        if literal and not isinstance(term.value, Late):
            return Instruction("host", term.scalar, given=_literal(term.value, term.scalar))
        return Instruction("host", term.scalar, given=self._argument(id(term), term.value, term.scalar))


def _literal(value: Value, scalar: str) -> Given:
    """One of Python's own numbers, whose `repr` is exact."""
    return float(value) if scalar.startswith("float") else int(value)
