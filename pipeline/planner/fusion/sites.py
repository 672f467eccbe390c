"""Finds where each access in a stage's text goes, as a function of the fused kernel's ids.

Each call gets its own copy of the function that it calls, and each `p[i]` a number in place of its location. The
footprints of that code then speak of single nodes, which `writing` can replace.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from pipeline.diagnostics import Location
from pipeline.ir import operations as op
from pipeline.ir.footprints import KernelLaunch
from pipeline.ir.footprints.accesses import MemoryAccess, accesses_of
from pipeline.ir.footprints.trace import footprint_of
from pipeline.ir.footprints.work_items import ItemAccess, item_accesses
from pipeline.ir.geometry import Sizes
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import LONG, Proxy, call, number, query
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.traversal import children, find, rewrite, walk
from pipeline.ir.kernel.types import VOID, Pointer, Type
from pipeline.ir.kernels import Kernel, Parameter
from pipeline.ir.target import Target
from pipeline.planner.fusion import boxes
from pipeline.planner.fusion.boxes import Box
from pipeline.planner.fusion.stages import Stage
from pipeline.planner.fusion.unrolling import unrolled
from pipeline.planner.linking.bodies import KernelBody, body_of
from pipeline.planner.linking.callees import (
    GROUP_QUERIES,
    SIZE_QUERIES,
    AxisQuery,
    callee_of,
    local_variables_of,
    queries_of,
)
from pipeline.planner.linking.options import is_float
from pipeline.planner.linking.products import check_products
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

_MOST_FUNCTIONS = 128
_LABEL = "<site>"
_PASSES_OF_A_LOOP = 32  # a guess
_SLOW_OPERATION = 16
_CHEAP_AND_EXACT = re.compile(
    r"(convert_|vload|vstore|is[a-z]+$)"
    r"|(f?abs|f?max|f?min|clamp|floor|ceil|trunc|rint|round|copysign|(bit)?select|signbit|sign|step|fma|mad|mul24|mad24)$"
)


class Form(NamedTuple):
    """The byte `sum(strides * global id) + constant` of a buffer."""

    strides: tuple[int, ...]
    constant: int


@dataclass(frozen=True, eq=False)
class Site:
    """The accesses that one node makes through one argument. Their constants count from the buffer's start."""

    label: int | None  # None for a built-in function
    argument: int
    pieces: tuple[ItemAccess, ...]
    type: Numeric | None  # set if a variable could take the element's place
    location: Location | None
    earlier_stores: frozenset[int]  # the arguments that may have been written through before it

    @property
    def reads(self) -> bool:
        return any(piece.access.reads for piece in self.pieces)

    @property
    def writes(self) -> bool:
        return any(piece.access.writes for piece in self.pieces)

    @cached_property
    def form(self) -> Form | None:
        """The one that holds for every work-item."""
        forms = set(map(_form_of, self.pieces))
        return forms.pop() if len(forms) == 1 else None

    def inner_form(self, box: Box) -> tuple[Form, Box] | None:
        """Its commonest form, with a part of `box` in which it has no other, such as all that a clamp leaves alone."""
        form = _form_of(max(self.pieces, key=lambda piece: boxes.volume(piece.ids)))
        inner = box
        for piece in self.pieces:
            if _form_of(piece) != form:
                inner = boxes.without(inner, piece.ids)
        return (form, inner) if form and 2 * boxes.volume(inner) > boxes.volume(box) else None


def _form_of(piece: ItemAccess) -> Form | None:
    return Form(piece.strides, piece.constant[0]) if piece.constant[0] == piece.constant[1] else None


def label_of(node: ir.Node | MemoryAccess) -> int | None:
    return node.location.line if node.location and node.location.file == _LABEL else None


