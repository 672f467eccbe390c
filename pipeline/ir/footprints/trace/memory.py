"""Follows addresses, and records accesses."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from pipeline.diagnostics import Location
from pipeline.ir.footprints.accesses import ControlPath, MemoryAccess, Storage
from pipeline.ir.footprints.sets.integers import LONG, ULONG
from pipeline.ir.footprints.trace.states import Address, Symbolic
from pipeline.ir.footprints.trace.symbolic import ExpressionPool
from pipeline.ir.footprints.trace.variables import size_of
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import AddressSpace, ArrayOf, Pointer, Type

_MOST_ACCESSES = 2048


class ByteRun(NamedTuple):
    """The bytes that a place names. With no size they may be any of its storage."""

    address: Address
    size: int | None
    partial: bool
    location: Location | None


class AccessRecorder:
    def __init__(self, pool: ExpressionPool) -> None:
        self._pool = pool
        self._declared: dict[ir.Variable, Storage] = {}
        self.storages: dict[str, Storage] = {}
        self.accesses: list[MemoryAccess] = []
        self.barriers = 0
        self.is_complete = True

    def new_storage(self, name: str, space: AddressSpace, nbytes: int | None = None, itemsize: int = 1) -> Address:
        unique, count = name, 1
        while unique in self.storages:
            count += 1
            unique = f"{name}#{count}"
        self.storages[unique] = Storage(unique, space, nbytes, itemsize)
        return self._start_of(self.storages[unique])

    def address_of(self, variable: ir.Variable) -> Address:
        if variable.space == "private" and not isinstance(variable.type, ArrayOf):
            return self.nowhere()
        if variable not in self._declared:
            element = variable.type
            while isinstance(element, ArrayOf):
                element = element.element
            sizes = size_of(variable.type), size_of(element) or 1
            (self._declared[variable],) = self.new_storage(variable.name, variable.space, *sizes)[0]
        return self._start_of(self._declared[variable])

    def image(self, name: str) -> Address:
        """No pointer can reach it, so it is not among the storages."""
        return self._start_of(Storage(name, "global", None))

    def record_image_call(self, call: ir.BuiltinCall, image: Address, path: ControlPath) -> None:
        first, writes = len(self.accesses), call.name.startswith("write")
        self.record(ByteRun(image, 1, True, call.location), path, reads=not writes, writes=writes)
        self.accesses[first:] = [replace(each, function=call.name) for each in self.accesses[first:]]

    def nowhere(self) -> Address:
        return Address({}, self._pool.number(0, ULONG))

    def target_of(self, pointer: Symbolic, type: Type) -> Address:
        """A pointer that was not followed may point into any storage. Casts can change its address space."""
        if isinstance(pointer, Address):
            return pointer
        is_private = isinstance(type, Pointer) and type.space == "private"
        is_shared = isinstance(type, Pointer) and type.space in ("global", "constant", "local")
        spaces = ("private",) if is_private else ("global", "constant", "local") + ("private",) * (not is_shared)
        storages = {each: self._pool.unknown_truth() for each in self.storages.values() if each.space in spaces}
        return Address(storages, self._pool.unknown(ULONG))

    def moved(self, address: Address, count: ir.Expr, stride: int | None) -> Address:
        offset = self._pool.unknown(ULONG) if stride is None else self._pool.advanced(address.offset, count, stride)
        return Address(address.storages, offset)

    def record(self, run: ByteRun, path: ControlPath, reads: bool, writes: bool, atomic: bool = False) -> None:
        if len(self.accesses) >= _MOST_ACCESSES:
            self.is_complete = False
        elif run.size != 0:
            offset = self._pool.convert(run.address.offset, LONG) if run.size else self._pool.unknown(LONG)
            for storage, condition in run.address.storages.items():
                taken = path if condition is self._pool.true else (*path, condition)
                manner = reads, writes, atomic, run.partial
                self.accesses.append(
                    MemoryAccess(storage, offset, run.size or 1, *manner, taken, self.barriers, run.location)
                )

    def _start_of(self, storage: Storage) -> Address:
        return Address({storage: self._pool.true}, self._pool.number(0, ULONG))
