"""Decide for each operation whether it is cut, is rewritten so that it can be, or runs whole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from pipeline.ir import operations as op
from pipeline.ir.graph import Graph
from pipeline.ir.usage import uses
from pipeline.ir.views import View
from pipeline.planner.transforms.liveness import walk_backwards
from pipeline.support.limits import TILED_TASKS
from pipeline.tiles.cuttable import CannotCut, Cuttable, HasNoEffect, Surroundings
from pipeline.tiles.kernels import other_shapes
from pipeline.tiles.planning.arranging import alone_in_a_sweep, whole_bytes
from pipeline.tiles.planning.dataflow import Dataflow, dataflow_of, is_source
from pipeline.tiles.planning.rewriting import Rewriter, StoredView
from pipeline.tiles.planning.room import Room
from pipeline.tiles.planning.unrolling import TooManyPasses, unrolled
from pipeline.tiles.tasks import cuttable_of

_WASTEFUL = 2.0  # work done, over that of a whole run, from which another way is looked for

Chosen: TypeAlias = list[tuple[op.Operation, Cuttable | None]]


class DoesNotFit(Exception):
    """`needed` is at least the memory that the operation takes as a whole, unless smaller tiles would do."""

    def __init__(self, operation: op.Operation, cause: CannotCut, needed: int) -> None:
        self.operation, self.cause, self.needed = operation, cause, needed


def chosen_flow(graph: Graph, room: Room, memory: float) -> tuple[Graph, Dataflow]:
    """The graph comes back with the buffers that rewriting has added. Raises DoesNotFit."""
    chooser = _Chooser(graph, room, memory)
    try:
        operations = unrolled(graph.operations, chooser.is_heavy)
    except TooManyPasses as error:
        cause = CannotCut(f"its passes come to more than {TILED_TASKS:,} tasks", remedy="take fewer passes a run")
        raise DoesNotFit(error.loop, cause, chooser.whole_bytes(error.loop)) from None

    def trim(operation: op.Operation, live: set[str]) -> op.Operation | None:
        may_go = op.is_pure(operation) or isinstance(operation, op.StepUse)
        return None if may_go and not any(use.writes and use.buffer in live for use in uses(operation)) else operation

    needed = walk_backwards(tuple(operations), set(), graph.buffers, trim)
    chosen = [pair for operation in needed for pair in chooser.choose(operation)]
    return replace(graph, buffers=chooser.buffers), dataflow_of(chosen, chooser.buffers)


class _Chooser:
    def __init__(self, graph: Graph, room: Room, memory: float) -> None:
        self.buffers = dict(graph.buffers)
        self._around = Surroundings(self.buffers, graph.programs, graph.targets)
        self._rewriter = Rewriter(self.buffers)
        self._room, self._memory = room, memory
        self._as_loaded: set[str] = set()  # buffers that still hold just their input

    def is_heavy(self, operation: op.Operation) -> bool:
        is_large = any(self._room.is_large(self.buffers[use.buffer]) for use in uses(operation))
        return is_large or self.whole_bytes(operation) > self._memory

    def whole_bytes(self, operation: op.Operation) -> int:
        return whole_bytes(dataflow_of([(operation, None)], self.buffers).nodes, self.buffers)

    def choose(self, operation: op.Operation) -> Iterator[tuple[op.Operation, Cuttable | None]]:
        if isinstance(operation, op.Download) or is_source(operation, self.buffers) or not self.is_heavy(operation):
            yield operation, None
        else:
            operation = self._rewriter.without_unused(operation)
            *views, operation = self._rewriter.with_stored_views(operation, self._is_part_of_an_input)
            yield from ((view, None) for view in views)
            for part in self._rewriter.with_own_total(operation):
                yield from self._best_way(part)
        self._as_loaded -= {use.buffer for use in uses(operation) if use.writes}
        if isinstance(operation, op.Upload):
            self._as_loaded.add(operation.view.buffer)

    def _is_part_of_an_input(self, view: View) -> bool:
        """Then the rest need not be read at all."""
        buffer = self.buffers[view.buffer]
        is_small = isinstance(view.nbytes, int) and 2 * view.nbytes <= buffer.nbytes
        return (
            view.buffer in self._as_loaded
            and self._room.is_large(buffer)
            and is_small
            and view.element == buffer.element
        )

    def _best_way(self, operation: op.Operation) -> Chosen:
        direct, cause = self._ways(operation)
        if direct and direct[0][0] <= _WASTEFUL:
            return direct[0][1]
        *views, other = self._rewriter.with_stored_views(
            operation, lambda view: self._room.is_large(self.buffers[view.buffer])
        )
        stored: Chosen = [(view, None) for view in views]
        indirect, cause = self._ways(other) if views else ([], cause)
        ways = direct + [(cost + 1, stored + chosen) for cost, chosen in indirect]
        if isinstance(operation, op.Launch) and not (operation.origin.step or operation.statements):
            ways += self._reshaped_ways(operation)
        if not ways:
            raise DoesNotFit(operation, cause, self.whole_bytes(operation))
        return min(ways, key=lambda way: way[0])[1]

    def _reshaped_ways(self, launch: op.Launch) -> list[tuple[float, Chosen]]:
        buffers = (self.buffers[use.buffer] for use in uses(launch))
        large = {buffer.name for buffer in buffers if self._room.is_large(buffer) and not buffer.image}
        if not (shapes := other_shapes(launch, self._around, large)):
            return []
        there, other, back = self._rewriter.with_shapes(launch, shapes)
        return [
            (cost + 1, [*((view, None) for view in there), *chosen, *((view, None) for view in back)])
            for cost, chosen in self._ways(other)[0]
            if any(cuttable for _, cuttable in chosen)
        ]

    def _ways(self, operation: op.Operation) -> tuple[list[tuple[float, Chosen]], CannotCut]:
        """Those that fit, the best first, each with the work that it does; and why it might not be cut."""
        ways: list[tuple[float, Chosen]] = []
        cause = CannotCut("even its smallest tile, with the halo, is too large")
        if isinstance(operation, StoredView) or not self.is_heavy(operation):
            return [(1, [(operation, None)])], cause
        try:
            if any(
                self.buffers[use.buffer].image and self._room.is_large(self.buffers[use.buffer])
                for use in uses(operation)
            ):
                raise CannotCut("it works on an image", remedy="use a plain buffer")
            cuttable = cuttable_of(operation, self._around)
            flow = dataflow_of([(operation, cuttable)], self.buffers)
            sizing = alone_in_a_sweep(flow.nodes[0], flow, self.buffers, self._room).best(self._memory)
            if sizing and sizing.cuts:
                ways.append((sizing.repetition, [(operation, cuttable)]))
            elif sizing and cuttable.directions:
                ways.append((1, [(operation, cuttable)]))
            elif cuttable.limit and self._lacks_a_direction(cuttable):
                cause = CannotCut(cuttable.limit, remedy=cuttable.remedy)
        except HasNoEffect:
            return [(0, [])], cause
        except CannotCut as error:
            cause = error
        largest = max(self.buffers[use.buffer].nbytes for use in uses(operation))
        if self.whole_bytes(operation) <= self._memory and largest <= self._room.largest_buffer:
            ways.append((_WASTEFUL, [(operation, None)]))
        return sorted(ways, key=lambda way: way[0]), cause

    def _lacks_a_direction(self, cuttable: Cuttable) -> bool:
        cut = {member for direction in cuttable.directions for member in direction.axes.items()}
        used = [self.buffers[use.buffer] for use in uses(cuttable.operation)]
        large = [max(used, key=lambda buffer: buffer.nbytes), *filter(self._room.is_large, used)]
        return any((each.name, axis) not in cut for each in large for axis, size in enumerate(each.shape) if size > 1)
