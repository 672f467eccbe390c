"""A work-group size for a kernel that depends on one."""

from __future__ import annotations

import math
from collections.abc import Iterator

from pipeline.ir.footprints import KernelLaunch
from pipeline.ir.footprints.accesses import accesses_of
from pipeline.ir.footprints.bounds import may_touch
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import ArrayOf, Record, Type
from pipeline.ir.kernels import Kernel
from pipeline.scaffold.addressing import Addressing
from pipeline.scaffold.habits import Habits
from pipeline.scaffold.reach import Reach, reach_of
from pipeline.support.dtypes import Numeric

_USUAL_SIDES = {1: 64, 2: 8, 3: 4}  # by dimensions
_LARGEST_SIDES = {1: 256, 2: 16, 3: 4}
_LARGEST_GROUP = 1024
_LEAST_STRIDE = 8  # a smaller factor is the size of an element, or the elements of a work-item
_TRIAL_SIZE = 1024  # of every integer argument, while groups are tried


def group_size(kernel: Kernel, habits: Habits) -> tuple[int, ...] | None:
    """None if any size will do."""
    dimensions = max(habits.dimensions, 1)
    if required := kernel.required_local:
        return required[: max([dimensions, *(axis + 1 for axis, size in enumerate(required) if size > 1)])]
    if not habits.works_in_groups and not any(parameter.kind == "local" for parameter in kernel.parameters):
        return None
    if not habits.dimensions:
        return (1,)
    usual = _side_of_tiles(habits, dimensions)
    sides = sorted((1 << power for power in range(11)), key=lambda side: abs(math.log2(side / usual) + 0.1))
    likely = [*_group_strides(kernel, dimensions, usual), *((side,) * dimensions for side in sides)]
    candidates = [local for local in dict.fromkeys(likely) if math.prod(local) <= _LARGEST_GROUP]
    in_bounds = []
    for local in candidates:
        scalars = {each.name: _TRIAL_SIZE for each in accesses_of(kernel.footprint).scalars}
        launch = KernelLaunch(kernel, scalars, local, (), local)
        reaches = reach_of(launch)
        if not overrun_array(kernel, {name: reaches[name] for name in _local_arrays(kernel)}):
            if _writes_what_it_reads(launch, reaches):
                return local
            in_bounds.append(local)
    return (in_bounds or candidates)[0]


def overrun_array(kernel: Kernel, reaches: dict[str, Reach]) -> str | None:
    """One of the kernel's own arrays that may be left."""
    for storage in accesses_of(kernel.footprint).storages:
        reach = reaches.get(storage.name)
        if reach and storage.nbytes is not None and (reach.start < 0 or reach.end > storage.nbytes):
            return storage.name.partition("#")[0]
    return None


def _local_arrays(kernel: Kernel) -> list[str]:
    return [each.name for each in accesses_of(kernel.footprint).storages if each.space == "local"]


def _writes_what_it_reads(launch: KernelLaunch, reaches: dict[str, Reach]) -> bool:
    """Too small a group leaves part of a tile unwritten."""
    for name in (name for name in _local_arrays(launch.kernel) if reaches[name].is_followed):
        read, written = may_touch(launch, name, writes=False), may_touch(launch, name, reads=False)
        if read and written is not None and read[-1].stop > (written[-1].stop if written else 0):
            return False
    return True


def _group_strides(kernel: Kernel, dimensions: int, usual: int) -> Iterator[tuple[int, ...]]:
    """The sizes that an address such as `get_group_id(0) * 256 + get_local_id(0)` is written for."""
    addressing, sides = Addressing(kernel), dict[int, int]()
    for offset in (each for each in addressing.offsets() if "local_id" in _queries(addressing, each)):
        for product in addressing.products(offset):
            for factor, position in (product, product[::-1]):
                if isinstance(factor, ir.Number) and _queries(addressing, position) == {"group_id"}:
                    axis, side = min(addressing.axes(position), default=0), int(factor.value)
                    if side >= _LEAST_STRIDE:
                        sides[axis] = min(side, sides.get(axis, side))
    if sides and math.prod(local := tuple(sides.get(axis, usual) for axis in range(dimensions))) <= _LARGEST_SIDES[1]:
        yield local


def _queries(addressing: Addressing, expression: ir.Expr) -> set[str]:
    return {part.query for part in addressing.parts(expression) if isinstance(part, ir.WorkItemQuery)}


def _side_of_tiles(habits: Habits, dimensions: int) -> int:
    sides = []
    for tile in habits.tiles:
        rows = tile.length
        is_flat = _size(tile.element) < rows
        sides.append(int(rows ** (1 / dimensions) + 1e-9) if is_flat else rows)
    side = min(*sides, _LARGEST_SIDES[dimensions]) if sides else _USUAL_SIDES[dimensions]
    # A tile with a halo or with padding is a little larger than its group, whose side is a power of two.
    return 1 << (max(side, 1).bit_length() - 1)


def _size(type: Type) -> int:
    if isinstance(type, ArrayOf):
        return type.length * _size(type.element)
    return type.itemsize if isinstance(type, Numeric) else type.size if isinstance(type, Record) else 8
