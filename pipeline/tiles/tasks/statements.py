"""A `compute` statement on tiles. It is the same statement, with each length along a cut shortened alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

from pipeline.expr.values import Size, Value, add, both, fold, multiply
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, GatherSource, Host, Map, Position, ViewRead, leaves, loaded_views, with_leaves
from pipeline.ir.graph import Buffer
from pipeline.ir.views import View
from pipeline.support.dtypes import Shape
from pipeline.tiles.cuts import Direction, Margin, widest
from pipeline.tiles.cuttable import CannotCut, Cuts, Cuttable
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.tasks.placements import placed_in, placement_of

_MOVES_ELEMENTS = "it takes elements from far away along each axis, by a step, a reshaping or an index"


class _Pin(NamedTuple):
    """A statement on a few layers, such as `u[0] = u[1]`. It runs in the windows that hold them all."""

    axis: int
    layers: range


class CutStatement(Cuttable):
    limit = _MOVES_ELEMENTS

    def __init__(self, compute: op.Compute, buffers: Mapping[str, Buffer]) -> None:
        super().__init__(compute)
        (self.statement,) = compute.statements
        if not all(isinstance(size, int) for size in compute.shape):
            remedy = "take the whole array, with where(...); or, for a table, lower max_rows"
            raise CannotCut("its shape is known only during the run", remedy=remedy)
        self.shape = cast(Shape, compute.shape)
        self._buffers = buffers
        self._reads = list(dict.fromkeys(loaded_views(self.statement.value)))
        views = [self.statement.target, *self._reads]
        self._placements = {view: placement_of(view, buffers[view.buffer]) for view in views}
        self._positions = {leaf.axis for leaf in leaves(self.statement.value) if isinstance(leaf, Position)}
        along = ((self._along(axis), axis) for axis in range(-len(self.shape), 0))
        self.axis_of = {direction: axis for direction, axis in along if direction}  # counted from the end
        self._pins = dict(self._pinned())
        self.directions = [*self.axis_of, *self._pins]

    def _along(self, axis: int) -> Direction | None:
        """Each view that has the axis must take most of one axis of its buffer, element by element."""
        length, axes = self.shape[axis], {}
        for view, placement in self._placements.items():
            if len(view.shape) >= -axis and view.shape[axis] != 1 and view.strides[axis] != 0:
                run = placement.runs[axis] if placement else None
                if run is None or run.step != 1:
                    return None
                axes[view.buffer] = run.axis
        for view, placement in self._placements.items():
            if (own := axes.get(view.buffer)) is not None:
                if placement is None or placement.runs_along(own) != [len(view.shape) + axis]:
                    return None
                if isinstance(view, GatherSource) and not self._gathers_within_layers(view, own):
                    return None
        lengths = [self._buffers[name].shape[own] for name, own in axes.items()]
        if not axes or length < 2 or 2 * length <= max(lengths):
            return None
        is_plain = max(lengths) == length and axis not in self._positions
        return Direction(axes, "any" if is_plain else "ends", shortest=length)

    def _gathers_within_layers(self, source: GatherSource, axis: int) -> bool:
        """Its offsets count in the strides of the axes that it does not run along. Those must not change."""
        placement, shape = self._placements[source], self._buffers[source.buffer].shape
        assert placement is not None
        return all(len(placement.extents[outer]) == shape[outer] for outer in range(axis + 1))

    def _pinned(self) -> Iterator[tuple[Direction, _Pin]]:
        shape = self._buffers[self.statement.target.buffer].shape
        alike = [view for view in self._placements if self._buffers[view.buffer].shape == shape]
        placements = [placement for view in alike if (placement := self._placements[view])]
        if self.statement.reduction or len(placements) < len(alike) or any(type(view) is not View for view in alike):
            return
        for axis, length in enumerate(shape):
            extents = [placement.extents[axis] for placement in placements]
            layers = range(min(extent.start for extent in extents), max(extent.stop for extent in extents))
            if 2 * len(layers) <= length:
                yield Direction({view.buffer: axis for view in alike}, "ends"), _Pin(axis, layers)

    def margins(self, direction: Direction, before: Mapping[str, Margin]) -> dict[str, Margin]:
        target = self.statement.target
        if pin := self._pins.get(direction):
            read = widest(before[view.buffer] for view in self._reads if view.buffer in direction.axes)
            return {
                target.buffer: widest([read.grown(len(pin.layers) - 1, len(pin.layers) - 1), before[target.buffer]])
            }
        margin = self.margin_of_value(direction, before)
        if target.buffer not in direction.axes:
            return {target.buffer: margin}
        margin = margin.grown(*self._left_out(target, direction))
        is_overwritten = target.nbytes == self._buffers[target.buffer].nbytes and self.operation.origin.when is True
        return {target.buffer: margin if is_overwritten else widest([margin, before[target.buffer]])}

    def margin_of_value(self, direction: Direction, before: Mapping[str, Margin]) -> Margin:
        """In the statement's own indices."""
        reads = (view for view in self._reads if view.buffer in direction.axes)
        return widest(before[view.buffer].grown(*(-n for n in self._left_out(view, direction))) for view in reads)

    def _left_out(self, view: View, direction: Direction) -> tuple[int, int]:
        placement, axis = self._placements[view], direction.axes[view.buffer]
        assert placement is not None
        return placement.extents[axis].start, self._buffers[view.buffer].shape[axis] - placement.extents[axis].stop

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        draft.add(self.windowed(draft, cuts))

    def windowed(self, draft: TileDraft, cuts: Cuts) -> op.Compute:
        along = {self.axis_of[direction]: cut for direction, cut in cuts.items() if direction in self.axis_of}
        pinned = {self._pins[direction]: cut for direction, cut in cuts.items() if direction in self._pins}

        def shortened(shape: tuple[Size, ...]) -> Shape:
            sizes = enumerate(cast(Shape, shape), -len(shape))
            return tuple(size - along[axis].shrinkage if axis in along and size > 1 else size for axis, size in sizes)

        def moved(view: View) -> View:
            placement, window = self._placements[view], draft.buffer(view.buffer)
            if placement is None or not any(view.buffer in cut.axes for cut in cuts.values()):
                return replace(view, shape=shortened(view.shape)) if view.fixed else view
            view = placed_in(view, placement, window, shortened(view.shape))
            for pin, cut in pinned.items():
                if view.buffer in cut.axes:
                    back = multiply(cut.origin, -cast(int, window.view.strides[pin.axis]))
                    view = replace(view, offset=add(view.offset, back))
            return view.narrowed()

        def leaf(old: ViewRead | Host | Position) -> ArrayExpr:
            if isinstance(old, Position) and old.axis in along and old.size != 1:
                return Map("add", (old, Host(along[old.axis].origin, old.scalar)), old.scalar)
            return ViewRead(moved(old.view)) if isinstance(old, ViewRead) else old

        when: Value = self.operation.origin.when
        for pin, cut in pinned.items():
            window = draft.buffer(self.statement.target.buffer).shape[pin.axis]
            when = both(when, fold("<=", cut.origin, pin.layers.start))
            when = both(when, fold(">=", cut.origin, pin.layers.stop - window))
        statement = replace(
            self.statement, target=moved(self.statement.target), value=with_leaves(self.statement.value, leaf)
        )
        return op.Compute(replace(self.operation.origin, when=when), shortened(self.shape), (statement,))
