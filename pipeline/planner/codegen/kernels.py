"""Write the kernel for one compute operation.

Sizes, offsets and most constants are arguments, so that the same statement on another shape or with
another param is the same source, and comes from the driver's cache.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

from pipeline.expr.values import Late, Size, Value, ceil_div, fold
from pipeline.ir import operations as op
from pipeline.ir.arrays import Host, Load, Map, Position, Statement, Term, maps_bottom_up
from pipeline.ir.kernels import Kernel, Parameter
from pipeline.ir.target import Target
from pipeline.ir.views import View
from pipeline.planner.codegen.reductions import Accumulator
from pipeline.planner.codegen.space import Strided, in_elements, index_space
from pipeline.planner.codegen.spelling import Dialect
from pipeline.support.dtypes import C_NAMES, Numeric

_MOST_VALUE_ARGUMENTS = 64
# A compiler turns these into cheaper instructions if it can see their second operand.
_WANTS_LITERAL = ("floor_divide", "remainder", "power", "left_shift", "right_shift")
_UNCHANGED_BY_HALF = ("where", "minimum", "maximum", "negative", "positive", "absolute")


@dataclass(frozen=True)
class LaunchShape:
    """How a kernel is launched. Only a kernel that reduces has a fixed number of `groups`."""

    group: int
    groups: int | None = None
    count: Size | None = None  # what a mean divides by, in the kernel that finishes it


@dataclass
class _Pointer:
    name: str
    reads: bool = False
    writes: bool = False


class KernelWriter:
    def __init__(self, compute: op.Compute, target: Target, shape: LaunchShape, helpers: dict[str, str]) -> None:
        self.compute = compute
        self.target = target
        self.shape = shape
        self.space = index_space(compute, target)
        self.single = Dialect(target, helpers)
        self.vector = replace(self.single, width=self.space.width)
        self.index = C_NAMES[self.space.index_type]
        self._pointers: dict[View, _Pointer] = {}
        self._values: dict[object, tuple[str, op.ByValue]] = {}
        self._accumulators = {
            number: Accumulator(f"total{number}", statement.reduction, self.single.scalar(statement.value.scalar))
            for number, statement in enumerate(compute.statements)
            if statement.reduction
        }

    def write(self) -> tuple[Kernel, str]:
        lines = self._reducing() if self._accumulators else self._mapping()
        parameters = [
            Parameter(
                pointer.name, "global", view.element, self._pointer_type(view, pointer), pointer.reads, pointer.writes
            )
            for view, pointer in self._pointers.items()
        ]
        parameters += [Parameter(name, "value", value.type, value.type.c_name) for name, value in self._values.values()]
        signature = ", ".join(f"{parameter.spelling} {parameter.name}" for parameter in parameters)
        rest = f"({signature})\n{{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"
        name = "compute_" + hashlib.sha1(rest.encode()).hexdigest()[:16]
        return Kernel(name, tuple(parameters)), f"kernel void {name}{rest}"

    def arguments(self) -> tuple[op.Argument, ...]:
        memories = [
            op.Memory(view, "read" if not pointer.writes else "update" if pointer.reads else "write", from_start=True)
            for view, pointer in self._pointers.items()
        ]
        return (*memories, *(value for _, value in self._values.values()))

    @staticmethod
    def _pointer_type(view: View, pointer: _Pointer) -> str:
        return f"global {'' if pointer.writes else 'const '}{view.element.c_name} *restrict"

    # Arguments

    def pointer(self, view: View, writes: bool) -> str:
        pointer = self._pointers.setdefault(view, _Pointer(f"p{len(self._pointers)}"))
        pointer.reads, pointer.writes = pointer.reads or not writes, pointer.writes or writes
        return pointer.name

    def argument(self, key: object, value: Value, scalar: str) -> str:
        if key not in self._values:
            if not isinstance(value, Late) and len(self._values) >= _MOST_VALUE_ARGUMENTS:
                return self.single.literal(value, scalar)
            held = self.single.scalar(scalar)
            value = fold(held, value) if held != scalar else value
            self._values[key] = (f"s{len(self._values)}", op.ByValue(value, Numeric(held)))
        return self._values[key][0]

    def _size(self, key: object, size: Size) -> str:
        return str(size) if size in (0, 1) else self.argument(key, size, self.space.index_type)

    def address(self, strided: Strided) -> str:
        """Where the current element is, counted in elements."""
        offset = in_elements(strided.offset, strided) if isinstance(strided, View) else 0
        terms = [self._size((strided, "offset"), offset)] if offset != 0 else []
        for axis, step in enumerate(self.space.steps[strided]):
            if step != 0:
                terms.append(f"c{axis}" if step == 1 else f"c{axis} * {self._size((strided, axis), step)}")
        return " + ".join(terms) or "0"

    # Structure

    def _mapping(self) -> list[str]:
        return [
            f"{self.index} item = get_global_id(0);",
            f"if (item >= {self._size('items', self.space.items)}) return;",
            *self._one_item(),
        ]

    def _reducing(self) -> list[str]:
        index, items = self.index, self._size("items", self.space.items)
        dialects = [self.single] if self.space.width == 1 else [self.single, self.vector]
        lines = [
            line for total in self._accumulators.values() for dialect in dialects for line in total.declare(dialect)
        ]
        if self.shape.group == 1:
            lines += [
                f"{index} stretch = ({items} + get_global_size(0) - 1) / get_global_size(0);",
                f"{index} first = get_global_id(0) * stretch, last = min(first + stretch, ({index}){items});",
                f"for ({index} item = first; item < last; item++) {{",
            ]
        else:
            # Backwards, since the end of what the kernel before has written is still in the GPU's cache.
            lines += [
                f"{index} stride = get_global_size(0), first = get_global_id(0);",
                f"for ({index} item = first + ({items} - 1) / stride * stride; item >= 0; item -= stride) {{",
                f"    if (item >= {items}) continue;",
            ]
        lines += [*_indented(self._one_item()), "}", "int lane = get_local_id(0);"]
        for total in self._accumulators.values():
            lines += total.gather(self.vector, self.shape.group)
        results = _Body(self, self.single)
        for number, total in self._accumulators.items():
            self._write_result(results, self.compute.statements[number], total)
        return [*lines, "if (lane == 0) {", *_indented(results.lines), "}"]

    def _write_result(self, body: _Body, statement: Statement, total: Accumulator) -> None:
        target, value = statement.target, total.name
        if self.shape.count is None:
            body.store(target, value, "get_group_id(0)")
            return
        if total.reduction == "mean":
            count = self.argument(("count", total.scalar), fold("float", self.shape.count), total.scalar)
            value = body.define(f"{value} / {count}", total.scalar)
        if target.scalar != total.scalar:
            value = body.define(self.single.spell("cast", [value], total.scalar, target.scalar), target.scalar)
        body.store(target, value, self._size((target, "result"), in_elements(target.offset, target)))

    def _one_item(self) -> list[str]:
        """Find the item's coordinates c0, c1 and so on, and carry out the statements there."""
        sizes, width, index = self.space.sizes, self.space.width, self.index
        last = len(sizes) - 1
        lines = [f"{index} rest = item;"]
        for axis in range(last, 0, -1):
            size = self._size(("size", axis), ceil_div(sizes[axis], width) if axis == last else sizes[axis])
            lines.append(
                f"{index} c{axis} = (u{index})rest % (u{index}){size}; rest = (u{index})rest / (u{index}){size};"
            )
        lines.append(f"{index} c0 = rest;")
        if width == 1:
            return lines + self._statements(self.single)
        lines.append(f"c{last} *= {width};")
        if isinstance(sizes[last], int) and sizes[last] % width == 0:  # type: ignore[operator]
            return lines + self._statements(self.vector)
        row = self._size("row", sizes[last])
        return [
            *lines,
            f"if (c{last} + {width} <= {row}) {{",
            *_indented(self._statements(self.vector)),
            f"}} else for (; c{last} < {row}; c{last}++) {{",
            *_indented(self._statements(self.single)),
            "}",
        ]

    def _statements(self, dialect: Dialect) -> list[str]:
        body = _Body(self, dialect)
        for number, statement in enumerate(self.compute.statements):
            value = body.value(statement.value)
            if statement.reduction:
                body.lines += self._accumulators[number].add(dialect, value)
                continue
            body.assigned(statement.target, value)
            if statement.stored:
                body.store(statement.target, value, self.address(statement.target))
        return body.lines


