"""A GPU's kernel that reduces. A group has seats, one for each result or vector of them, and a seat has lanes."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import partial

from pipeline.ir.kernel.build import Proxy, assignment, choose, number
from pipeline.ir.kernel.types import INT, ArrayOf
from pipeline.planner.codegen.reductions.writer import ReductionWriter, States

_UNROLLED = ("#pragma unroll 4",)  # so that a work-item has several loads under way


class GpuReductionWriter(ReductionWriter):
    _is_seated: Proxy | None = None  # the last group may have more seats than results

    def _body(self) -> None:
        code, reducing = self._code, self._reducing
        own, lanes = code.declare("own", self._query("local_id").to(INT)), self._given(reducing.lanes, INT)
        seats = number(reducing.group) / lanes
        if reducing.lanes == reducing.group:
            lane, seat = own, number(0)
        elif reducing.lanes_adjacent:
            lane, seat = code.declare("lane", own % lanes), own / lanes
        else:
            lane, seat = code.declare("lane", own / seats), own % seats
        gap = number(1) if reducing.lanes_adjacent else code.declare("gap", seats)
        share = self._take_seat(seat.to(self._index), seats.to(self._index))

        own_lane, all_lanes = lane.to(self._index), lanes.to(self._index)
        over_elements = partial(self._strided, share * all_lanes + own_lane, self._size(reducing.shares) * all_lanes)
        parts = self._own_parts(over_elements, partial(self._strided, own_lane, all_lanes))
        shared = self._gather(parts, own, lane, lanes, gap) if reducing.lanes != 1 else None
        with code.if_(lane.eq(0)), nullcontext() if self._is_seated is None else code.if_(self._is_seated):
            self._deliver(self._result_dialect, parts, share)
        if reducing.sweep:
            if shared:
                code.barrier()
                self._update(parts, _at(shared, own - lane * gap))
            results = self._results(self._result_dialect, parts)
            self._each_element(over_elements, lambda dialect: self._sweep_element(dialect, results))

    def _take_seat(self, seat: Proxy, seats: Proxy) -> Proxy:
        """Find the work-item's result. Gives the number of its group's share."""
        code, reducing = self._code, self._reducing
        group = code.declare("group", self._query("group_id").to(self._index))
        if not reducing.kept:
            return group
        width = self._result_dialect.width
        sizes, share = self._in_units(reducing.kept, width), self._size(0)
        outputs = code.declare("outputs", self._product(sizes))
        if reducing.shares != 1:
            tiles = code.declare("tiles", (outputs + seats - 1) / seats)
            share, group = code.declare("share", group / tiles), group % tiles
        output = code.declare("output", group * seats + seat)
        self._is_seated = code.declare("is_seated", output < outputs)
        self._kept = self._coordinates_of(output, sizes[1:], "k")
        if width > 1:
            code.assign(self._kept[-1], width, "*")
        return share

    def _strided(self, first: Proxy, stride: Proxy, count: Proxy) -> AbstractContextManager[Proxy]:
        """Backwards, since the end of what the kernel before has written is still in the GPU's cache."""
        code = self._code
        first, stride, count = code.declare("first", first), code.declare("stride", stride), code.declare("end", count)
        has_any = first < count if self._is_seated is None else self._is_seated.and_(first < count)
        last = choose(has_any, first + (count - 1 - first) / stride * stride, -1)
        is_plain = not self._reducing.kept and self._reducing.parts is None  # it has work-items enough
        hints = () if is_plain else _UNROLLED
        return code.for_("item", last, lambda item: item >= 0, lambda item: assignment(item, stride, "-"), hints)

    def _gather(self, parts: States, own: Proxy, lane: Proxy, lanes: Proxy, gap: Proxy) -> States:
        """Leave each seat's whole result with its first lane, and at that lane's place in the arrays returned."""
        code, group = self._code, self._reducing.group
        shared = [[code.reserve("shared", ArrayOf(field.type, group), "local") for field in part] for part in parts]
        self._update(_at(shared, own), parts)
        with code.for_("reach", lanes / 2, lambda reach: reach > 0, lambda reach: assignment(reach, 2, "/")) as reach:
            code.barrier()
            with code.if_(lane < reach):
                others = self._declared("other", _at(shared, own + reach * gap))
                self._update(parts, self._merged(self._result_dialect, parts, others))
                self._update(_at(shared, own), parts)
        return shared


def _at(arrays: States, index: Proxy) -> States:
    return [[field[index] for field in state] for state in arrays]
