"""A `python` task on tiles. Its function is given windows, and only its stated halo says what it needs of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.tiles.cuts import Direction, Margin, widest
from pipeline.tiles.cuttable import CannotCut, Cuts, Cuttable
from pipeline.tiles.drafts import TileDraft


class CutHostCall(Cuttable):
    has_effects = True

    def __init__(self, call: op.HostCall, buffers: Mapping[str, Buffer]) -> None:
        super().__init__(call)
        self._call, self._buffers = call, buffers
        self._given = dict(call.buffers)
        self._written = [key for key, memory in call.buffers if memory.access != "read"]
        self._stated = dict(call.halo or ())
        if call.halo is None:
            read = max([key for key in self._given if key not in self._written] or self._written, key=self._nbytes)
            remedy = f"if no result needs more than N elements on each side, add halo = {{ {read} = N }}"
            remedy += " (nothing checks N, and one that is too small gives wrong results)"
            raise CannotCut("what a Python function reads is not known", remedy=remedy)
        if not self._written:
            raise CannotCut("it writes no buffer, so its function would be called with parts of its arrays to no end")
        shape = self._buffer(max(self._written, key=self._nbytes)).shape
        self._halos: dict[Direction, dict[str, int]] = {}
        for axis in (axis for axis in range(len(shape)) if shape[axis] > 1):
            try:
                axes = {key: own for key in self._given if (own := self._axis_of(key, shape, axis)) is not None}
                direction = self._direction(axes)
            except CannotCut as obstacle:
                self.limit, self.remedy = self.limit or obstacle.reason, self.remedy or obstacle.remedy
            else:
                self._halos[direction] = {key: self._halo(key, own) for key, own in axes.items()}
        self.directions = list(self._halos)
        if not self.directions:
            raise CannotCut(self.limit or "it writes only one element", remedy=self.remedy)

    def _buffer(self, key: str) -> Buffer:
        return self._buffers[self._given[key].view.buffer]

    def _nbytes(self, key: str) -> int:
        return self._buffer(key).nbytes

    def _halo(self, key: str, axis: int) -> int:
        halo = self._stated.get(key, 0)
        return halo if isinstance(halo, int) else halo[axis]

    def _axis_of(self, key: str, shape: tuple[int, ...], axis: int) -> int | None:
        """The argument's axis that goes with that of the result. None if it stays whole."""
        view, length = self._given[key].view, shape[axis]
        if key not in self._stated and key not in self._written:
            if length in view.shape:
                reason = f'its halo does not say how far it reads "{key}"'
                raise CannotCut(reason, remedy=f"add {key} = 0 to it, if each result needs only its own element")
            return None
        if view != self._buffer(key).view:
            raise CannotCut(f'it is given only a view of a buffer as "{key}"', remedy="pass the whole buffer")
        # Axes that only one of the two has may come first, as in broadcasting, or last, as colours do.
        shifts = [n for n in dict.fromkeys([0, len(view.shape) - len(shape)]) if self._lines_up(view.shape, shape, n)]
        is_one_element = all(size == 1 for size in view.shape)
        if len(shifts) != 1 and not is_one_element:
            raise CannotCut(f'there is no telling which axes of "{key}" go with those of its result')
        own = -1 if is_one_element else axis + shifts[0]
        if 0 <= own < len(view.shape) and view.shape[own] == length:
            return own
        if key in self._written:
            raise CannotCut(f'all its tiles would write the same elements of "{key}"')
        return None

    @staticmethod
    def _lines_up(own: tuple[object, ...], shape: tuple[int, ...], shift: int) -> bool:
        pairs = ((own[axis + shift], length) for axis, length in enumerate(shape) if 0 <= axis + shift < len(own))
        return all(size in (1, length) or length == 1 for size, length in pairs)

    def _direction(self, axes: Mapping[str, int]) -> Direction:
        named = {self._buffer(key).name: axis for key, axis in axes.items()}
        for key in self._given.keys() - axes.keys():
            if self._buffer(key).name in named:
                raise CannotCut(f'it needs all of "{key}", which is part of a buffer that would be cut')
        return Direction(named, "ends" if any(self._halo(key, axis) for key, axis in axes.items()) else "any")

    def margins(self, direction: Direction, before: Mapping[str, Margin]) -> dict[str, Margin]:
        halos = self._halos[direction].items()
        margin = widest(before[self._buffer(key).name].grown(halo, halo) for key, halo in halos)
        return {self._buffer(key).name: margin for key in self._written}

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        cut = {name for direction in cuts for name in direction.axes}
        windows = tuple(
            (key, replace(memory, view=draft.buffer(memory.view.buffer).view) if memory.view.buffer in cut else memory)
            for key, memory in self._call.buffers
        )
        draft.add(replace(self._call, buffers=windows))
