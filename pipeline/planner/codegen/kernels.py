"""Lowers a kernel template into the kernel IR."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count
from operator import add

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import BlockBuilder, Proxy, builtin, increment, number, query, vector
from pipeline.ir.kernel.types import VOID, Pointer
from pipeline.planner.codegen.elementwise import Dialect
from pipeline.planner.codegen.templates import Formal, Given, Instruction, KernelTemplate, StridedAddress, TileShape
from pipeline.support.dtypes import COMPLEX_PARTS, Numeric, in_opencl

_UNCHANGED_BY_HALF = ("where", "minimum", "maximum", "negative", "positive", "absolute")


def _parameter(formal: Formal) -> ir.Variable:
    type = in_opencl(Numeric("uint8" if formal.scalar == "bool" else formal.scalar))
    if not formal.is_pointer:
        return ir.Variable(type, formal.name)
    return ir.Variable(Pointer(type, "global", const=not formal.is_written), formal.name, restrict=True)


class KernelWriter:
    """Writes an elementwise kernel. Those that reduce have another `_body`."""

    def __init__(self, template: KernelTemplate, dialect: Dialect) -> None:
        self._template, self._dialect, self._code = template, dialect, BlockBuilder()
        self._index = Numeric(template.index_type)
        self._parameters: dict[Given, ir.Variable] = {each.name: _parameter(each) for each in template.parameters}
        self._aligned = {formal.name for formal in template.parameters if formal.is_aligned}
        self._coordinates: list[Proxy] = []
        self._numbers = count()

    def write(self, name: str) -> ir.Function:
        self._body()
        parameters = tuple(self._parameters.values())
        # NumPy rounds after every operation, so a * b + c must not become one fused multiply-add.
        return ir.Function(name, VOID, parameters, self._code.block(), is_kernel=True, contraction="OFF")

    def _given(self, given: Given, type: Numeric) -> Proxy:
        return Proxy(self._parameters[given]).to(type) if isinstance(given, str) else number(given, type)

    def _size(self, size: Given) -> Proxy:
        return self._given(size, self._index)

    def _query(self, name: ir.Query) -> Proxy:
        return query(name, Numeric(f"uint{self._dialect.device.address_bits}"))

    def _define(self, value: Proxy) -> Proxy:
        return self._code.declare(f"v{next(self._numbers)}", value)

    # Structure

    def _body(self) -> None:
        item = self._code.declare("item", self._query("global_id").to(self._index))
        with self._code.if_(item >= self._size(self._template.items)):
            self._code.return_()
        sizes, tile = [self._size(size) for size in self._template.inner_sizes], self._template.tile
        self._coordinates = self._within_tile(item, sizes, tile) if tile else self._coordinates_of(item, sizes)
        self._at_column(lambda dialect: self._instructions(self._template.instructions, dialect, {}))

    def _within_tile(self, item: Proxy, sizes: Sequence[Proxy], tile: TileShape) -> list[Proxy]:
        """The work-item's coordinates. One that lies beyond an end returns."""
        number, *inside = self._coordinates_of(item, [self._size(tile.rows), self._size(tile.columns)], "t")
        coordinates = self._coordinates_of(number, sizes)
        for (axis, side), offset, limit in zip(tile.sides, inside, tile.limits, strict=True):
            self._code.assign(coordinates[axis], coordinates[axis] * side + offset)
            with self._code.if_(coordinates[axis] >= self._size(limit)):
                self._code.return_()
        return coordinates

    def _coordinates_of(self, item: Proxy, inner_sizes: Sequence[Proxy], name: str = "c") -> list[Proxy]:
        code, unsigned = self._code, Numeric(f"u{self._index.scalar}")
        coordinates: list[Proxy] = []
        for axis, given in reversed(list(enumerate(inner_sizes, 1))):
            size = given.to(unsigned)
            coordinates.insert(0, code.declare(f"{name}{axis}", (item.to(unsigned) % size).to(self._index)))
            item = code.declare("rest", (item.to(unsigned) / size).to(self._index))
        return [code.declare(f"{name}0", item), *coordinates]

    def _at_column(self, write: Callable[[Dialect], object]) -> None:
        """Write code for the vector that the last coordinate counts, or for the elements that end a ragged row."""
        code, template, column = self._code, self._template, self._coordinates[-1]
        if template.width > 1:
            code.assign(column, template.width, "*")
        if template.ragged_row is None:
            write(self._dialect)
            return
        row = self._size(template.ragged_row)
        with code.if_(column + template.width <= row):
            write(self._dialect)
        with code.else_(), code.while_(column < row, increment(column)):
            write(self._dialect.single)

    # Straight-line code at one width, with a variable for each value

    def _instructions(
        self, instructions: Sequence[Instruction], dialect: Dialect, totals: Mapping[Given, Proxy]
    ) -> dict[int, Proxy]:
        values: dict[int, Proxy] = {}
        for place, instruction in enumerate(instructions):
            operands = [values[operand] for operand in instruction.operands]
            if instruction.operation == "store":
                self._store(instruction.given, self._at(instruction.address), operands[0], instruction.scalar)
            elif instruction.operation == "total":
                values[place] = self._define(totals[instruction.given].to(dialect.type(instruction.scalar)))
            else:
                values[place] = self._define(self._value(instruction, operands, dialect))
        return values

    def _value(self, instruction: Instruction, operands: list[Proxy], dialect: Dialect) -> Proxy:
        operation, scalar, _, given, address = instruction
        type = dialect.type(scalar)
        if operation == "host":
            return self._given(given, type)
        if operation == "load" and dialect.width > 1 and address.steps[-1] not in (0, 1):
            at, step = self._define(self._at(address)), self._size(address.steps[-1])
            places = (at + step * lane for lane in range(dialect.width))
            return vector(type, *(self._load(given, place, Numeric(type.scalar), scalar) for place in places))
        if operation == "load" and scalar in COMPLEX_PARTS:
            if address.steps[-1] == 1:
                return self._load(given, self._at(address), type, scalar)
            one = self._define(Proxy(self._parameters[given])[self._at(address)])
            return vector(type, *[one] * dialect.width) if dialect.width > 1 else one
        if operation in ("load", "position"):
            lanes = dialect.width if address.steps[-1] == 1 else 1
            if operation == "load":
                return self._load(given, self._at(address), Numeric(type.scalar, lanes), scalar).to(type)
            start = self._at(address).to(type)
            return start + vector(type, *range(lanes)) if lanes > 1 else start
        if operation in ("gather", "gather_row"):
            return self._gathered(instruction, operands, dialect)
        value = dialect.apply(operation, operands, scalar)
        if scalar == "float16" and operation not in _UNCHANGED_BY_HALF:
            return dialect.by_lane("round_to_half", [self._define(value)])
        return value

    def _gathered(self, instruction: Instruction, operands: list[Proxy], dialect: Dialect) -> Proxy:
        operation, scalar, _, pointer, address = instruction
        type, lanes = dialect.type(scalar), dialect.width if address.steps[-1] == 1 else 1
        if operation == "gather_row" and dialect.width > 1:
            dialect, operands = dialect.single, [operand.lanes(0) for operand in operands]
        index = Numeric(self._index.scalar, dialect.width)
        at = self._at(address).to(index) + operands[0].to(index)
        if dialect.width > 1 and lanes > 1:
            at += vector(index, *range(lanes))
        if operands[1:]:
            # With no branch, which PoCL can miscompile, and no traffic, as that element stays in the cache.
            at = dialect.choose(operands[1].ne(0), at, self._size(address.offset).to(index))
        at = self._define(at)
        if dialect.width == 1:
            return self._load(pointer, at, Numeric(type.scalar, lanes), scalar).to(type)
        places = (at.lanes(lane) for lane in range(dialect.width))
        return vector(type, *(self._load(pointer, place, Numeric(type.scalar), scalar) for place in places))

    def _at(self, address: StridedAddress) -> Proxy:
        terms = [self._size(address.offset)] if address.offset != 0 else []
        for coordinate, step in zip(self._coordinates, address.steps, strict=True):
            if step != 0:
                terms.append(coordinate if step == 1 else coordinate * self._size(step))
        return reduce(add, terms) if terms else self._size(0)

    def _takes_halves_singly(self, type: Numeric, stored_as: str) -> bool:
        """PoCL's vload_half8 crashes unless the whole vector is aligned."""
        return stored_as == "float16" and type.lanes > 1 and self._dialect.device.is_pocl_cpu

    def _load(self, name: Given, at: Proxy, type: Numeric, stored_as: str) -> Proxy:
        pointer = Proxy(self._parameters[name])
        if self._takes_halves_singly(type, stored_as):
            one = Numeric(type.scalar)
            return vector(type, *(self._load(name, at + lane, one, stored_as) for lane in range(type.lanes)))
        if stored_as == "float16":
            return builtin(f"vload_half{_suffix(type)}", type, 0, pointer + at)
        if type.lanes <= _lanes_of_one(stored_as):
            return pointer[at]
        if name in self._aligned:
            return (pointer + at).to(Pointer(type, "global", const=True))[0]
        return builtin(f"vload{type.lanes}", type, 0, _to_scalars(pointer + at))

    def _store(self, name: Given, at: Proxy, value: Proxy, stored_as: str) -> None:
        code, pointer, type = self._code, Proxy(self._parameters[name]), value.numeric
        if self._takes_halves_singly(type, stored_as):
            for lane in range(type.lanes):
                self._store(name, at + lane, value.lanes(lane), stored_as)
        elif stored_as == "float16":
            code.evaluate(builtin(f"vstore_half{_suffix(type)}_rte", VOID, value, 0, pointer + at))
        elif type.lanes == _lanes_of_one(stored_as):
            code.assign(pointer[at], value)
        elif name in self._aligned:
            code.assign((pointer + at).to(Pointer(type, "global"))[0], value)
        else:
            code.evaluate(builtin(f"vstore{type.lanes}", VOID, value, 0, _to_scalars(pointer + at)))


def _lanes_of_one(scalar: str) -> int:
    return in_opencl(Numeric(scalar)).lanes


def _to_scalars(pointer: Proxy) -> Proxy:
    """vloadn and vstoren take no pointer to complex numbers, which are vectors themselves."""
    assert isinstance(pointer.type, Pointer) and isinstance(pointer.type.target, Numeric)
    return pointer.to(replace(pointer.type, target=Numeric(pointer.type.target.scalar)))


def _suffix(type: Numeric) -> str:
    return "" if type.lanes == 1 else str(type.lanes)