class TracedStage:
    """With a `shape`, a stage of one dimension is laid out in those several. Raises Refusal."""

    def __init__(self, stage: Stage, shape: Sizes | None, target: Target) -> None:
        self._stage, self._shape = stage, shape
        self.box = boxes.box_of(shape, (0,) * len(shape)) if shape else boxes.box_of(stage.sizes, stage.offset)
        self.original = body_of(stage.program(), stage.launch.kernel.name, target)
        _check(stage, self.original, target)
        callee = callee_of(self.original, len(stage.sizes), Names())
        self.queries = callee.queries
        self._nodes: list[ir.Element] = []
        functions: list[ir.Function] = []
        known = {function.name: function for function in unrolled(callee.module).functions}
        self.entry = self._copied(known[callee.function.name], known, functions)
        self.body = KernelBody(stage.name, replace(callee.module, functions=tuple(functions)), self.original.options)
        self.weight = _weight(self.entry, {function.name: function for function in functions})
        self.sites = self._sites(Numeric(f"uint{target.address_bits}"))
        elements = {
            site.label: (stage.bindings[site.argument].buffer, inner[0])
            for site in self.sites
            if site.type and (inner := site.inner_form(self.box))
        }
        check_products(self.body, lambda element: elements.get(label_of(element)))

    def answer(self, asked: AxisQuery, ids: Sequence[Proxy], given: Callable[[int], Proxy]) -> Proxy:
        """What the stage's own launch would have told the work-item with these ids."""
        stage, (name, axis) = self._stage, asked
        if axis >= len(stage.sizes):
            return given(int(name in SIZE_QUERIES))
        own = ids[axis]
        for further in range(1, len(self._shape or ())):
            own = own + ids[further] * given(prod((self._shape or ())[:further]))
        size, offset, local = stage.sizes[axis], stage.offset[axis], stage.local[axis] if stage.local else 1
        if name in ("local_id", "group_id"):
            position, group = own - given(offset), number(local, own.type)
            return position % group if name == "local_id" else position / group
        fixed = {"global_size": size, "global_offset": offset, "local_size": local, "num_groups": size // local}
        return own if name == "global_id" else given(fixed[name])

    def _copied(self, function: ir.Function, known: dict[str, ir.Function], copies: list[ir.Function]) -> ir.Function:
        others = {name: each for name, each in known.items() if name != function.name}

        def rule(node: ir.Node) -> ir.Node | None:
            if isinstance(node, ir.FunctionCall):
                if node.name not in others or len(copies) > _MOST_FUNCTIONS:
                    raise Refusal(f"{self._stage.name} makes too many calls", node.location)
                return replace(node, name=self._copied(others[node.name], others, copies).name)
            if isinstance(node, ir.Element) and isinstance(node.base.type, Pointer):
                self._nodes.append(node)
                return replace(node, location=Location(_LABEL, len(self._nodes) - 1))
            return None

        body = rewrite(function.body, rule)
        copies.append(replace(function, name=f"{function.name}_{len(copies)}", body=body))
        return copies[-1]

    def _traced_launch(self, size_type: Numeric) -> KernelLaunch:
        stage, count = self._stage, len(self._stage.launch.arguments)
        parameters = [ir.Variable(each.type, str(n)) for n, each in enumerate(self.entry.parameters[:count])]
        ids = [query("global_id", size_type, axis).to(LONG) for axis in range(3)]
        answers = [self.answer(each, ids, lambda fixed: number(fixed, LONG)).to(size_type) for each in self.queries]
        body = ir.Block((ir.Evaluate(call(self.entry, *parameters, *answers).node),))
        function = ir.Function("traced", VOID, tuple(parameters), body, is_kernel=True)
        kernel = Kernel(function.name, tuple(Parameter(each.name, "value", None, "") for each in parameters))
        module = replace(self.body.module, functions=(*self.body.module.functions, function))
        return KernelLaunch(
            replace(kernel, footprint=footprint_of(kernel, module)),
            {str(position): value for position, value in stage.integers.items()},
            tuple(high - low + 1 for low, high in self.box),
            tuple(low for low, _ in self.box),
        )

    def _sites(self, size_type: Numeric) -> list[Site]:
        stage, launch = self._stage, self._traced_launch(size_type)
        arguments = {str(position): position for position in stage.bindings}
        stores: dict[MemoryAccess, frozenset[int]] = {}
        storages: dict[int | None, set[str]] = defaultdict(set)
        so_far: frozenset[int] = frozenset()
        for access in accesses_of(launch.kernel.footprint).accesses:
            if access.atomic and access.loops:
                raise Refusal(f"{stage.name} uses an atomic in a loop, and may be waiting", access.location)
            stores[access] = so_far
            storages[label_of(access)].add(access.storage.name)
            if access.writes and access.storage.name in arguments:
                so_far |= {arguments[access.storage.name]}
        whole = self._whole_elements()
        sites = []
        for name, position in arguments.items():
            pieces = item_accesses(launch, name)
            if pieces is None:
                kernel = stage.launch.kernel
                raise Refusal(
                    f'there is no telling where {stage.name} uses "{kernel.parameters[position].name}"', kernel.location
                )
            start, by_node = stage.bindings[position].start, defaultdict(list)
            for piece in pieces:
                moved = piece._replace(constant=(piece.constant[0] + start, piece.constant[1] + start))
                by_node[piece.access.location].append(moved)
            for location, own in by_node.items():
                label = label_of(own[0].access)
                is_plain = label in whole and len(storages[label]) == 1
                is_plain &= not any(each.access.partial or (each.access.loops and each.access.writes) for each in own)
                type = whole[label] if is_plain and label is not None else None
                where = location if label is None else self._nodes[label].location
                sites.append(Site(label, position, tuple(own), type, where, stores[own[-1].access]))
        return sites

    def _whole_elements(self) -> dict[int | None, Numeric]:
        """Those that are only loaded or stored, by label. One whose address is taken must stay in memory."""
        found = {}
        for node in walk(self.body.module):
            if isinstance(node, ir.Load | ir.Assign | ir.Increment) and isinstance(place := node.place, ir.Element):
                is_volatile = isinstance(place.base.type, Pointer) and place.base.type.volatile
                if label_of(place) is not None and not is_volatile and _is_held_exactly(place.type):
                    assert isinstance(place.type, Numeric)
                    found[label_of(place)] = place.type
        return found

    @cached_property
    def casts_pointers(self) -> bool:
        return any(
            isinstance(each.type, Pointer) and getattr(each.operand.type, "target", None) != each.type.target
            for each in find(self.body.module, ir.Convert)
        )

    @cached_property
    def has_loops(self) -> bool:
        return any(isinstance(node, ir.For | ir.DoWhile) for node in walk(self.body.module))


def _is_held_exactly(type: Type) -> bool:
    """A compiler may keep a half in a wider register."""
    return isinstance(type, Numeric) and type.lanes != 3 and type.scalar not in ("float16", "bool")


def _check(stage: Stage, body: KernelBody, target: Target) -> None:
    name, kernel = stage.name, stage.launch.kernel
    if local_variables_of(body):
        raise Refusal(f"{name} uses local memory", local_variables_of(body)[0].location)
    if stage.local is None and any(asked in GROUP_QUERIES for asked, _ in queries_of(body)):
        where = next(each for each in find(body.module, ir.WorkItemQuery) if each.query in GROUP_QUERIES).location
        raise Refusal(f"{name} asks for its group, and the spec gives no local", where)
    for parameter, argument in zip(kernel.parameters, stage.launch.arguments, strict=True):
        if parameter.kind == "image" and isinstance(argument, op.Memory) and argument.access in ("write", "update"):
            raise Refusal(f'{name} writes the image "{parameter.name}"', kernel.location)
    for node in walk(body.module):
        match node:
            case ir.Barrier():
                raise Refusal(f"{name} has a barrier", node.location)
            case ir.BuiltinCall(_, called) if "fence" in called:
                raise Refusal(f"{name} calls {called}", node.location)
            case ir.BuiltinCall(type, called) if target.is_cpu and stage.launch.statements and is_float(type):
                if called != "sqrt" and not _CHEAP_AND_EXACT.match(called):
                    raise Refusal(f"the statement calls {called}, which a CPU may round otherwise outside its vectors")
            case ir.BinaryOp(_, operator, left, right) if operator not in (",", "&&", "||"):
                if _is_address(left) and _is_address(right):
                    raise Refusal(f"{name} compares pointers", node.location)
            case ir.Convert(Numeric(scalar), operand) | ir.Reinterpret(Numeric(scalar), operand) if scalar != "bool":
                if _is_address(operand):
                    raise Refusal(f"{name} makes a number of a pointer", node.location)


def _is_address(value: ir.Expr) -> bool:
    while isinstance(value, ir.Convert) and isinstance(value.type, Pointer):
        value = value.operand
    return isinstance(value.type, Pointer)


def _weight(node: ir.Node, functions: dict[str, ir.Function]) -> float:
    """A rough count of a work-item's instructions. Most floats' operations pair up, and most integers' fall away."""
    if isinstance(node, ir.Element):
        return 1
    total = sum(_weight(child, functions) for child in children(node))
    match node:
        case ir.For() | ir.DoWhile():
            return total * _PASSES_OF_A_LOOP
        case ir.FunctionCall(_, name):
            return total + _weight(functions[name], functions)
        case ir.BuiltinCall(_, name) if not _CHEAP_AND_EXACT.match(name):
            return total + _SLOW_OPERATION
        case ir.BinaryOp(_, "/" | "%"):
            return total + _SLOW_OPERATION // 2
        case ir.BinaryOp(type) | ir.BuiltinCall(type):
            return total + (0.6 if is_float(type) else 0.3)
    return total
