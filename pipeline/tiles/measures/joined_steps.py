"""What the library steps share whose tiles give parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any, ClassVar, cast

from pipeline.diagnostics import Problem
from pipeline.expr.values import ElementRead, Size, Value, evaluator
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, GatherSource, Host, Map, Statement, ViewRead
from pipeline.ir.views import View, dense_strides
from pipeline.support.dtypes import Shape
from pipeline.tiles.cuts import AxisCut, Direction, Margin, widest
from pipeline.tiles.cuttable import CannotCut, Cuts, Cuttable, Surroundings, Visit
from pipeline.tiles.drafts import TileDraft

UNSTEADY = "src came out differently when a tile of it was made again; make it in a run of its own"
MOST_COUNTED = 2**31 - 1


class JoinedStep(Cuttable):
    """It is cut along any axis of `src`, and withholds all its outputs."""

    alike: ClassVar[tuple[str, ...]] = ()  # the step's other inputs that have the shape of src
    filled: ClassVar[tuple[str, ...]] = ()  # its outputs that have that shape, which the last visit fills
    ignores_shape = False  # so src may be a whole buffer in another shape
    overlap: ClassVar[int] = 0  # how many layers beyond its core a tile reads

    def __init__(self, use: op.StepUse, around: Surroundings) -> None:
        super().__init__(use)
        self.use = use
        self.inputs, self.outputs, self.params = dict(use.inputs), dict(use.outputs), dict(use.params)
        self.shape = cast(Shape, self.inputs["src"].shape)
        self.src = self.inputs["src"].buffer
        if use.origin.when is not True:
            raise CannotCut("it measures a whole array, and its `when` is known only during the run")
        self._read = [view for name, view in use.inputs if name in ("src", *self.alike)]
        whole = {view: around.buffers[view.buffer].view for view in (*self._read, *self.outputs.values())}
        if self.ignores_shape and len({whole[view].shape for view in self._read}) == 1:
            whole |= {view: view for view in self._read if view.contiguous and view.nbytes == whole[view].nbytes}
            self.shape = around.buffers[self.src].shape
        if any(view != own or view.element != around.buffers[view.buffer].element for view, own in whole.items()):
            raise CannotCut("it works on a reshaped array", remedy="copy that to a buffer of its own with compute")
        names = [view.buffer for view in (*self._read, *(self.outputs[name] for name in self.filled))]
        self.host_only = frozenset(view.buffer for name, view in use.outputs if name not in self.filled)
        withheld = frozenset(view.buffer for view in self.outputs.values())
        self.directions = [Direction(dict.fromkeys(names, axis), withholds=withheld) for axis in range(len(self.shape))]

    def margins(self, direction: Direction, before: Mapping[str, Margin]) -> dict[str, Margin]:
        read = widest(before[view.buffer] for view in self._read)
        return dict.fromkeys(direction.withholds, read.grown(0, self.overlap))

    def joined(self, cuts: Cuts) -> frozenset[str]:
        return self.host_only

    def by_axis(self, cuts: Cuts) -> dict[int, AxisCut]:
        return {direction.axes[self.src]: cut for direction, cut in cuts.items()}

    def part(
        self, draft: TileDraft, step: str, inputs: Mapping[str, View], params: Mapping[str, Value], *outputs: str
    ) -> list[View]:
        return list(draft.use_step(step, inputs, params, outputs, self.use).values())

    def padded_core(self, draft: TileDraft, name: str) -> View:
        """A copy of an input's core, with zeros where this one is smaller than the largest."""
        buffer = self.inputs[name].buffer
        core = draft.core_view(buffer)
        padded = draft.temporary(core.element, draft.core_shape(buffer))
        assign(draft, corner_of(padded, core.shape), ViewRead(core))
        return padded

    def packed_core(self, draft: TileDraft, name: str) -> tuple[View, Size]:
        """As `padded_core`, but flat, with all the zeros last. Also how many elements come before those."""
        buffer = self.inputs[name].buffer
        core = draft.core_view(buffer)
        packed = draft.temporary(core.element, (prod(draft.core_shape(buffer)),))
        strides = dense_strides(core.shape, core.element.itemsize)
        assign(draft, replace(packed, shape=core.shape, strides=strides), ViewRead(core))
        return packed, core.size

    def param(self, visit: Visit, name: str, default: Value) -> Any:
        return evaluator(self.params.get(name, default))(visit.variables)

    def failure(self, message: str) -> Problem:
        """As the step's `_ensures` would put it."""
        step = self.use.origin.step
        return Problem("requirement", f"std:{step}: {message}", f"see `pipeline std {step}`")


def assign(draft: TileDraft, target: View, value: ArrayExpr) -> None:
    draft.add(op.Compute(draft.origin, target.shape, (Statement(target, cast_to(value, target.scalar), "a tile's"),)))


def cast_to(value: ArrayExpr, scalar: str) -> ArrayExpr:
    return value if value.scalar == scalar else Map("cast", (value,), scalar)


def compared(operation: str, value: ArrayExpr, number: Value) -> Map:
    return Map(operation, (value, Host(number, value.scalar)), "bool")


def looked_up(table: View, index: ArrayExpr) -> Map:
    """Nothing checks the index."""
    return Map("gather", (ViewRead(GatherSource.of(replace(table, shape=(), strides=()))), index), table.scalar)


def corner_of(view: View, shape: Sequence[Size]) -> View:
    return replace(view, shape=tuple(shape))


def first_element(view: View) -> ElementRead:
    return ElementRead(view.buffer, view.scalar, 0, (0, view.element.itemsize))
