"""A pass for a CPU: a work-item gathers lines into the lanes of vectors, and transforms them in place, in its cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from math import prod

from pipeline.frontend.resolve.compute.fourier.butterflies import Complex
from pipeline.frontend.resolve.compute.fourier.lines import Line, LineWriter
from pipeline.ir.kernel.build import Proxy, builtin, choose, number
from pipeline.ir.kernel.types import VOID, ArrayOf
from pipeline.support.dtypes import Numeric


class VectorKernel:
    """The tile has a vector of real parts, and then one of imaginary parts, for each element."""

    def __init__(self, lines: LineWriter) -> None:
        template = lines.template
        self._lines, self._code, self._radices, self._length = lines, lines.code, template.radices, template.length
        self._lanes = template.tile.lines
        self._vector = Numeric(template.scalar, self._lanes)
        scalars = ArrayOf(Numeric(template.scalar), 2 * self._lanes * self._length)
        self._tile = self._code.reserve("tile", scalars, "local")
        names = [*template.arrays, "kept", *(() if template.split_axis is None else ("piece", "phase"))]
        self._found = {name: self._code.reserve(f"each_{name}", ArrayOf(lines.index, self._lanes)) for name in names}

    def _loop(self, name: str, count: int) -> AbstractContextManager[Proxy]:
        return self._code.for_(name, number(0, self._lines.index), lambda index: index < count)

    @contextmanager
    def _each_line(self) -> Iterator[tuple[Proxy, Line]]:
        with self._loop("lane", self._lanes) as lane:
            yield lane, {name: values[lane] for name, values in self._found.items()}

    def _parts(self, element: Proxy, lane: Proxy) -> Complex:
        return Complex(*(self._tile[(2 * element + part) * self._lanes + lane] for part in range(2)))

    def write(self) -> None:
        with self._each_line() as (lane, line):
            for name, value in self._lines.line(lane).items():
                self._code.assign(line[name], value)
        self._gather()
        for stage in range(len(self._radices)):
            self._stage(self._radices[stage], prod(self._radices[:stage]))
        self._scatter()

    def _gather(self) -> None:
        """Each element goes to the place whose digits are its own, reversed."""
        with self._loop("element", self._length) as element:
            rest, place = element, number(0, self._lines.index)
            for radix in reversed(self._radices):
                rest, digit = self._lines.divided(rest, radix)
                place = place * radix + digit
            place = self._code.declare("place", place)
            with self._each_line() as (lane, line):
                for part, value in zip(self._parts(place, lane), self._lines.load(line, element), strict=True):
                    self._code.assign(part, value)

    def _stage(self, radix: int, done: int) -> None:
        code, numbers, start = self._code, self._lines.numbers, self._tile[0].address("local")
        with self._loop("block", self._length // (done * radix)) as block, self._loop("phase", done) as phase:
            first = code.declare("first", 2 * (block * (done * radix) + phase))
            places = [[first + (2 * q * done + part) for part in range(2)] for q in range(radix)]
            values = [
                numbers.named(*(builtin(f"vload{self._lanes}", self._vector, at, start) for at in parts))
                for parts in places
            ]
            for q in range(1, radix if done > 1 else 0):
                root = self._lines.twiddle(phase + q * done)
                values[q] = numbers.times(values[q], Complex(*(part.to(self._vector) for part in root)))
            for parts, value in zip(places, numbers.transformed(values), strict=True):
                for at, part in zip(parts, value, strict=True):
                    code.evaluate(builtin(f"vstore{self._lanes}", VOID, part, at, start))

    def _scatter(self) -> None:
        lines, length = self._lines, self._length
        if lines.template.writes != "untangled":
            with self._loop("element", length) as element, self._each_line() as (lane, line):
                lines.store(line, element, self._parts(element, lane))
            return
        with self._loop("element", length + 1) as element:
            ends = choose(element.eq(length), 0, element), choose(element.eq(0), 0, length - element)
            root = lines.twiddle(element + length)
            with self._each_line() as (lane, line):
                own, opposite = (self._parts(end, lane) for end in ends)
                lines.store(line, element, lines.numbers.untangled(own, opposite, root))
