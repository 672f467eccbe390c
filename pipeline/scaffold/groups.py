"""A work-group size for a kernel that depends on one."""

from __future__ import annotations

from itertools import permutations
from math import prod

from pipeline.ir.footprints.accesses import accesses_of
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find
from pipeline.ir.kernel.types import ArrayOf, Record, Type
from pipeline.ir.kernels import Kernel
from pipeline.scaffold.addressing import factors_of
from pipeline.scaffold.habits import Habits
from pipeline.support.dtypes import Numeric

_USUAL_SIDES = {1: 64, 2: 8, 3: 4}  # by dimensions
_LARGEST_SIDES = {1: 256, 2: 16, 3: 4}


def group_size(kernel: Kernel, habits: Habits) -> tuple[int, ...] | None:
    """None if any size will do."""
    dimensions = max(habits.dimensions, 1)
    if required := kernel.required_local:
        return required[: max([dimensions, *(axis + 1 for axis, size in enumerate(required) if size > 1)])]
    if not habits.works_in_groups and not any(parameter.kind == "local" for parameter in kernel.parameters):
        return None
    if not habits.dimensions:
        return (1,)
    if not habits.tiles and (written_for := _group_strides(kernel, dimensions)):
        return written_for
    sides = []
    for tile in habits.tiles:
        rows = tile.length
        is_flat = _size(tile.element) < rows
        sides.append(int(rows ** (1 / dimensions) + 1e-9) if is_flat else rows)
    side = min(*sides, _LARGEST_SIDES[dimensions]) if sides else _USUAL_SIDES[dimensions]
    # A tile with a halo or with padding is a little larger than its group, whose side is a power of two.
    return (1 << (max(side, 1).bit_length() - 1),) * dimensions


def _group_strides(kernel: Kernel, dimensions: int) -> tuple[int, ...] | None:
    """For each axis, the one number that stands in `get_group_id(axis) * number + get_local_id(axis)`."""
    strides: list[set[int]] = [set() for _ in range(dimensions)]
    for access in accesses_of(kernel.footprint).accesses:
        for total in (each for each in find(access.offset, ir.BinaryOp) if each.operator == "+"):
            for product, lane in permutations(map(_unconverted, (total.left, total.right))):
                for factors in permutations(map(_unconverted, factors_of(product) or ())):
                    match lane, *factors:
                        case ir.WorkItemQuery(_, "local_id", axis), ir.WorkItemQuery(_, "group_id", same), ir.Number(
                            _, size
                        ):
                            if axis == same and isinstance(axis, ir.Number):
                                strides[int(axis.value)].add(int(size))
    sides = tuple(size for each in strides if len(each) == 1 for size in each if size > 0)
    return sides if len(sides) == dimensions and prod(sides) <= _LARGEST_SIDES[1] else None


def _unconverted(value: ir.Expr) -> ir.Expr:
    return _unconverted(value.operand) if isinstance(value, ir.Convert) else value


def _size(type: Type) -> int:
    if isinstance(type, ArrayOf):
        return type.length * _size(type.element)
    return type.itemsize if isinstance(type, Numeric) else type.size if isinstance(type, Record) else 8
