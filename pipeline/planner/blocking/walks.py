"""The loops in which a work-item visits its cells of a tile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from math import prod
from typing import NamedTuple, TypeAlias

from pipeline.ir.kernel.build import UINT, BlockBuilder, Proxy, query
from pipeline.ir.kernel.types import INT
from pipeline.planner.blocking.boxes import Box, Pair
from pipeline.planner.blocking.costs import Tiling
from pipeline.support.dtypes import Numeric

Limits: TypeAlias = Sequence[tuple[Proxy, Proxy] | tuple[int, int]]  # the first and the last position on each axis


class Visit(NamedTuple):
    turn: Proxy
    cell: Proxy  # in the tile
    position: list[Proxy]  # in the grid


class TileWalk:
    """A work-item keeps to one column, and takes every so many rows. In a tile of one row it moves along that."""

    def __init__(self, code: BlockBuilder, tiling: Tiling, grid: Pair, reach: Box, size_type: Numeric) -> None:
        self._code, self._group, self._turns = code, tiling.group, prod(tiling.size) // tiling.group
        lane = code.declare("lane", query("local_id", size_type).to(UINT))
        tile = code.declare("tile", query("group_id", size_type).to(UINT))
        across, width = tiling.counts(grid, reach)[0], tiling.size[0]
        self.corner = [  # the position of the tile's first cell
            code.declare("corner", count.to(INT) * side + tiling.passes * low)
            for count, side, (low, _) in zip((tile % across, tile / across), tiling.core(reach), reach, strict=True)
        ]
        self._lane = lane.to(INT)
        self._start = [
            code.declare("own", corner + own.to(INT))
            for corner, own in zip(self.corner, (lane % width, lane / width), strict=True)
        ]
        self._axis, self._stride = (0, tiling.group) if tiling.size[1] == 1 else (1, tiling.group // width)

    @contextmanager
    def all_cells(self) -> Iterator[Visit]:
        with self._code.for_("turn", 0, lambda turn: turn < self._turns, hints=("#pragma unroll",)) as turn:
            yield self._visit(turn, turn * self._group)

    @contextmanager
    def cells_within(self, limits: Limits, unrolled: int, zero: Proxy) -> Iterator[Visit]:
        """The limits lie within the tile. `zero` hides from the compiler how far apart two cells are."""
        code, axis, shift = self._code, self._axis, self._stride.bit_length() - 1
        (first, last), start = limits[axis], self._start[axis]
        first_turn = code.declare("first_turn", (first - start + (self._stride - 1)) >> shift)
        last_turn = code.declare("last_turn", (last - start) >> shift)
        hints = (f"#pragma unroll {unrolled if self._turns > unrolled else 1}",)
        with (
            code.if_(within([self._start[1 - axis]], [limits[1 - axis]])),
            code.for_("turn", first_turn, lambda turn: turn <= last_turn, hints=hints) as turn,
        ):
            yield self._visit(turn, turn * (zero.to(INT) + self._group))

    def _visit(self, turn: Proxy, distance: Proxy) -> Visit:
        position = list(self._start)
        position[self._axis] = self._code.declare("position", position[self._axis] + turn * self._stride)
        return Visit(turn, self._code.declare("cell", self._lane + distance), position)


def within(position: Sequence[Proxy], limits: Limits) -> Proxy:
    tests = ((at >= first) & (at <= last) for at, (first, last) in zip(position, limits, strict=True))
    return reduce(Proxy.__and__, tests)
