"""Writes a chain's kernel.

A stage becomes a function in which a held element is a parameter, and an *instance* is one call of it. In the
interior every neighbour lies at a known shift, so instances are shared. Elsewhere a read of a neighbour calls a
*lookup*, which finds the work-item that owns the element and runs the stages for it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from operator import and_
from typing import NamedTuple

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import UINT, BlockBuilder, Proxy, assignment, call, choose, number, query, value
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.traversal import find, reachable, rewrite, walk
from pipeline.ir.kernel.types import INT, VOID, Pointer
from pipeline.planner.fusion import boxes
from pipeline.planner.fusion.boxes import NO_SHIFT, Box
from pipeline.planner.fusion.closures import closed
from pipeline.planner.fusion.elements import ElementCode
from pipeline.planner.fusion.interface import FusedInterface
from pipeline.planner.fusion.proof import Chain, Read, Shared
from pipeline.planner.fusion.recipes import KERNEL
from pipeline.planner.fusion.sites import Form, Site, label_of
from pipeline.planner.fusion.tiling import ItemShare
from pipeline.planner.linking.opacity import Opacity
from pipeline.support.dtypes import Numeric


class _HandedIn(NamedTuple):
    buffer: Shared
    read: Read
    type: Numeric
    stores: int  # how many stores may alias it on the way, each of which made the compiler load it anew


class _HandedOut(NamedTuple):
    """Pointers to the element's variable and to a flag, which says that it was written."""

    element: ir.Variable
    flag: ir.Variable
    is_read: bool


@dataclass
class StageVariant:
    """A stage's function, which takes its own parameters, then `inputs`, then each output's two."""

    inputs: dict[_HandedIn, ir.Variable] = field(default_factory=dict)
    outputs: dict[tuple[Shared, Form], _HandedOut] = field(default_factory=dict)
    function: ir.Function = field(init=False)


