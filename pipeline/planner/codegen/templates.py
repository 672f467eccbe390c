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
    - "gather" loads from further on by its first operand, or from the address's offset where a second is false;
    - "gather_row" is a gather whose operands are the same in every lane;
    - "total", in a sweep, gives the result of the reduction whose number is `given`.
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
    operands: tuple[int, ...]  # the instructions that give an element and, for argmin and argmax, its index
    parts: tuple[str, ...]  # where a split reduction keeps each field of its state
    pointer: str | None = None  # None in the kernel that stores the parts
    address: StridedAddress = StridedAddress(0, ())
    divisor: Given | None = None


class Reducing(NamedTuple):
    """How a kernel's reductions are shared out. The axes are `kept` and then `reduced`, or with `across`, the reverse.

    So the vectors lie along a reduced axis, or with `across`, each holds several results.
    """

    totals: tuple[Total, ...]
    kept: tuple[Given, ...]  # sizes in elements
    reduced: tuple[Given, ...]
    across: bool
    group: int
    lanes: Given  # how many work-items of a group share a result
    lanes_adjacent: bool  # or else neighbouring work-items have neighbouring results
    shares: Given  # how many groups, or on a CPU jobs, share the elements of a result
    parts: Given | None  # how many there are to combine, in the kernel that does so
    sweep: tuple[Instruction, ...]  # for each element, once the results are known


class Formal(NamedTuple):
    """A parameter: a pointer to `scalar`, or a value of it."""

    name: str
    scalar: str
    is_pointer: bool = False
    is_written: bool = False
    is_aligned: bool = False  # its vectors are reached through a cast of the pointer


class TileShape(NamedTuple):
    """Neighbouring work-items cover `rows` along `axis`, by `columns` vectors along the last axis."""

    axis: int
    rows: int
    columns: int
    limits: tuple[Given, ...] = ()  # how many rows and vectors there are in all

    @property
    def sides(self) -> tuple[tuple[int, int], ...]:
        return (self.axis, self.rows), (-1, self.columns)


class KernelTemplate(NamedTuple):
    parameters: tuple[Formal, ...]
    index_type: str
    width: int
    items: Given  # how many vectors there are
    inner_sizes: tuple[Given, ...]  # of every axis but the first, the last in vectors
    ragged_row: Given | None  # the last axis in elements, unless it is sure to be whole vectors
    instructions: tuple[Instruction, ...]
    reducing: Reducing | None = None  # it then stands in for `items` and `inner_sizes`
    tile: TileShape | None = None  # `inner_sizes` then count tiles

    def name(self) -> str:
        return "compute_" + hashlib.sha1(repr(self).encode()).hexdigest()[:16]


class DeviceTraits(NamedTuple):
    """All that lowering knows of a device."""

    is_cpu: bool
    has_double: bool
    address_bits: int
    is_pocl_cpu: bool = False


def part_scalars(reduction: str, scalar: str, index_type: str) -> tuple[str, ...]:
    """The types of the fields in which a reduction hands on what it knows of some elements."""
    if reduction in ("var", "std"):
        return (index_type, scalar, scalar, scalar)
    if reduction == "nanmean":
        return (index_type, scalar)
    return (scalar, index_type) if reduction in ("argmin", "argmax") else (scalar,)


def held_as(scalar: str, has_double: bool) -> str:
    """The type in which a kernel holds values of `scalar`."""
    if scalar == "complex128" and not has_double:
        return "complex64"
    return "float32" if scalar == "float16" or (scalar == "float64" and not has_double) else scalar
