"""Loads and stores: the log of those that surely happen, and what `local` memory holds."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Literal, NamedTuple

import numpy as np

from pipeline.diagnostics import Location
from pipeline.ir.footprints.trace.variables import size_of
from pipeline.ir.kernel.types import ArrayOf
from pipeline.ir.rehearsal.control import Control
from pipeline.ir.rehearsal.records import StrayAccess, Touch, UnwrittenRead
from pipeline.ir.rehearsal.values import ANYTHING, KNOWN, UNFOLLOWED, UNKNOWN, Backing, Lanes, least
from pipeline.ir.rehearsal.work_items import SampledItems
from pipeline.support.dtypes import Array

Manner = Literal["read", "write", "atomic"]

_NEVER_WRITTEN = np.int64(-1)
_LARGEST_LOCAL = 1 << 17  # bytes
_LARGEST_ACCESS = 64  # bytes of one struct
_MOST_LOGGED = 300_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Cells(NamedTuple):
    """A place in memory: `size` bytes at the address, which has a row for each component of a vector."""

    address: Lanes
    space: str
    size: int
    scalar: str | None  # None for a struct or a pointer
    volatile: bool
    location: Location | None


class Logged(NamedTuple):
    """One access as many work-items make it. The arrays have an entry for each of them and each component."""

    cells: Cells
    region: Backing
    manner: Manner
    lanes: Array
    offsets: Array
    phases: Array  # of each group
    stored: Lanes


class SharedMemory:
    def __init__(self, items: SampledItems, control: Control) -> None:
        self._items, self._control = items, control
        self.log: dict[int, list[Logged]] = defaultdict(list)  # by buffer
        # Atomics on `local` memory at an index from data, each with the length of that memory's log by then.
        self.scatters: dict[object, tuple[Logged, int]] = {}
        self.strays: dict[str, StrayAccess] = {}
        self.unwritten: dict[Backing, UnwrittenRead] = {}
        self.signals = 0  # how many accesses were atomic or volatile, as those of a lock are
        self._room = _MOST_LOGGED
        self._lanes = np.arange(items.count)
        self._written: set[int] = set()  # the buffers that parameters may write, which have been
        self._has_lost_a_store = False
        self._sources: dict[Backing, Array] = {}  # of each byte of `local` memory in each group
        self._blind_reads: list[tuple[Cells, Array]] = []
        self._blind_count = 0

    def add_local(self, region: Backing) -> None:
        if self._items.has_groups and 0 < (region.binding.nbytes or 0) <= _LARGEST_LOCAL:
            self._sources[region] = np.full((self._items.groups, region.binding.nbytes or 0), _NEVER_WRITTEN)

    def load(self, cells: Cells) -> Lanes:
        region = cells.address.region
        if region is None:
            self.signals += cells.volatile
            return UNKNOWN
        offsets, is_valid = self._access(cells, region, "read", UNKNOWN)
        if cells.scalar is None:
            return UNKNOWN
        if region in self._sources:
            sources = np.where(is_valid, self._sources[region][self._items.group, offsets * is_valid], ANYTHING)
            return Lanes(UNKNOWN.data, self._traced(cells, offsets, sources))
        buffer, start, _ = region.binding
        if region.is_variable or region.space == "local" or self._has_lost_a_store or buffer in self._written:
            return UNKNOWN
        mixed = (offsets + (start + (buffer << 44) + 1)).astype(np.uint64) * _MIXER
        hashes = ((mixed ^ mixed >> np.uint64(29)) * _MIXER >> np.uint64(2)).astype(np.int64) | 1
        return Lanes(UNKNOWN.data, hashes * is_valid)

    def store(self, cells: Cells, value: Lanes, manner: Manner = "write") -> None:
        region, control = cells.address.region, self._control
        self.signals += manner == "atomic"
        if region is None:
            self.scribble(cells.address, cells.space)
            return
        offsets, is_valid = self._access(cells, region, manner, value)
        self._written.add(region.binding.buffer)
        if region.space == "global" and self._blind_reads:
            self._note_unwritten(cells, offsets, np.where(is_valid & control.sure, value.source, ANYTHING))
        if (held := self._sources.get(region)) is None:
            return
        if manner == "atomic":  # it changes what is there, but makes nothing sound that was not
            np.minimum(held, ANYTHING, out=held)
            self._note_scatter(cells, region, offsets)
        elif (control.active & (cells.address.source != KNOWN)).any() or cells.size > _LARGEST_ACCESS:
            held.fill(ANYTHING)
        else:
            sources = np.where(control.sure, least(value.source, UNFOLLOWED), ANYTHING)
            mask = is_valid & control.active
            groups, at, sources = (
                np.broadcast_to(each, mask.shape)[mask] for each in (self._items.group, offsets, sources)
            )
            held[groups[:, None], at[:, None] + np.arange(cells.size)] = sources[:, None]

    def scribble(self, pointer: Lanes, space: str) -> None:
        """Anything may have been stored anywhere in what the pointer may point to."""
        if pointer.region:
            self._written.add(pointer.region.binding.buffer)
        elif space in ("global", "generic"):
            self._has_lost_a_store = True
        for region, held in self._sources.items():
            if region is pointer.region or (pointer.region is None and space in ("local", "generic")):
                held.fill(ANYTHING)

    def touch(self, region: Backing, lane: int, offset: int, writes: bool, location: Location | None) -> Touch:
        type, subscript = region.type, ""
        if not region.is_variable:
            type = ArrayOf(type, 0)
        while isinstance(type, ArrayOf):
            type = type.element
            index, offset = divmod(offset, size_of(type) or 1)
            subscript += f"[{index}]"
        return Touch(self._items.ids_of(lane), region.name, subscript, writes, location)

    def _access(self, cells: Cells, region: Backing, manner: Manner, value: Lanes) -> tuple[Array, Array]:
        """Logs it. Gives the offsets, and where they are known and in bounds."""
        self.signals += cells.volatile
        offsets, nbytes = cells.address.data + 0 * self._lanes, region.binding.nbytes
        is_known = cells.address.source == KNOWN
        is_inside = (offsets >= 0) & (offsets <= (1 << 43 if nbytes is None else nbytes - cells.size))
        is_valid = is_known & is_inside
        if nbytes is not None and (strays := is_known & ~is_inside & self._control.sure).any():
            self._note_stray(cells, region, offsets, strays, manner != "read")
        # A volatile pointer to a buffer says that the kernel expects others to be at work there.
        is_shared = region in self._sources or (region.space == "global" and not cells.volatile)
        if is_shared and self._room > 0 and cells.size <= _LARGEST_ACCESS:
            mask = is_valid & self._control.sure
            if (lanes := np.nonzero(mask)[-1]).size:
                if value is not UNKNOWN:
                    value = Lanes(*(np.broadcast_to(each, mask.shape)[mask] for each in value[:2]))
                entry = Logged(cells, region, manner, lanes, offsets[mask], self._control.phase, value)
                self.log[region.binding.buffer].append(entry)
                self._room -= lanes.size * (cells.size // 8 + 1)
        return offsets, is_valid

    def _note_scatter(self, cells: Cells, region: Backing, offsets: Array) -> None:
        source, control = cells.address.source, self._control
        (lanes,) = np.nonzero(control.sure & (source < UNFOLLOWED))
        if lanes.size and source.ndim:  # a value that is wholly unknown has lost its other terms
            entry = Logged(cells, region, "atomic", lanes, offsets[lanes], control.phase, UNKNOWN)
            earlier = len(self.log.get(region.binding.buffer, ()))
            self.scatters.setdefault((region, cells.location, control.barriers), (entry, earlier))

    def _note_stray(self, cells: Cells, region: Backing, offsets: Array, strays: Array, writes: bool) -> None:
        type = region.type
        while region.is_variable and isinstance(type, ArrayOf):
            type = type.element
        first, itemsize = int(strays.argmax()), size_of(type) or 1
        offset, length = int(offsets.flat[first]), (region.binding.nbytes or 0) // itemsize
        position = offset // itemsize if offset < 0 else max(length, offset // itemsize)
        touch = self.touch(region, first % self._items.count, offset, writes, cells.location)
        self.strays.setdefault(region.name, StrayAccess(touch, position, length))

    def _traced(self, cells: Cells, offsets: Array, sources: Array) -> Array:
        """Gives each read of what nothing wrote a negative source of its own."""
        is_blind = sources == _NEVER_WRITTEN
        if not is_blind.any():
            return sources
        numbers = self._blind_count + np.arange(offsets.size).reshape(offsets.shape)
        self._blind_reads.append((cells, offsets))
        self._blind_count += offsets.size
        return np.where(is_blind, np.where(self._control.sure, _NEVER_WRITTEN - 1 - numbers, ANYTHING), sources)

    def _note_unwritten(self, cells: Cells, offsets: Array, sources: Any) -> None:
        """Reading what nothing wrote does no harm until the value reaches a buffer."""
        if not (sources < 0).any():
            return
        first = int((sources < 0).argmax())
        number = int(_NEVER_WRITTEN - 1 - sources.flat[first])
        for read, read_at in self._blind_reads:
            if number < read_at.size:
                assert read.address.region and cells.address.region
                count, region = self._items.count, read.address.region
                load = self.touch(region, number % count, int(read_at.flat[number]), False, read.location)
                store = self.touch(cells.address.region, first % count, int(offsets.flat[first]), True, cells.location)
                self.unwritten.setdefault(region, UnwrittenRead(load, store))
                return
            number -= read_at.size