class _Body:
    """Straight-line code at one vector width, with a variable for each value."""

    def __init__(self, writer: KernelWriter, dialect: Dialect) -> None:
        self.writer = writer
        self.dialect = dialect
        self.lines: list[str] = []
        self._held: dict[View, str] = {}
        self._known: dict[int, str] = {}

    def define(self, text: str, scalar: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{self.dialect.type(scalar)} {name} = {text};")
        return name

    def assigned(self, view: View, value: str) -> None:
        self._held[view] = value
        self._known.clear()

    def value(self, term: Term) -> str:
        for part in maps_bottom_up(term):
            self._known[id(part)] = self._map(part)
        return self._operand(term)

    def _operand(self, term: Term, literal: bool = False) -> str:
        if isinstance(term, Load):
            if term.view not in self._held:
                self._held[term.view] = self.define(self._load(term.view), term.scalar)
            return self._held[term.view]
        if not isinstance(term, Map) and id(term) not in self._known:
            self._known[id(term)] = self._leaf(term, literal)
        return self._known[id(term)]

    def _leaf(self, term: Host | Position, literal: bool) -> str:
        dialect, own = self.dialect, self.dialect.type(term.scalar)
        if isinstance(term, Position):
            text = f"({own})((long)({self.writer.address(term)}))"
            if dialect.width > 1 and self.writer.space.steps[term][-1] == 1:
                text += f" + ({own})({', '.join(f'{lane}L' for lane in range(dialect.width))})"
        elif literal and not isinstance(term.value, Late):
            text = dialect.literal(term.value, term.scalar)
        else:
            text = f"({own})({self.writer.argument(id(term), term.value, term.scalar)})"
        return self.define(text, term.scalar)

    def _map(self, term: Map) -> str:
        literal = term.operation in _WANTS_LITERAL
        operands = [self._operand(operand, literal and number == 1) for number, operand in enumerate(term.operands)]
        name = self.define(
            self.dialect.spell(term.operation, operands, term.operands[0].scalar, term.scalar), term.scalar
        )
        if term.scalar == "float16" and term.operation not in _UNCHANGED_BY_HALF:
            return self.define(self.dialect.by_lane("round_to_half", [name], term.scalar), term.scalar)
        return name

    def _load(self, view: View) -> str:
        writer, own = self.writer, self.dialect.type(view.scalar)
        pointer, at = writer.pointer(view, writes=False), writer.address(view)
        suffix = self.dialect.suffix if writer.space.steps[view][-1] == 1 else ""
        if view.scalar == "float16":
            return f"({own})(vload_half{suffix}(0, {pointer} + {at}))"
        if not suffix:
            return f"({own})({pointer}[{at}])"
        return (
            f"*(global const {own} *)({pointer} + {at})"
            if self._aligned(view)
            else f"vload{suffix}(0, {pointer} + {at})"
        )

    def store(self, view: View, value: str, at: str) -> None:
        pointer, suffix = self.writer.pointer(view, writes=True), self.dialect.suffix
        if view.scalar == "float16":
            self.lines.append(f"vstore_half{suffix}_rte({value}, 0, {pointer} + {at});")
        elif not suffix:
            self.lines.append(f"{pointer}[{at}] = {value};")
        elif self._aligned(view):
            self.lines.append(f"*(global {self.dialect.type(view.scalar)} *)({pointer} + {at}) = {value};")
        else:
            self.lines.append(f"vstore{suffix}({value}, 0, {pointer} + {at});")

    def _aligned(self, view: View) -> bool:
        # NVIDIA turns vloadn into one load a lane. A CPU loses nothing by it.
        return not self.writer.target.is_cpu and self.writer.space.is_aligned(view)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
