"""Choose the size of a sweep's tiles: the cut that fits, and moves and computes the least."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import lcm, log, prod
from typing import NamedTuple, TypeAlias

from pipeline.ir.graph import Buffer
from pipeline.ir.operations import Launch
from pipeline.support.limits import STEP_ELEMENTS
from pipeline.tiles.cuts import AxisCut, Margin
from pipeline.tiles.planning.axes import SharedAxis, shared_axes
from pipeline.tiles.planning.dataflow import Node, Version
from pipeline.tiles.planning.room import AMPLE_WINDOW_BYTES, Room

IN_FLIGHT = 2  # tiles that are being read, and tiles that are being written, with the one that is computed
_STEP = 0.85  # by which a window shrinks at a time
_RUN_BYTES = 16 << 10  # what starting on another run of a file's bytes costs
_INNER_CUT_LOSS = 10  # a user's kernel must then divide to find each element, and a CPU runs it without vectors
_AMPLE_LOSS = 1.1  # the most that windows which are merely smaller may cost

Along: TypeAlias = tuple[int, ...]  # the numbers of the shared axes that a buffer has
Cores: TypeAlias = tuple[int, ...]


class Sizing(NamedTuple):
    cuts: tuple[AxisCut, ...]
    shared: tuple[SharedAxis, ...]  # for each cut
    repetition: float  # the work that is done, over that of a whole run
    cores: Cores  # along every shared axis


class _Transfer(NamedTuple):
    buffer: Buffer
    axes: Mapping[int, int]  # the buffer's, by shared axis
    is_read: bool
    chunks: Sequence[int] | None


def device_cost(room: Room) -> float:
    """Of going over a byte on the device, beside that of bringing it there from a file."""
    return 0.5 if room.is_cpu else 0.02


class Sizer:
    """`loads` come from the host, and `goals` go back to it."""

    def __init__(
        self,
        nodes: Sequence[Node],
        loads: Collection[Version],
        goals: Collection[Version],
        buffers: Mapping[str, Buffer],
        room: Room,
    ) -> None:
        self._shared = shared_axes(nodes, buffers)
        self._room = room
        names = dict.fromkeys(name for node in nodes for name in node.buffers)
        along = {name: tuple(n for n, each in enumerate(self._shared) if name in each.axes) for name in names}
        self._transfers = [
            _Transfer(buffers[name], {n: self._shared[n].axes[name] for n in along[name]}, is_read, chunks)
            for versions, is_read in ((loads, True), (goals, False))
            for name, _ in versions
            if name in along
            for chunks in [room.chunks.get(name) if is_read else None]
        ]
        self._work: Counter[Along] = Counter()
        self._slowed: Counter[Along] = Counter()  # what a cut along an inner axis adds
        self._largest: dict[Along, tuple[int, int]] = {}  # in bytes, and in elements
        for node in nodes:
            widest = max(node.buffers, key=lambda name: prod(buffers[name].shape))
            effort = node.cuttable.effort if node.cuttable else 1
            work = round(effort * sum(buffers[name].nbytes for name in node.buffers))
            self._work[along[widest]] += work
            if room.is_cpu and isinstance(node.operation, Launch):
                self._slowed[along[widest]] += _INNER_CUT_LOSS * work
        for name in names:
            nbytes, elements = self._largest.get(along[name], (0, 0))
            self._largest[along[name]] = max(nbytes, buffers[name].nbytes), max(elements, prod(buffers[name].shape))
        self._held = _peaks(nodes, {*loads, *goals}, buffers, along)
        for each in self._transfers:
            self._held[tuple(each.axes)] += each.buffer.nbytes * (IN_FLIGHT if each.axes else 1)

    def best(self, memory: float) -> Sizing | None:
        """None if no cut fits in so many bytes."""
        cores: Cores | None = tuple(shared.length for shared in self._shared)
        while cores is not None and self._strain(cores, memory) > 1:
            cores = self._smaller(cores)
        if cores is None:
            return None
        most = self._cost(cores) * _AMPLE_LOSS
        while self._window_bytes(cores) > AMPLE_WINDOW_BYTES:
            if (smaller := self._smaller(cores)) is None or self._cost(smaller) > most:
                break
            cores = smaller
        return self.sized(cores)

    def again(self, cores: Cores, memory: float) -> Sizing | None:
        """With the cores that suited nearly the same tasks, if they fit these."""
        if len(cores) != len(self._shared) or self._strain(cores, memory) > 1:
            return None
        return self.sized(cores)

    def sized(self, cores: Cores) -> Sizing:
        chosen = [(shared, core) for shared, core in zip(self._shared, cores, strict=True) if _is_cut(shared, core)]
        cuts = tuple(
            AxisCut(n, shared.axes, shared.length, core, _window(shared, core), _halo(shared), shared.wraps)
            for n, (shared, core) in enumerate(chosen)
        )
        done = sum(work * self._repeats(along, cores) for along, work in self._work.items())
        return Sizing(cuts, tuple(shared for shared, _ in chosen), done / (self._work.total() or 1) or 1, cores)

    def _smaller(self, cores: Cores) -> Cores | None:
        """The step that frees memory most cheaply."""
        cost, memory = self._cost(cores), self._memory(cores)
        steps = []
        for number, shared in enumerate(self._shared):
            if core := _next_core(shared, cores[number], self._chunk(number)):
                smaller = (*cores[:number], core, *cores[number + 1 :])
                freed = max(log(memory / self._memory(smaller)), 1e-9)
                steps.append((round(log(self._cost(smaller) / cost) / freed, 6), number, smaller))
        return min(steps)[2] if steps else None

    def _chunk(self, number: int) -> int:
        sizes = (each.chunks[each.axes[number]] for each in self._transfers if each.chunks and number in each.axes)
        return max(sizes, default=1)

    def _share(self, along: Along, cores: Cores) -> float:
        return prod(_window(self._shared[n], cores[n]) / self._shared[n].length for n in along)

    def _repeats(self, along: Along, cores: Cores) -> float:
        pairs = zip(self._shared, cores, strict=True)
        return self._share(along, cores) * prod(-(-each.length // core) for each, core in pairs if _is_cut(each, core))

    def _memory(self, cores: Cores) -> float:
        return max(1, sum(nbytes * self._share(along, cores) for along, nbytes in self._held.items()))

    def _window_bytes(self, cores: Cores) -> float:
        return max(
            (nbytes * self._share(along, cores) for along, (nbytes, _) in self._largest.items() if along), default=0
        )

    def _strain(self, cores: Cores, memory: float) -> float:
        """Above 1, it does not fit."""
        strains = [self._memory(cores) / memory]
        for along, (nbytes, elements) in self._largest.items():
            share = self._share(along, cores)
            strains += [nbytes * share / self._room.largest_buffer, elements * share / STEP_ELEMENTS]
        return max(strains)

    def _cost(self, cores: Cores) -> float:
        slowed = [each for each in self._slowed.items() if any(_is_cut(self._shared[n], cores[n]) for n in each[0][1:])]
        works = [*self._work.items(), *slowed]
        cost = device_cost(self._room) * sum(work * self._repeats(along, cores) for along, work in works)
        for buffer, axes, is_read, chunks in self._transfers:
            cut = {axis: n for n, axis in axes.items() if _is_cut(self._shared[n], cores[n])}
            times = self._repeats(tuple(axes), cores) if is_read and cut else 1
            for axis, n in cut.items() if chunks else ():
                assert chunks is not None
                window = _window(self._shared[n], cores[n])
                is_aligned = cores[n] % chunks[axis] == 0 and window == cores[n]
                times *= 1 if is_aligned else min(window + chunks[axis] - 1, max(window, buffer.shape[axis])) / window
            if cut and not chunks:
                inner = max(cut)
                times *= 1 + _RUN_BYTES / (
                    cores[cut[inner]] * prod(buffer.shape[inner + 1 :]) * buffer.element.itemsize
                )
            cost += buffer.nbytes * times
        return max(cost, 1)


def _peaks(
    nodes: Sequence[Node], outer: Collection[Version], buffers: Mapping[str, Buffer], along: Mapping[str, Along]
) -> Counter[Along]:
    """The most bytes that are live at once, besides the `outer` contents."""
    last = {version: node for node in nodes for version in (*node.writes, *node.reads)}
    live: dict[str, int] = {}
    peaks: Counter[Along] = Counter()
    for node in nodes:
        live |= {name: buffers[name].nbytes for name in node.buffers if name not in live}
        now: Counter[Along] = Counter()
        for name in live.keys() - {version.buffer for version in (*node.reads, *node.writes) if version in outer}:
            now[along[name]] += live[name]
        widest = max(node.buffers, key=lambda name: prod(buffers[name].shape))
        now[along[widest]] += round(prod(buffers[widest].shape) * (node.cuttable.scratch if node.cuttable else 0))
        peaks |= now
        final = {version.buffer: version for version in (*node.reads, *node.writes)}
        for name in node.buffers:
            if name not in final or last[final[name]] is node or final[name] in outer:
                del live[name]
    return peaks


def _halo(shared: SharedAxis) -> Margin:
    return shared.halo.grown(-shared.halo.low % shared.period, 0)


def _window(shared: SharedAxis, core: int) -> int:
    if core >= shared.length:
        return shared.length
    # The shortest buffer keeps two elements, since an axis of one would be broadcast.
    window = max(core + sum(_halo(shared)), shared.length - shared.shortest + 2)
    return window if shared.wraps else min(shared.length, window + (shared.length - window) % shared.period)


def _is_cut(shared: SharedAxis, core: int) -> bool:
    return _window(shared, core) < shared.length


def _next_core(shared: SharedAxis, core: int, chunk: int) -> int | None:
    """One with a smaller window. It is a round number where it can be, and leaves the last tile nearly full."""
    window = min(_window(shared, core), shared.length)
    wanted = max(1, min(core - 1, int(window * _STEP) - sum(_halo(shared))))
    even = -(-shared.length // -(-shared.length // wanted))
    for unit in (lcm(shared.period, chunk), lcm(shared.period, 1 << max(0, wanted.bit_length() - 4)), shared.period):
        if unit <= wanted or unit == shared.period:
            smaller = max(unit, min(wanted - wanted % unit, even + -even % unit))
            return smaller if _window(shared, smaller) < window else None
    raise AssertionError(shared)
