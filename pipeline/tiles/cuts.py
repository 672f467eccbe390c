"""How a sweep cuts its buffers.

Along an axis that is cut, each tile owns a *core* and works on a *window* around it. All windows have one length, so
one plan serves every tile: at an end of the axis the window moves inwards, and so ends where the data ends.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from pipeline.expr.values import HostVariable, Variables


class Margin(NamedTuple):
    """How many elements at each end of a window may be wrong, unless the data ends there too."""

    low: int = 0
    high: int = 0

    def grown(self, low: int, high: int) -> Margin:
        return Margin(max(0, self.low + low), max(0, self.high + high))


def widest(margins: Iterable[Margin]) -> Margin:
    listed = [Margin(), *margins]
    return Margin(max(margin.low for margin in listed), max(margin.high for margin in listed))


@dataclass(frozen=True, eq=False)
class Direction:
    """One way to cut a task: for each buffer that would be cut, the axis. Their elements correspond by index.

    The buffers' lengths may differ a little. Every window is then shorter than its buffer by the same number.
    """

    axes: Mapping[str, int]
    # "ends": windows must lie within the data. "wrap": they must go on round its ends.
    edges: Literal["any", "ends", "wrap"] = "any"
    period: int = 1  # windows must start at multiples of it
    shortest: int | None = None  # the least length along it that the task uses, if no buffer is that short
    withholds: frozenset[str] = frozenset()  # results that no other task of the same sweep can read


@dataclass(frozen=True)
class AxisCut:
    """Buffers' axes that are cut together."""

    number: int
    axes: Mapping[str, int]
    length: int  # of the longest
    core: int
    window: int
    halo: Margin
    wraps: bool = False

    @property
    def count(self) -> int:
        return -(-self.length // self.core)

    @property
    def shrinkage(self) -> int:
        """By how much each window is shorter than its buffer."""
        return self.length - self.window

    @property
    def origin(self) -> HostVariable:
        """The true index of a window's first element. It is negative only if the cut wraps."""
        return HostVariable(f"$origin{self.number}")

    @property
    def start(self) -> HostVariable:
        """The true index of the core's first element."""
        return HostVariable(f"$start{self.number}")

    @property
    def stop(self) -> HostVariable:
        """Where the core ends in the longest buffer."""
        return HostVariable(f"$stop{self.number}")

    def core_of(self, index: int) -> range:
        return range(index * self.core, min((index + 1) * self.core, self.length))

    def origin_of(self, index: int) -> int:
        wanted = index * self.core - self.halo.low
        return wanted if self.wraps else max(0, min(wanted, self.shrinkage))


class Tile(NamedTuple):
    """`indices` has its place along each of `cuts`. Tiles are numbered with the last cut changing fastest."""

    number: int
    cuts: tuple[AxisCut, ...]
    indices: tuple[int, ...]

    def core(self, cut: AxisCut) -> range:
        return cut.core_of(self.indices[cut.number])

    def origin(self, cut: AxisCut) -> int:
        return cut.origin_of(self.indices[cut.number])

    def variables(self) -> Variables:
        values: Variables = {}
        for cut in self.cuts:
            core = self.core(cut)
            values |= {cut.origin.name: self.origin(cut), cut.start.name: core.start, cut.stop.name: core.stop}
        return values

    def window_of(self, name: str, shape: Sequence[int]) -> list[range]:
        """In true indices, which reach outside the buffer only where a cut wraps."""
        ranges = [range(length) for length in shape]
        for cut in self.cuts:
            if (axis := cut.axes.get(name)) is not None:
                ranges[axis] = range(self.origin(cut), self.origin(cut) + shape[axis] - cut.shrinkage)
        return ranges

    def core_box(self, name: str, shape: Sequence[int]) -> tuple[slice, ...]:
        box = [slice(0, length) for length in shape]
        for cut in self.cuts:
            if (axis := cut.axes.get(name)) is not None:
                core = self.core(cut)
                box[axis] = slice(min(core.start, shape[axis]), min(core.stop, shape[axis]))
        return tuple(box)

    def core_in_window(self, name: str, shape: Sequence[int]) -> tuple[slice, ...]:
        pairs = zip(self.core_box(name, shape), self.window_of(name, shape), strict=True)
        return tuple(slice(core.start - window.start, core.stop - window.start) for core, window in pairs)

    def first_with(self, names: Collection[str]) -> Tile:
        """The first tile that has the same part of these buffers."""
        indices = tuple(0 if cut.axes.keys().isdisjoint(names) else self.indices[cut.number] for cut in self.cuts)
        number = 0
        for cut, index in zip(self.cuts, indices, strict=True):
            number = number * cut.count + index
        return Tile(number, self.cuts, indices)


def tiles_of(cuts: tuple[AxisCut, ...]) -> Iterator[Tile]:
    """With no cuts there is one tile."""
    places = product(*(range(cut.count) for cut in cuts))
    return (Tile(number, cuts, indices) for number, indices in enumerate(places))


def window_shape(name: str, shape: Sequence[int], cuts: Iterable[AxisCut]) -> tuple[int, ...]:
    sizes = list(shape)
    for cut in cuts:
        if (axis := cut.axes.get(name)) is not None:
            sizes[axis] -= cut.shrinkage
    return tuple(sizes)


def core_shape(name: str, shape: Sequence[int], cuts: Iterable[AxisCut]) -> tuple[int, ...]:
    """That of the first tile. The last along an axis may be shorter."""
    sizes = list(shape)
    for cut in cuts:
        if (axis := cut.axes.get(name)) is not None:
            sizes[axis] = min(sizes[axis], cut.core)
    return tuple(sizes)
