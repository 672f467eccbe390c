"""Proves that one work-item can carry out several stages, and finds what it can keep in variables."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pipeline.ir import operations as op
from pipeline.ir.footprints.work_items import are_apart
from pipeline.ir.target import Target
from pipeline.planner.fusion import boxes
from pipeline.planner.fusion.boxes import NO_SHIFT, Box, Shift
from pipeline.planner.fusion.sites import Form, Site, TracedStage
from pipeline.planner.fusion.stages import Stage
from pipeline.planner.linking.options import shared_options
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric


class Ownership(NamedTuple):
    """Each work-item within `ids` owns `size` bytes from `sum(strides * global id) + start`."""

    strides: tuple[int, ...]
    start: int
    size: int
    ids: Box


class Read(NamedTuple):
    """The element at `form` for the work-item that lies `shift` from the reader."""

    form: Form
    shift: Shift


@dataclass(eq=False)
class Shared:
    """A buffer, as the stages use it."""

    name: str
    places: list[tuple[int, int]] = field(default_factory=list)  # the stage and the argument of each binding
    sites: list[tuple[int, Site]] = field(default_factory=list)
    span: tuple[int, int] = (0, 0)
    overwriters: set[int] = field(default_factory=set)  # the stages that write all of the span
    layout: Ownership | None = None
    held: Numeric | None = None  # if it is written: the type of the variables that stand for its elements
    is_live: bool = True

    @cached_property
    def writers(self) -> set[int]:
        return {stage for stage, site in self.sites if site.writes}

    @property
    def is_stored(self) -> bool:
        return bool(self.writers) and (self.is_live or not self.held)

    @cached_property
    def is_loaded(self) -> bool:
        """Whether what it held before the first stage may be read."""
        first = min(self.overwriters & self.writers, default=1 << 30)
        return any(site.reads and stage <= first for stage, site in self.sites)


class Chain:
    """Stages that are proved fusable. `live` names the buffers whose contents are used afterwards. Raises Refusal."""

    def __init__(
        self, stages: Sequence[Stage], traced: Sequence[TracedStage], live: Collection[str], target: Target
    ) -> None:
        self.stages, self.traced, self.target = stages, traced, target
        self.box = boxes.hull(each.box for each in traced)
        self.options, self.bodies = shared_options([each.body for each in traced], target)
        self.buffers = self._buffers(live)
        self.neighbours: dict[tuple[int, Site], Read] = {}  # reads of what other work-items write
        self.inner = [each.box for each in traced]  # where a stage's reads all have their commonest form
        for buffer in self.buffers.values():
            if buffer.writers:
                self._lay_out(buffer)
        self._check_other_arguments()
        for stage, site in self.neighbours:
            self._check_recomputing(stage, site)
        if target.is_cpu and not target.is_intel_cpu:
            self._check_first_lanes()

    def buffer_of(self, stage: int, site: Site) -> Shared:
        return self.buffers[self.stages[stage].bindings[site.argument].buffer]

    def touches_memory(self, stage: int) -> bool:
        """Whether it uses a buffer that is written and not held, and so must run once and in its turn."""
        buffers = (self.buffer_of(stage, site) for site in self.traced[stage].sites)
        return any(buffer.writers and not buffer.held for buffer in buffers)

    def last_writer(self, buffer: Shared, before: int, form: Form) -> int | None:
        writers = (stage for stage, site in buffer.sites if site.writes and site.form == form and stage < before)
        return max(writers, default=None)

    def held_read(self, stage: int, site: Site) -> Read:
        """What a read of a held buffer gets, within the stage's inner box."""
        if found := self.neighbours.get((stage, site)):
            return found
        assert site.form
        return Read(site.form, NO_SHIFT)

    def inputs(self, stage: int) -> Iterator[tuple[Shared, Read]]:
        """The held elements that it needs. One that it may leave unwritten is among them."""
        for site in self.traced[stage].sites:
            buffer = self.buffer_of(stage, site)
            if buffer.held and (site.reads or stage not in buffer.overwriters):
                yield buffer, self.held_read(stage, site)

    def instances(self, block: Sequence[Shift]) -> set[tuple[int, Shift]]:
        """Each stage with each shift at which it runs, for a work-item that makes the elements at `block`."""
        found = {(stage, shift) for stage in range(len(self.stages)) for shift in block}
        for stage in reversed(range(len(self.stages))):
            shifts = [shift for own, shift in found if own == stage]
            for buffer, read in self.inputs(stage):
                if (writer := self.last_writer(buffer, stage, read.form)) is not None:
                    found.update((writer, boxes.added(shift, read.shift)) for shift in shifts)
        return found

    def interior(self, inner: Sequence[Box]) -> Box:
        """The work-items for which every instance lies within its stage's `inner` box."""
        limits = []
        for stage, shift in self.instances([NO_SHIFT]):
            limits.append(boxes.before(inner[stage], shift))
            for (reader, site), read in self.neighbours.items():
                if reader == stage and (layout := self.buffer_of(reader, site).layout):
                    limits.append(boxes.before(layout.ids, boxes.added(shift, read.shift)))
        return boxes.common(*limits)

    def edge_instances(self) -> int:
        """How many stages a work-item outside the interior runs, where no two reads share a result."""
        counts: list[int] = []
        for stage in range(len(self.stages)):
            reads = [(self.buffer_of(n, site), read) for (n, site), read in self.neighbours.items() if n == stage]
            own = {(buffer, read) for buffer, read in self.inputs(stage) if read.shift == NO_SHIFT}
            writers = [self.last_writer(buffer, stage, read.form) for buffer, read in (*reads, *own)]
            counts.append(1 + sum(counts[writer] for writer in writers if writer is not None))
        return max(counts)

    def _buffers(self, live: Collection[str]) -> dict[str, Shared]:
        buffers: dict[str, Shared] = {}
        for number, stage in enumerate(self.stages):
            for argument, binding in stage.bindings.items():
                name = binding.buffer
                buffer = buffers.setdefault(name, Shared(name, span=binding.span, is_live=name in live))
                buffer.places.append((number, argument))
                buffer.span = min(buffer.span[0], binding.span[0]), max(buffer.span[1], binding.span[1])
            for site in self.traced[number].sites:
                buffers[stage.bindings[site.argument].buffer].sites.append((number, site))
        for buffer in buffers.values():
            bindings = ((stage, self.stages[stage].bindings[argument]) for stage, argument in buffer.places)
            buffer.overwriters = {stage for stage, each in bindings if each.fills and each.span == buffer.span}
        return buffers

    def _lay_out(self, buffer: Shared) -> None:
        sites = [site for _, site in buffer.sites]
        if all(piece.access.atomic for site in sites for piece in site.pieces):
            if len({stage for stage, _ in buffer.sites}) > 1:
                raise self._refusal(*buffer.sites[-1], "uses atomics on {}, as another kernel does")
            return
        buffer.held = self._held_type(buffer)
        if layout := _layout(sites):
            buffer.layout = layout
            buffer.held = buffer.held if all(site.form for site in sites) else None
            return
        written: list[Site] = []
        for stage, site in buffer.sites:
            if site.writes and not (layout := _layout(written := [*written, site])):
                raise self._refusal(stage, site, "may write an element of {} that another work-item uses")
        assert layout
        own = Form(layout.strides, layout.start)
        others = [(stage, site) for stage, site in buffer.sites if not site.writes and site.form != own]
        layout = buffer.layout = _layout([site for site in sites if site.writes or site.form == own])
        for stage, site in others or buffer.sites[-1:]:
            inner = site.inner_form(self.inner[stage])
            is_simple = layout and buffer.held and layout.size == buffer.held.itemsize and min(own.strides) >= 0
            if is_simple and layout and inner and all(each.form == own for each in written):
                shift, rest = boxes.nearest_shift(own.strides, layout.ids, inner[0].constant - own.constant)
                if inner[0].strides == own.strides and not rest and not self.traced[stage].casts_pointers:
                    self.neighbours[stage, site], self.inner[stage] = Read(own, shift), inner[1]
                    continue
            raise self._refusal(stage, site, "may read an element of {} that another work-item writes")

    def _held_type(self, buffer: Shared) -> Numeric | None:
        types = {site.type for _, site in buffer.sites}
        type = types.pop() if len(types) == 1 else None
        for stage, site in buffer.sites:
            # Whether a compiler contracts across a store and a load of it hangs on what might alias them.
            if site.reads and any((stage, argument) in buffer.places for argument in site.earlier_stores):
                return None
            if type and not all(is_aligned(Form(each.strides, each.constant[0]), type) for each in site.pieces):
                return None
        return type

    def _check_other_arguments(self) -> None:
        written = {name for name, buffer in self.buffers.items() if buffer.writers}
        for stage in self.stages:
            kernel = stage.launch.kernel
            for position, given in enumerate(stage.launch.arguments):
                if isinstance(given, op.Memory) and position not in stage.bindings and given.view.buffer in written:
                    name = kernel.parameters[position].name
                    raise Refusal(f'{stage.name} reads "{name}" as constant memory', kernel.location)

    def _check_first_lanes(self) -> None:
        """PoCL 7 can give wrong results in a branch that the first lane of a vector skips, so none may be added."""
        for stage, site in self.neighbours:
            raise self._refusal(stage, site, "reads a neighbour in {}, which this runtime may recompute wrongly")
        if len({each.box[0][0] for each in self.traced}) > 1:
            raise Refusal("their ranges start at different ids, which this runtime may get wrong")

    def _check_recomputing(self, reader: int, site: Site) -> None:
        """Another work-item's element comes out the same if nothing that it is made from changes meanwhile."""
        pending, seen = [(self.buffer_of(reader, site), reader, self.neighbours[reader, site].form)], set()
        while pending:
            buffer, before, form = pending.pop()
            writer = self.last_writer(buffer, before, form)
            if writer is None and buffer.is_stored:
                raise self._refusal(
                    reader, site, "reads a neighbour in {}, which is made from data that is overwritten"
                )
            if writer is not None and writer not in seen:
                if self.touches_memory(writer):
                    reason = f"reads a neighbour in {{}}, and {self.stages[writer].name} cannot run twice"
                    raise self._refusal(reader, site, reason)
                seen.add(writer)
                pending += [(each, writer, read.form) for each, read in self.inputs(writer)]

    def _refusal(self, stage: int, site: Site, text: str) -> Refusal:
        culprit = self.stages[stage]
        name = "an array" if culprit.launch.statements else f'"{culprit.launch.kernel.parameters[site.argument].name}"'
        return Refusal(f"{culprit.name} {text.replace('{}', name)}", site.location)


def is_aligned(form: Form, type: Numeric) -> bool:
    return not any(each % type.itemsize for each in (*form.strides, form.constant))


def _layout(sites: Sequence[Site]) -> Ownership | None:
    pieces = [piece for site in sites for piece in site.pieces]
    if len({piece.strides for piece in pieces}) != 1:
        return None
    start = min(piece.constant[0] for piece in pieces)
    size = max(piece.constant[1] + piece.access.size for piece in pieces) - start
    layout = Ownership(pieces[0].strides, start, size, boxes.hull(piece.ids for piece in pieces))
    return layout if are_apart(layout.strides, list(layout.ids), size) else None
