"""A CPU's kernel that reduces. A job is a share of one result, or of a tile of neighbouring results."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import numpy as np

from pipeline.ir.kernel.build import Proxy, assignment, builtin, choose
from pipeline.ir.kernel.types import ArrayOf
from pipeline.planner.codegen.elementwise import Dialect
from pipeline.planner.codegen.reductions.sharing import tile_vectors
from pipeline.planner.codegen.reductions.writer import ReductionWriter, States

_ROWS_AT_ONCE = 4  # that are added to a column's state while it is in registers
_PAGE_ELEMENTS = 1024  # shorter rows share a page, where the prefetcher follows only one of them at a time


class CpuReductionWriter(ReductionWriter):
    def _body(self) -> None:
        code, reducing, own = self._code, self._reducing, self._query("global_id").to(self._index)
        if not reducing.kept:
            self._one_result(code.declare("share", own))
            return
        state_bytes = sum(np.dtype(scalar).itemsize for reducer in self._reducers for scalar in reducer.part_scalars)
        vectors = tile_vectors(state_bytes, self._dialect.width)
        sizes = self._in_units(reducing.kept, vectors * self._dialect.width if reducing.across else 1)
        tiles = code.declare("tiles", self._product(sizes))
        workers = self._query("global_size").to(self._index)
        with self._between(*self._bounds(own, workers, tiles * self._size(reducing.shares))) as job:
            share, tile = (self._size(0), job) if reducing.shares == 1 else (job / tiles, job % tiles)
            share = code.declare("share", share)
            self._kept = self._coordinates_of(tile, sizes[1:], "k")
            if reducing.across:
                self._one_tile(share, vectors)
            else:
                self._one_result(share)

    def _bounds(self, share: Proxy, shares: Proxy, count: Proxy) -> tuple[Proxy, Proxy]:
        code = self._code
        length = code.declare("stretch", (count + shares - 1) / shares)
        first = code.declare("first", share * length)
        return first, code.declare("last", builtin("min", self._index, first + length, count))

    def _between(self, first: Proxy, last: Proxy) -> AbstractContextManager[Proxy]:
        return self._code.for_("item", first, lambda item: item < last)

    def _whole_stretch(self, count: Proxy) -> AbstractContextManager[Proxy]:
        return self._between(self._size(0), count)

    def _bounds_of_share(self, share: Proxy, count: Proxy) -> tuple[Proxy, Proxy]:
        shares = self._reducing.shares
        return (self._size(0), count) if shares == 1 else self._bounds(share, self._size(shares), count)

    def _over_share(self, share: Proxy, count: Proxy) -> AbstractContextManager[Proxy]:
        return self._between(*self._bounds_of_share(share, count))

    def _one_result(self, share: Proxy) -> None:
        over_elements = partial(self._over_share, share)
        parts = self._own_parts(over_elements, self._whole_stretch)
        self._deliver(self._dialect.single, parts, share)
        if self._reducing.sweep:
            results = self._results(self._dialect.single, parts)
            self._each_element(over_elements, lambda dialect: self._sweep_element(dialect, results))

    def _one_tile(self, share: Proxy, vectors: int) -> None:
        code, width = self._code, self._dialect.width
        start = code.declare("start", self._kept[-1] * (vectors * width))
        left = self._size(self._reducing.kept[-1]) - start
        columns = code.declare("columns", builtin("min", self._index, left, self._size(vectors * width)))
        self._columns(self._dialect, share, start, columns / width, vectors)
        if self._template.ragged_row is not None:
            with code.if_((columns % width).ne(0)):
                self._columns(self._dialect.single, share, start + columns / width * width, columns % width, width)

    def _columns(self, dialect: Dialect, share: Proxy, start: Proxy, count: Proxy, most: int) -> None:
        """Reduce `count` neighbouring vectors. Their states wait in arrays, so that memory is read row by row."""
        code, reducing = self._code, self._reducing
        start, count = code.declare("start", start), code.declare("count", count)
        starts = [reducer.start(dialect) for reducer in self._reducers]
        arrays = [[code.reserve("totals", ArrayOf(field.type, most)) for field in state] for state in starts]

        @contextmanager
        def each_column(of: States) -> Iterator[States]:
            with code.for_("column", self._size(0), lambda column: column < count) as column:
                code.assign(self._kept[-1], start + column * dialect.width)
                yield [[field[column] for field in state] for state in of]

        @contextmanager
        def each_element(of: States) -> Iterator[States]:
            sizes = self._reduced_sizes()
            first, last = self._bounds_of_share(share, self._product(sizes))
            is_short = (count > 1).and_(count * dialect.width < _PAGE_ELEMENTS)
            rows = code.declare("rows", choose(is_short, self._size(1), self._size(_ROWS_AT_ONCE)))
            with code.for_("row", first, lambda row: row < last, lambda row: assignment(row, rows, "+")) as row:
                end = code.declare("end", builtin("min", self._index, row + rows, last))
                with each_column(of) as places:
                    states = self._declared("total", places)
                    with self._between(row, end) as item:
                        self._go_to(self._coordinates_of(item, sizes[1:]))
                        yield states
                    self._update(places, states)

        with each_column(arrays) as states:
            self._update(states, starts)
        if reducing.parts is None:
            with each_element(arrays) as states:
                self._add_element(dialect, states)
        else:
            with self._whole_stretch(self._size(reducing.parts)) as number, each_column(arrays) as states:
                self._add_part(dialect, states, number)
        with each_column(arrays) as states:
            self._deliver(dialect, self._parts_of(states), share)
        if not reducing.sweep:
            return
        results = [[code.reserve("results", ArrayOf(dialect.type(total.result), most))] for total in self._totals]
        with each_column([*results, *arrays]) as both:
            found = self._results(dialect, self._parts_of(both[len(results) :]))
            self._update(both[: len(results)], [[value] for value in found.values()])
        with each_element(results) as held:
            self._sweep_element(dialect, {number: value for number, (value,) in enumerate(held)})
