"""The straight-line code that makes a work-item's elements. Each value is worked out once, when first asked for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce
from operator import add, or_
from typing import TYPE_CHECKING

from pipeline.ir.kernel.build import LONG, BlockBuilder, Proxy, call, number
from pipeline.planner.fusion import boxes
from pipeline.planner.fusion.boxes import NO_SHIFT, Box, Shift
from pipeline.planner.fusion.proof import Read, Shared
from pipeline.planner.fusion.sites import Form
from pipeline.support.dtypes import Numeric

if TYPE_CHECKING:
    from pipeline.planner.fusion.writing import FusedWriter


class ElementCode:
    """The code for the work-item with `ids`, which lie in `box`: all the loads, then the instances."""

    def __init__(
        self, writer: FusedWriter, ids: Sequence[Proxy], box: Box, zero: Proxy, is_interior: bool = False
    ) -> None:
        self._writer, self._chain, self._interface = writer, writer.chain, writer.interface
        self._ids, self._box, self._zero, self._is_interior = ids, box, zero, is_interior
        self._loads, self._code = BlockBuilder(), BlockBuilder()
        self._loaded: dict[tuple[Shared, Numeric, Form], Proxy] = {}
        self._made: dict[tuple[int, Shift], dict[tuple[Shared, Form], tuple[Proxy, Proxy]]] = {}

    def add_to(self, code: BlockBuilder) -> None:
        code.add(*self._loads.block().statements, *self._code.block().statements)

    def make(self, code: BlockBuilder, block: Sequence[Shift]) -> None:
        chain, stores = self._chain, BlockBuilder()
        for stage in filter(chain.touches_memory, range(len(chain.stages))):
            for shift in block:
                self._instance(stage, shift)
        for buffer in chain.buffers.values():
            if not (buffer.held and buffer.is_stored):
                continue
            written = [(stage, site.form) for stage, site in buffer.sites if site.writes and site.form]
            for form in dict.fromkeys(form for _, form in written):
                writers = sorted({stage for stage, own in written if own == form})
                writers = [stage for stage in writers if stage >= max(buffer.overwriters & {*writers}, default=0)]
                for shift in block:
                    made = [self._instance(stage, shift)[buffer, form] for stage in writers]
                    with stores.if_(reduce(or_, (flag for _, flag in made))):
                        index = self._index(_moved(Read(form, shift)), buffer.held)
                        stores.assign(self._interface.elements(buffer, buffer.held)[index], made[-1][0])
        self.add_to(code)
        code.add(*stores.block().statements)

    def value(self, buffer: Shared, type: Numeric, before: int, read: Read) -> Proxy:
        if (writer := self._chain.last_writer(buffer, before, read.form)) is not None:
            return self._instance(writer, read.shift)[buffer, read.form][0]
        form = _moved(read)
        if (buffer, type, form) not in self._loaded:
            low, high = ((end + form.constant) // type.itemsize for end in boxes.extremes(form.strides, self._box))
            found = self._writer.loaded(buffer, type, self._index(form, type), (low, high))
            self._loaded[buffer, type, form] = self._loads.declare("loaded", found)
        return self._loaded[buffer, type, form]

    def _index(self, form: Form, type: Numeric) -> Proxy:
        """Whole rows and planes are counted apart, so that few numbers become arguments."""
        given, strides = self._interface.number, [stride // type.itemsize for stride in form.strides]
        shift, rest = boxes.nearest_shift(strides, self._chain.box, form.constant // type.itemsize)
        terms = [
            (own + given(step)) * given(stride)
            for own, step, stride in zip(self._ids, shift, strides, strict=True)
            if stride
        ]
        return reduce(add, terms, given(rest))

    def _instance(self, stage: int, shift: Shift) -> dict[tuple[Shared, Form], tuple[Proxy, Proxy]]:
        """Each element that it may write, with a flag that says whether it has."""
        if (stage, shift) in self._made:
            return self._made[stage, shift]
        writer, code, traced = self._writer, self._code, self._chain.traced[stage]
        variant, opacity = writer.variant(stage, self._is_interior), writer.opacities[stage]
        zeros = {
            stores: self._zero * next(writer.zeros) for stores in sorted({0, *(key.stores for key in variant.inputs)})
        }

        def earlier(buffer: Shared, type: Numeric, read: Read) -> Proxy:
            return self.value(buffer, type, stage, Read(read.form, boxes.added(read.shift, shift)))

        held = [opacity.hidden(earlier(key.buffer, key.type, key.read), zeros[key.stores]) for key in variant.inputs]
        made = {}
        for (buffer, form), output in variant.outputs.items():
            assert buffer.held
            start = number(0, buffer.held)
            is_kept = stage not in buffer.overwriters and (buffer.is_loaded or min(buffer.writers) < stage)
            if output.is_read or is_kept:
                start = opacity.hidden(earlier(buffer, buffer.held, Read(form, NO_SHIFT)), zeros[0])
            made[buffer, form] = code.declare("made", start), code.declare("is_made", 0)
            held += [variable.address("private") for variable in made[buffer, form]]
        ids = [own + self._interface.number(step) if step else own for own, step in zip(self._ids, shift, strict=True)]
        arguments = [
            self._argument(stage, position, zeros[0]) for position in range(len(traced.original.entry.parameters))
        ]
        for asked in traced.queries:
            answer = opacity.hidden(traced.answer(asked, ids, self._interface.number), zeros[0])
            arguments.append(answer.to(variant.function.parameters[len(arguments)].type))
        with nullcontext() if self._is_interior else writer.within(code, ids, traced.box, self._box):
            code.evaluate(call(variant.function, *arguments, *held))
        return self._made.setdefault((stage, shift), made)

    def _argument(self, stage: int, position: int, zero: Proxy) -> Proxy:
        chain, opacity = self._chain, self._writer.opacities[stage]
        parameter, binding = chain.traced[stage].entry.parameters[position], chain.stages[stage].bindings.get(position)
        if binding is None:
            return opacity.hidden(self._interface.passed(stage, position, parameter), zero)
        buffer = chain.buffers[binding.buffer]
        start = self._interface.memory(buffer)
        start = (start + self._interface.number(binding.start).to(LONG) if binding.start else start).to(parameter.type)
        return start if buffer.held else opacity.moved(start, zero)


def _moved(read: Read) -> Form:
    strides, constant = read.form
    return Form(strides, constant + sum(stride * step for stride, step in zip(strides, read.shift, strict=True)))