class FusedWriter:
    def __init__(self, chain: Chain, tiling: ItemShare) -> None:
        self.chain, self.tiling = chain, tiling
        self.interface = FusedInterface(chain, tiling)
        self.opacities = [Opacity(each.original) for each in chain.traced]
        self.zeros = count(1)
        self._names, self._functions = Names({KERNEL}), list[ir.Function]()
        self._variants: dict[tuple[int, bool], StageVariant] = {}
        self._lookups: dict[tuple[Shared, int | None], ir.Function] = {}

    def module(self) -> ir.Module:
        body = self._kernel_body()
        kernel = ir.Function(KERNEL, VOID, tuple(self.interface.parameters), body, is_kernel=True)
        modules = [each.module for each in self.chain.bodies]
        variables = {declare.variable: declare for module in modules for declare in module.variables}
        extensions = tuple(dict.fromkeys(name for module in modules for name in module.extensions))
        return closed(reachable(ir.Module(tuple(variables.values()), (*self._functions, kernel), extensions), KERNEL))

    def _kernel_body(self) -> ir.Block:
        chain, tiling, given, code = self.chain, self.tiling, self.interface.number, BlockBuilder()
        size_type, sizes = Numeric(f"uint{chain.target.address_bits}"), tiling.range.sizes or ()
        ids = []
        for axis, (low, _) in enumerate(chain.box):
            own = query("global_id", size_type, axis).to(self.interface.index) if axis < len(sizes) else given(0)
            if axis == tiling.axis and tiling.count > 1:
                own = own * tiling.count - (own & tiling.step - 1) * (tiling.count - 1)
            ids.append(code.declare("xyz"[axis], own + given(low) if low else own))
        # A range in blocks is padded, so nothing is known of its last ids.
        launched = (*((low, 1 << 62) for low, _ in chain.box[: len(sizes)]), *chain.box[len(sizes) :])
        if tiling.interior:
            inner = boxes.common(tiling.interior, boxes.before(tiling.interior, tiling.block[-1]))
            if boxes.volume(inner):
                with self.within(code, ids, inner, chain.box if tiling.count == 1 else launched):
                    ElementCode(self, ids, inner, self.interface.zero, is_interior=True).make(code, tiling.block)
                    code.return_()
        if tiling.count == 1:
            ElementCode(self, ids, chain.box, self.interface.zero).make(code, [NO_SHIFT])
        else:
            code.add(self._one_by_one(ids, launched))
        return code.block()

    def _one_by_one(self, ids: Sequence[Proxy], launched: Box) -> ir.For:
        """The elements of a block that is not all in the interior."""
        code, box, tiling = BlockBuilder(), self.chain.box, self.tiling
        with code.for_("element", 0, lambda element: element < tiling.count) as element:
            with self.within(code, ids, box, launched):
                zero = code.declare("unknown", self.interface.zero & element.to(UINT))
                ElementCode(self, ids, box, zero).make(code, [NO_SHIFT])
            code.assign(ids[tiling.axis], tiling.step, "+")
        return replace(next(find(code.block(), ir.For)), hints=("#pragma unroll 1",))

    @contextmanager
    def within(self, code: BlockBuilder, ids: Sequence[Proxy], box: Box, known: Box) -> Iterator[None]:
        """A branch for the ids that lie in `box`, of those in `known`."""
        tests = []
        for own, (low, high), (least, most) in zip(ids, box, known, strict=True):
            tests += [own >= self.interface.number(low)] if low > least else []
            tests += [own <= self.interface.number(high)] if high < most else []
        with code.if_(reduce(and_, tests)) if tests else nullcontext():
            yield

    def loaded(self, buffer: Shared, type: Numeric, index: Proxy, reach: tuple[int, int] | None) -> Proxy:
        """What memory holds. It may be loaded where no stage would have, so it is kept within the buffer."""
        if not buffer.is_loaded:
            return number(0, type)
        first, last = -(-buffer.span[0] // type.itemsize), buffer.span[1] // type.itemsize - 1
        element, given = self.interface.elements(buffer, type)[index], self.interface.number
        if reach and first <= reach[0] and reach[1] <= last:
            return element
        is_inside = (index >= given(first).to(index.type)) & (index <= given(last).to(index.type))
        return choose(is_inside, element, number(0, type)).to(type)

    def variant(self, stage: int, is_interior: bool) -> StageVariant:
        if (stage, is_interior) in self._variants:
            return self._variants[stage, is_interior]
        variant, traced = StageVariant(), self.chain.traced[stage]
        sites = {site.label: site for site in traced.sites if site.type}
        functions = self.chain.bodies[stage].module.functions
        names = {function.name: self._names.fresh(function.name) for function in functions}

        def rule(node: ir.Node) -> ir.Node | None:
            if isinstance(node, ir.FunctionCall):
                return replace(node, name=names[node.name])
            if isinstance(node, ir.Load | ir.Assign | ir.Increment) and (site := sites.get(label_of(node.place))):
                return self._in_place_of(node, stage, site, variant, is_interior)
            return None

        *helpers, entry = (replace(rewrite(each, rule), name=names[each.name]) for each in functions)
        outputs = (variable for output in variant.outputs.values() for variable in (output.element, output.flag))
        variant.function = replace(entry, parameters=(*entry.parameters, *variant.inputs.values(), *outputs))
        self._functions += [*helpers, variant.function]
        return self._variants.setdefault((stage, is_interior), variant)

    def _in_place_of(
        self,
        access: ir.Load | ir.Assign | ir.Increment,
        stage: int,
        site: Site,
        variant: StageVariant,
        is_interior: bool,
    ) -> ir.Expr | None:
        chain, place, type = self.chain, access.place, site.type
        assert type and isinstance(place, ir.Element)
        buffer = chain.buffer_of(stage, site)
        if not buffer.held and not (is_interior and (stage, site) in self.tiling.early_loads):
            return None
        if (stage, site) in chain.neighbours and not is_interior:
            start = self.interface.elements(buffer, type)
            address = Proxy(place).address(getattr(place.base.type, "space", "global")).to(start.type)
            index = Proxy(ir.BinaryOp(Numeric(f"int{chain.target.address_bits}"), "-", value(address), value(start)))
            found = call(self._lookup(buffer, stage), index.to(self.interface.index))
            return value(self.opacities[stage].hidden(found, self.interface.zero * next(self.zeros)))
        read = chain.held_read(stage, site) if buffer.held else self.tiling.early_loads[stage, site]
        effects = [part for part in (place.base, place.index) if any(map(_may_have_effect, walk(part)))]
        if isinstance(access, ir.Load):
            parameters = chain.stages[stage].launch.kernel.parameters
            aliasing = [each for each in site.earlier_stores if not parameters[each].restrict]
            key = _HandedIn(buffer, read, type, 0 if parameters[site.argument].restrict else len(aliasing))
            new = value(variant.inputs.setdefault(key, ir.Variable(type, "given")))
        else:
            is_read = any(own.reads and own.writes and n == stage for n, own in buffer.sites)
            pointers = ir.Variable(Pointer(type, "private"), "made"), ir.Variable(Pointer(INT, "private"), "is_made")
            output = variant.outputs.setdefault((buffer, read.form), _HandedOut(*pointers, is_read))
            effects.append(assignment(Proxy(output.flag)[0], 1).node)
            new = replace(access, place=Proxy(output.element)[0].node)
        return reduce(lambda rest, effect: ir.BinaryOp(rest.type, ",", effect, rest), reversed(effects), new)

    def _lookup(self, buffer: Shared, before: int) -> ir.Function:
        """Gives the element at an index, as the stage `before` finds it."""
        layout, type, given = buffer.layout, buffer.held, self.interface.number
        assert layout and type
        form = Form(layout.strides, layout.start)
        key = buffer, self.chain.last_writer(buffer, before, form)
        if key in self._lookups:
            return self._lookups[key]
        index, code = ir.Variable(self.interface.index, "index"), BlockBuilder()
        first = (layout.start + boxes.extremes(layout.strides, layout.ids)[0]) // type.itemsize
        rest = code.declare("rest", Proxy(index) - given(first))
        with code.if_(rest >= 0):
            ids, unsigned = [given(low) for low, _ in layout.ids], Numeric(f"u{self.interface.index.scalar}")
            for axis in boxes.coarsest_first(layout.strides, layout.ids):
                stride = given(layout.strides[axis] // type.itemsize)
                steps = code.declare("steps", (rest.to(unsigned) / stride.to(unsigned)).to(rest.type))
                code.assign(rest, steps * stride, "-")
                ids[axis] = code.declare("xyz"[axis], ids[axis] + steps)
            known = tuple((low, high + (high > low)) for low, high in layout.ids)
            with code.if_(rest.eq(0)), self.within(code, ids, layout.ids, known):
                element = ElementCode(
                    self, ids, layout.ids, code.declare("unknown", self.interface.zero & Proxy(index).to(UINT))
                )
                result = element.value(buffer, type, before, Read(form, NO_SHIFT))
                element.add_to(code)
                code.return_(result)
        code.return_(self.loaded(buffer, type, Proxy(index), None))
        name = self._names.fresh("pipeline_lookup")
        self._functions.append(ir.Function(name, type, (index,), code.block(), specifiers=("static",)))
        return self._lookups.setdefault(key, self._functions[-1])


def _may_have_effect(node: ir.Node) -> bool:
    takes_pointer = isinstance(node, ir.BuiltinCall) and any(isinstance(each.type, Pointer) for each in node.arguments)
    return takes_pointer or isinstance(node, ir.Assign | ir.Increment | ir.FunctionCall)
