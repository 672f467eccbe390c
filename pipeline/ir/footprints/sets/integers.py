"""C's integer types."""

from __future__ import annotations

from functools import cache

from pipeline.ir.kernel.types import BOOL, Type
from pipeline.support.dtypes import Numeric

LONG = Numeric("int64")
ULONG = Numeric("uint64")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@cache
def bits_of(type: Type) -> int:
    assert isinstance(type, Numeric)
    return 1 if type == BOOL else 8 * type.itemsize


@cache
def limits_of(type: Type) -> tuple[int, int]:
    assert isinstance(type, Numeric)
    count = 1 << bits_of(type)
    return (-count // 2, count // 2 - 1) if type.scalar.startswith("int") else (0, count - 1)


def wrapped(value: int, type: Type) -> int:
    least, most = limits_of(type)
    return int(value != 0) if type == BOOL else (value - least) % (most - least + 1) + least
