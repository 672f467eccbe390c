"""Proves that work-items only add to a result that they share, so that tiles can each have a copy of it."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from pipeline.ir.footprints.accesses import MemoryAccess
from pipeline.ir.footprints.sets.executions import Executions
from pipeline.tiles.kernels.questions import BoundArray, LaunchFacts


class Column(NamedTuple):
    """The bytes from `start` to `stop` of each row are only ever given to one operation."""

    start: int
    stop: int
    operation: str  # that of an atomic, or "store"
    unit: str  # NumPy's type for what one access touches


class Total(NamedTuple):
    """Its rows start where the array's `starts` count from, and go on round the end."""

    row: int  # in bytes
    columns: tuple[Column, ...]


def shared_total(facts: LaunchFacts, array: BoundArray) -> Total | None:
    """None if a work-item may see what another has written, or two operations may meet. Raises OutOfSteps."""
    accesses = [(access, start) for name, start in array.starts for access in facts.code.traced.of(name)]
    stored = gcd(array.itemsize, *(1 if each.partial else each.size for each, _ in accesses if not each.reads))
    ways: dict[MemoryAccess, tuple[str, str]] = {}
    for access, _ in accesses:
        if not (way := facts.code.total_of(access) if access.reads else ("store", f"V{stored}")):
            return None
        ways[access] = way
    if len(set(ways.values())) == 1:
        return Total(array.nbytes, (Column(0, array.nbytes, *ways.popitem()[1]),))
    executions = Executions(facts.launch)
    cases = [(each, cell, offset.shifted(start)) for each, start in accesses for cell, offset in executions.of(each)]
    for row in dict.fromkeys(array.stride(axis) for axis in range(-1, len(array.shape))):
        columns = []
        for access, cell, offset in cases:
            unit = access.size if access.reads else stored
            first, last = cell.extremes(cell.remainder(cell.quotient(offset, unit), row // unit or 1))
            columns.append(Column(first * unit, last * unit + access.size, *ways[access]))
        if all(column.stop <= row for column in columns) and (merged := _merged(columns)):
            return Total(row, merged)
    return None


def _merged(columns: Sequence[Column]) -> tuple[Column, ...] | None:
    """None if two operations overlap."""
    merged: list[Column] = []
    for column in sorted(columns):
        if not merged or merged[-1].stop <= column.start:
            merged.append(column)
        elif merged[-1][2:] == column[2:]:
            merged[-1] = merged[-1]._replace(stop=max(merged[-1].stop, column.stop))
        else:
            return None
    return tuple(merged)
