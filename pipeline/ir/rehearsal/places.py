"""Variables, and the places that expressions name."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from pipeline.ir.footprints.trace.variables import size_of
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import ArrayOf, Record, Type
from pipeline.ir.rehearsal.control import Control
from pipeline.ir.rehearsal.memory import Cells, SharedMemory
from pipeline.ir.rehearsal.records import Binding
from pipeline.ir.rehearsal.values import ANYTHING, UNKNOWN, Backing, Lanes, chosen, components, least, unless
from pipeline.support.dtypes import Numeric

_FARTHEST = 1 << 40  # elements; an offset beyond this could wrap around


class Register(NamedTuple):
    """A private variable whose value is followed, or some components of one."""

    variable: ir.Variable
    components: tuple[int, ...] | None = None  # empty if there is no telling which


class Variables:
    """Arrays, structs and whatever has its address taken are memory, with a region each."""

    def __init__(self, control: Control, memory: SharedMemory, escaping: Container[ir.Variable | None]) -> None:
        self._control, self._memory, self._escaping = control, memory, escaping
        self.values: dict[ir.Variable, Lanes] = {}
        self.constants: set[ir.Variable] = set()  # of the program, with a plain number each
        self._regions: dict[ir.Variable, Backing] = {}

    def is_register(self, variable: ir.Variable) -> bool:
        is_plain = variable.space == "private" and not isinstance(variable.type, ArrayOf | Record)
        return (is_plain or variable in self.constants) and variable not in self._escaping

    def address_of(self, variable: ir.Variable) -> Lanes:
        if variable not in self._regions:
            binding = Binding(-1 - len(self._regions), 0, size_of(variable.type))
            self._regions[variable] = Backing(variable.name, variable.space, variable.type, binding, is_variable=True)
            if variable.space == "local":
                self._memory.add_local(self._regions[variable])
        return Lanes(np.int64(0), region=self._regions[variable])

    def read(self, register: Register) -> Lanes:
        value = self.values.get(register.variable, UNKNOWN)
        if register.components is None:
            return value
        return picked(value, register.variable.type, register.components, self._control.active.size)

    def write(self, register: Register, value: Lanes) -> None:
        variable, control = register.variable, self._control
        old = self.values.get(variable, UNKNOWN)
        if register.components == ():
            value = UNKNOWN
        elif register.components:
            assert isinstance(variable.type, Numeric)
            whole = components(old, variable.type.lanes, control.active.size)
            data, source = whole.data.astype(variable.type.scalar), whole.source.copy()
            data[list(register.components)], source[list(register.components)] = value.data, value.source
            value = Lanes(data, source)
        if (doubt := control.active & ~control.sure).any():
            value = Lanes(value.data, np.where(doubt, ANYTHING, value.source), value.region)
            if value.region is not old.region:
                value = UNKNOWN
        self.values[variable] = chosen(control.active, value, old)

    def forget(self, variable: ir.Variable, keeps_region: bool) -> None:
        old = self.values.get(variable, UNKNOWN)
        source = unless(self._control.active, old.source)
        self.values[variable] = Lanes(old.data, source, old.region) if keeps_region or not old.region else UNKNOWN


def picked(vector: Lanes, type: Type, which: tuple[int, ...], width: int) -> Lanes:
    if not which or not isinstance(type, Numeric) or max(which) >= type.lanes:
        return UNKNOWN
    whole, rows = components(vector, type.lanes, width), list(which) if len(which) > 1 else which[0]
    return Lanes(whole.data[rows], whole.source[rows])


def moved(pointer: Lanes, count: Lanes, stride: int | None) -> Lanes:
    if stride is None or pointer.region is None:
        return Lanes(UNKNOWN.data, ANYTHING, pointer.region)
    steps = count.data.astype(np.int64)
    source = unless(np.abs(steps) > _FARTHEST, least(pointer.source, count.source))
    return Lanes(pointer.data + steps * stride, source, pointer.region)


def spread(cells: Cells, which: tuple[int, ...], scalar: str) -> Cells:
    """Those components of the vector at an address."""
    size = np.dtype(scalar).itemsize
    steps = np.array(which)[:, None] * size if len(which) > 1 else which[0] * size
    return cells._replace(address=cells.address._replace(data=cells.address.data + steps), size=size, scalar=scalar)
