"""Which buffers still lie on the grid of the data that they come from, so that its spacing is theirs too.

What a user's kernel or function does is not known. It is taken to leave elements where they are.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum

from pipeline.ir import operations as op
from pipeline.ir.arrays import GatherSource, Map, Statement, ViewRead, leaves, loaded_views, maps_bottom_up
from pipeline.ir.graph import Buffer
from pipeline.ir.usage import uses
from pipeline.ir.views import View

_RESAMPLING_STEPS = {"zoom", "rotate", "affine_transform", "transpose"}
_INVERSE_TRANSFORM = re.compile(r"\bir?fft[2n]?\s*\(")


class Grid(IntEnum):
    KEPT = 0
    SPECTRUM = 1  # an inverse transform brings it back
    LOST = 2


def axis_steps(view: View, buffer: Buffer) -> list[tuple[int | None, int]] | None:
    """For each axis of a view, the buffer's axis that it runs along, and its step. None if it is a reshaping."""
    whole = buffer.view if view.element == buffer.element else buffer.view.as_scalars()
    steps: list[tuple[int | None, int]] = []
    for size, stride in zip(view.shape, view.strides, strict=True):
        if size == 1 or stride == 0:
            steps.append((None, 1))
            continue
        if not isinstance(stride, int):
            return None
        for axis, (length, own) in enumerate(zip(whole.shape, whole.strides, strict=True)):
            assert isinstance(length, int) and isinstance(own, int)
            step, rest = divmod(abs(stride), own or 1)
            is_free = all(axis != other for other, _ in steps)
            if step and not rest and is_free and step * (size - 1 if isinstance(size, int) else 1) < length:
                steps.append((axis, step))
                break
        else:
            return None
    return steps


def off_the_grid(
    operations: Sequence[op.Operation], buffers: Mapping[str, Buffer], measured: Iterable[str], fixed: Collection[str]
) -> set[str]:
    """The buffers that end with `measured` data, resampled or on other axes. The `fixed` ones define a grid anew."""
    tracker = _GridTracker(buffers, measured, fixed)
    tracker.follow(operations)
    return {name for name, grid in tracker.grids.items() if grid != Grid.KEPT}


class _GridTracker:
    def __init__(self, buffers: Mapping[str, Buffer], measured: Iterable[str], fixed: Collection[str]) -> None:
        self._buffers = buffers
        self._fixed = fixed
        self.grids = dict.fromkeys(measured, Grid.KEPT)

    def follow(self, operations: Sequence[op.Operation]) -> None:
        for operation in operations:
            if isinstance(operation, op.Loop):
                before = None
                while before != self.grids:  # a grid only ever gets worse, so this ends
                    before = dict(self.grids)
                    self.follow(operation.body)
            elif isinstance(operation, op.Compute) and not operation.origin.step:
                for statement in operation.statements:
                    self._assign(statement.target.buffer, self._of_statement(statement, operation))
            else:
                self._follow_opaque(operation)

    def _assign(self, name: str, grids: Sequence[Grid]) -> None:
        if grids and name not in self._fixed:
            self.grids[name] = max(self.grids.get(name, Grid.KEPT), *grids)

    def _follow_opaque(self, operation: op.Operation) -> None:
        used = [use for use in uses(operation) if use.buffer in self._buffers]
        read = [use.buffer for use in used if use.reads and use.buffer in self.grids]
        views = _views(operation)
        is_moved = operation.origin.step in _RESAMPLING_STEPS or (
            isinstance(operation, op.Copy)
            and not operation.origin.step
            and _axes(views[0].shape) != _axes(views[1].shape)
        )
        for name in (use.buffer for use in used if use.writes):
            least = len(_axes(self._buffers[name].shape))
            grids = [
                Grid.LOST if is_moved else self.grids[source]
                for source in read
                if len(_axes(self._buffers[source].shape)) >= least or self._is_as_large(source, name)
            ]
            if isinstance(operation, op.Launch) and operation.statements and not operation.origin.step:
                is_inverse = _INVERSE_TRANSFORM.search(operation.statements[0])
                grids = [grid if grid == Grid.LOST else Grid.KEPT if is_inverse else Grid.SPECTRUM for grid in grids]
                if not all(self._is_in_order(view) for view in views if view.buffer in read):
                    grids.append(Grid.LOST)
            self._assign(name, grids)

    def _is_as_large(self, source: str, target: str) -> bool:
        return self._buffers[source].view.size == self._buffers[target].view.size

    def _of_statement(self, statement: Statement, compute: op.Compute) -> list[Grid]:
        ndim = len(_axes(compute.shape))
        # A projection along the first axes leaves the others where they were.
        is_moved = not self._is_in_order(statement.target) or (
            statement.axes is not None and statement.axes != tuple(range(len(statement.axes)))
        )
        resampled = {
            view.buffer
            for part in maps_bottom_up(statement.value)
            if _resamples(part)
            for view in loaded_views(part.operands[0])
        }
        grids = []
        for view in loaded_views(statement.value):
            is_gathered = isinstance(view, GatherSource)
            spanned = (
                self._buffers[view.buffer].shape if is_gathered and view.buffer in self._buffers else _spanned(view)
            )
            if view.buffer in self.grids and len(_axes(spanned)) >= ndim:  # what is broadcast sets no grid
                is_lost = is_moved or (is_gathered and view.buffer in resampled) or not self._is_in_order(view)
                grids.append(Grid.LOST if is_lost else self.grids[view.buffer])
        return grids

    def _is_in_order(self, view: View) -> bool:
        """Whether it goes through the buffer's last axes, in their order and element by element."""
        buffer = self._buffers.get(view.buffer)
        steps = axis_steps(view, buffer) if buffer else None
        if buffer is None or steps is None:
            return False
        axes = [axis for axis, _ in steps if axis is not None and axis < len(buffer.shape)]
        longer = [axis for axis, size in enumerate(buffer.shape) if size != 1]
        wanted = (
            sorted(axes) if isinstance(view, GatherSource) or 1 in view.shape else longer[len(longer) - len(axes) :]
        )
        return axes == wanted and all(step == 1 for _, step in steps)


def _resamples(part: Map) -> bool:
    """A gather that does more than shift its source, as `roll` and `pad` do."""
    if part.operation != "gather":
        return False
    offset = part.operands[1]
    is_data = any(isinstance(leaf, ViewRead) for leaf in leaves(offset))
    return is_data or any(inner.operation in ("//", "floor_divide") for inner in maps_bottom_up(offset))


def _views(operation: op.Operation) -> list[View]:
    if isinstance(operation, op.Copy):
        return [operation.source, operation.target]
    arguments = operation.arguments if isinstance(operation, op.Launch) else ()
    return [argument.view for argument in arguments if isinstance(argument, op.Memory)]


def _spanned(view: View) -> list[object]:
    return [size for size, stride in zip(view.shape, view.strides, strict=True) if stride != 0]


def _axes(shape: Iterable[object]) -> list[object]:
    return [size for size in shape if size != 1]
