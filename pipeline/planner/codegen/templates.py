"""All that decides a generated kernel's code, as plain data.

Buffers, sizes and most constants are left to the arguments. So the same statement on another shape or with another
param has the same template, which is lowered once and built once.
"""

from __future__ import annotations

import hashlib
from typing import NamedTuple, TypeAlias

Given: TypeAlias = str | int | float  # a parameter's name, or a number that is written into the kernel


class StridedAddress(NamedTuple):
    """`offset`, plus each coordinate times its step, in elements."""

    offset: Given
    steps: tuple[Given, ...]


class Instruction(NamedTuple):
    """One step for an element. `operands` are the numbers of earlier instructions, and `scalar` is the result's type.

    `operation` is that of a `Map`, or one of these:

    - "host" gives `given`, and "position" gives `address`;
    - "load" and "store" reach `address` of the pointer `given`;
    - "accumulate" adds to the total whose number is `given`.
    """

    operation: str
    scalar: str
    operands: tuple[int, ...] = ()
    given: Given = 0
    address: StridedAddress = StridedAddress(0, ())


class Total(NamedTuple):
    """A reduction, which is accumulated as `scalar` and stored as `result`."""

    reduction: str
    scalar: str
    result: str
    pointer: str
    offset: Given | None  # None if each group stores a part
    divisor: Given | None


class Formal(NamedTuple):
    """A parameter: a pointer to `scalar`, or a value of it."""

    name: str
    scalar: str
    is_pointer: bool = False
    is_written: bool = False
    is_aligned: bool = False  # its vectors are reached through a cast of the pointer


class KernelTemplate(NamedTuple):
    parameters: tuple[Formal, ...]
    index_type: str
    width: int
    items: Given  # how many vectors there are
    inner_sizes: tuple[Given, ...]  # of every axis but the first, the last in vectors
    ragged_row: Given | None  # the last axis in elements, unless it is sure to be whole vectors
    instructions: tuple[Instruction, ...]
    totals: tuple[Total, ...]
    group: int | None  # its size, where the code depends on it

    def name(self) -> str:
        return "compute_" + hashlib.sha1(repr(self).encode()).hexdigest()[:16]


class DeviceTraits(NamedTuple):
    """All that lowering knows of a device."""

    is_cpu: bool
    has_double: bool
    address_bits: int


def held_as(scalar: str, has_double: bool) -> str:
    """The type in which a kernel holds values of `scalar`."""
    return "float32" if scalar == "float16" or (scalar == "float64" and not has_double) else scalar
