"""Lowers kernel templates into the kernel IR."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from itertools import count
from operator import add

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import BlockBuilder, Proxy, assignment, builtin, increment, number, query, vector
from pipeline.ir.kernel.types import INT, VOID, Pointer
from pipeline.planner.codegen.elementwise import Dialect
from pipeline.planner.codegen.reductions import Accumulator
from pipeline.planner.codegen.templates import (
    DeviceTraits,
    Formal,
    Given,
    Instruction,
    KernelTemplate,
    StridedAddress,
    Total,
)
from pipeline.support.dtypes import Numeric

_UNCHANGED_BY_HALF = ("where", "minimum", "maximum", "negative", "positive", "absolute")


def lower_templates(templates: Mapping[str, KernelTemplate], device: DeviceTraits) -> ir.Module:
    helpers: dict[tuple[str, str], ir.Function] = {}
    kernels = [
        _KernelWriter(template, Dialect(device, helpers, template.width)).write(name)
        for name, template in templates.items()
    ]
    return ir.Module((), (*helpers.values(), *kernels), ("cl_khr_fp64",) if device.has_double else ())


def _parameter(formal: Formal) -> ir.Variable:
    type = Numeric("uint8" if formal.scalar == "bool" else formal.scalar)
    if not formal.is_pointer:
        return ir.Variable(type, formal.name)
    return ir.Variable(Pointer(type, "global", const=not formal.is_written), formal.name, restrict=True)


class _KernelWriter:
    def __init__(self, template: KernelTemplate, dialect: Dialect) -> None:
        self._template, self._dialect, self._code = template, dialect, BlockBuilder()
        self._index = Numeric(template.index_type)
        self._parameters: dict[Given, ir.Variable] = {each.name: _parameter(each) for each in template.parameters}
        self._aligned = {formal.name for formal in template.parameters if formal.is_aligned}
        self._accumulators = [
            Accumulator(self._code, f"total{place}", total, dialect) for place, total in enumerate(template.totals)
        ]
        self._coordinates: list[Proxy] = []
        self._numbers = count()

    def write(self, name: str) -> ir.Function:
        if self._template.group is None:
            self._mapping()
        else:
            self._reducing(self._template.group)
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

    def _mapping(self) -> None:
        item = self._code.declare("item", self._query("global_id").to(self._index))
        with self._code.if_(item >= self._size(self._template.items)):
            self._code.return_()
        self._one_item(item)

    def _reducing(self, group: int) -> None:
        code, items = self._code, self._size(self._template.items)
        own, workers = self._query("global_id").to(self._index), self._query("global_size").to(self._index)
        if group == 1:
            stretch = code.declare("stretch", (items + workers - 1) / workers)
            first = code.declare("first", own * stretch)
            last = code.declare("last", builtin("min", self._index, first + stretch, items))
            with code.for_("item", first, lambda item: item < last) as item:
                self._one_item(item)
        else:
            # Backwards, since the end of what the kernel before has written is still in the GPU's cache.
            stride = code.declare("stride", workers)
            last = code.declare("last", own + (items - 1) / stride * stride)
            with code.for_("item", last, lambda item: item >= 0, lambda item: assignment(item, stride, "-")) as item:
                with code.if_(item >= items):
                    code.add(ir.Continue())
                self._one_item(item)
        lane = code.declare("lane", self._query("local_id").to(INT))
        gathered = [accumulator.gather(lane, group) for accumulator in self._accumulators]
        with code.if_(lane.eq(0)):
            for total, value in zip(self._template.totals, gathered, strict=True):
                self._store_total(total, value)

    def _store_total(self, total: Total, value: Proxy) -> None:
        if total.divisor is not None:
            value = self._define(value / self._given(total.divisor, value.numeric))
        if total.result != total.scalar:
            value = self._define(self._dialect.single.apply("cast", [value], total.result))
        at = self._query("group_id") if total.offset is None else self._size(total.offset)
        self._store(total.pointer, at, value, total.result)

    def _one_item(self, item: Proxy) -> None:
        """Find the item's coordinates c0, c1 and so on, and carry out the instructions there."""
        code, template, unsigned = self._code, self._template, Numeric(f"u{self._index.scalar}")
        for axis, given in reversed(list(enumerate(template.inner_sizes, 1))):
            size = self._size(given).to(unsigned)
            self._coordinates.insert(0, code.declare(f"c{axis}", (item.to(unsigned) % size).to(self._index)))
            item = code.declare("rest", (item.to(unsigned) / size).to(self._index))
        self._coordinates.insert(0, code.declare("c0", item))
        column = self._coordinates[-1]
        if template.width > 1:
            code.assign(column, template.width, "*")
        if template.ragged_row is None:
            self._instructions(self._dialect)
            return
        row = self._size(template.ragged_row)
        with code.if_(column + template.width <= row):
            self._instructions(self._dialect)
        with code.else_(), code.while_(column < row, increment(column)):
            self._instructions(self._dialect.single)

    # Straight-line code at one width, with a variable for each value

    def _instructions(self, dialect: Dialect) -> None:
        values: dict[int, Proxy] = {}
        for place, instruction in enumerate(self._template.instructions):
            operands = [values[operand] for operand in instruction.operands]
            if instruction.operation == "store":
                self._store(instruction.given, self._at(instruction.address), operands[0], instruction.scalar)
            elif instruction.operation == "accumulate":
                self._accumulators[int(instruction.given)].add(dialect, operands[0])
            else:
                values[place] = self._define(self._value(instruction, operands, dialect))

    def _value(self, instruction: Instruction, operands: list[Proxy], dialect: Dialect) -> Proxy:
        operation, scalar, _, given, address = instruction
        type = dialect.type(scalar)
        if operation == "host":
            return self._given(given, type)
        if operation in ("load", "position"):
            lanes = dialect.width if address.steps[-1] == 1 else 1
            if operation == "load":
                return self._load(given, self._at(address), Numeric(type.scalar, lanes), scalar).to(type)
            start = self._at(address).to(type)
            return start + vector(type, *range(lanes)) if lanes > 1 else start
        value = dialect.apply(operation, operands, scalar)
        if scalar == "float16" and operation not in _UNCHANGED_BY_HALF:
            return dialect.by_lane("round_to_half", [self._define(value)])
        return value

    def _at(self, address: StridedAddress) -> Proxy:
        terms = [self._size(address.offset)] if address.offset != 0 else []
        for coordinate, step in zip(self._coordinates, address.steps, strict=True):
            if step != 0:
                terms.append(coordinate if step == 1 else coordinate * self._size(step))
        return reduce(add, terms) if terms else self._size(0)

    def _load(self, name: Given, at: Proxy, type: Numeric, stored_as: str) -> Proxy:
        pointer = Proxy(self._parameters[name])
        if stored_as == "float16":
            return builtin(f"vload_half{_suffix(type)}", type, 0, pointer + at)
        if type.lanes == 1:
            return pointer[at]
        if name in self._aligned:
            return (pointer + at).to(Pointer(type, "global", const=True))[0]
        return builtin(f"vload{type.lanes}", type, 0, pointer + at)

    def _store(self, name: Given, at: Proxy, value: Proxy, stored_as: str) -> None:
        code, pointer, type = self._code, Proxy(self._parameters[name]), value.numeric
        if stored_as == "float16":
            code.evaluate(builtin(f"vstore_half{_suffix(type)}_rte", VOID, value, 0, pointer + at))
        elif type.lanes == 1:
            code.assign(pointer[at], value)
        elif name in self._aligned:
            code.assign((pointer + at).to(Pointer(type, "global"))[0], value)
        else:
            code.evaluate(builtin(f"vstore{type.lanes}", VOID, value, 0, pointer + at))


def _suffix(type: Numeric) -> str:
    return "" if type.lanes == 1 else str(type.lanes)
