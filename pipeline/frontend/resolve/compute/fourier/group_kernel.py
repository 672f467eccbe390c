"""A pass for a GPU: Stockham's stages in registers, with an exchange through local memory between them."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.compute.fourier.butterflies import Complex
from pipeline.frontend.resolve.compute.fourier.lines import LineWriter
from pipeline.frontend.resolve.compute.fourier.templates import GroupTile
from pipeline.ir.kernel.build import Proxy, choose, vector
from pipeline.ir.kernel.types import ArrayOf


class GroupKernel:
    def __init__(self, lines: LineWriter, tile: GroupTile) -> None:
        self._lines, self._tile, self._code = lines, tile, lines.code
        self._radices, self._length = lines.template.radices, lines.template.length
        self._untangles = lines.template.writes == "untangled"
        self._run, self._pitch = tile.run, tile.pitch
        if len(self._radices) > 1 or self._untangles:
            self._shared = self._code.reserve("tile", ArrayOf(lines.pair, tile.lines * self._pitch), "local")
        self._slot, self._item = self._seat(tile.loads_across)
        self._line = lines.line(self._slot)

    def _spread(self, index: int) -> int:
        return index + index // self._run if self._run else index

    def _seat(self, across: bool) -> tuple[Proxy, Proxy]:
        """The work-item's line within the tile, and its number within that line."""
        own = self._lines.query("local_id")
        if not across:
            return self._lines.divided(own, self._tile.items)
        item, slot = self._lines.divided(own, self._tile.lines)
        return slot, item

    def _places(self, first: Proxy, step: int = 0, count: int = 1) -> list[Proxy]:
        """Elements of the line in local memory. They are whole runs apart, or else one run from its start."""
        spread = first + self._lines.divided(first, self._run)[0] if self._run else first
        start = self._code.declare("at", self._slot * self._pitch + spread)
        return [self._shared[start + self._spread(each * step)] for each in range(count)]

    def write(self) -> None:
        for stage in range(len(self._radices)):
            self._stage(stage)
        if self._untangles:
            self._untangle()

    def _stage(self, stage: int) -> None:
        lines, code, items = self._lines, self._code, self._tile.items
        radix, done = self._radices[stage], prod(self._radices[:stage])
        count, stores = self._length // radix, stage == len(self._radices) - 1 and not self._untangles
        if stores:
            self._turn_to_stores()
        # Where the work-items do not divide the butterflies, the spare ones repeat the last, and keep nothing.
        wanted = [code.declare("butterfly", self._item + first) for first in range(0, count, items)]
        taken = [*wanted[:-1], lines.at_most(wanted[-1], count - 1) if count % items else wanted[-1]]
        if stage == 0:
            inputs = [[lines.load(self._line, each + q * count) for q in range(radix)] for each in taken]
        else:
            inputs = [list(map(lines.unpacked, self._places(each, count, radix))) for each in taken]
            if not stores:
                code.barrier()
        for asked, butterfly, values in zip(wanted, taken, inputs, strict=True):
            with code.scope() if asked is butterfly else code.if_(asked < count):
                block, phase = lines.divided(butterfly, done)
                for q in range(1, radix if stage else 0):
                    values[q] = lines.numbers.times(values[q], lines.twiddle(phase + q * done))
                self._put(lines.numbers.transformed(values), block * (done * radix) + phase, done, stores)
        if not stores:
            code.barrier()

    def _put(self, values: list[Complex], first: Proxy, step: int, stores: bool) -> None:
        if stores:
            for q, value in enumerate(values):
                self._lines.store(self._line, first + q * step, value)
            return
        for place, value in zip(self._places(first, step, len(values)), values, strict=True):
            self._code.assign(place, vector(self._lines.pair, *value))

    def _turn_to_stores(self) -> None:
        if self._tile.stores_across != self._tile.loads_across and self._tile.items > 1:
            self._slot, self._item = self._seat(self._tile.stores_across)
            self._line = self._lines.line(self._slot)

    def _untangle(self) -> None:
        lines, length = self._lines, self._length
        self._turn_to_stores()
        for first in range(0, length + 1, self._tile.items):
            wanted = self._code.declare("frequency", self._item + first)
            taken = lines.at_most(wanted, length)
            ends = choose(taken.eq(length), 0, taken), choose(taken.eq(0), 0, length - taken)
            own, opposite = (lines.unpacked(self._places(end)[0]) for end in ends)
            lines.store(self._line, wanted, lines.numbers.untangled(own, opposite, lines.twiddle(taken + length)))
