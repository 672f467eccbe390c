"""The work-item functions, in terms of the global ids."""

from __future__ import annotations

from pipeline.ir.footprints.sets.affine import Affine
from pipeline.ir.footprints.sets.cells import AXES, Cell
from pipeline.ir.kernel.nodes import Query

_FACTORS = ("local_size", "group_id", "num_groups")


def answer(query: Query, axis: int, cell: Cell) -> Affine:
    offset, size, local = cell.symbols.axes[axis]
    start, extent = cell.symbols.late_sizes.get(axis) or (Affine(offset), Affine(size))
    position = cell.symbols.ids[axis].minus(start)
    match query:
        case "global_id":
            return cell.symbols.ids[axis]
        case "global_size":
            return extent
        case "global_offset":
            return start
        case "local_size":
            return Affine(local) if local else cell.unknown((1, size), (query, axis))
        case "num_groups":
            return cell.quotient(extent, local) if local else cell.unknown((1, size), (query, axis))
        case "group_id":
            return cell.quotient(position, local) if local else cell.unknown((0, size - 1), (query, axis))
    if local:
        return cell.remainder(position, local)
    count = len(cell.box)
    local_id = cell.unknown((0, size - 1), (query, axis))
    if len(cell.box) > count:
        cell.add_facts(local_id.minus(position), local_id.minus(answer("local_size", axis, cell)).shifted(1))
    return local_id


def group_product(left: Affine, right: Affine, cell: Cell) -> Affine | None:
    """Whatever the size of a group, a group's id or their number times that size has a plain meaning."""
    for axis in (axis for axis in range(AXES) if not cell.symbols.axes[axis].local):
        size, group, count = (Affine.of(cell.symbols.number((query, axis))) for query in _FACTORS)
        if {left, right} == {size, count}:
            return answer("global_size", axis, cell)
        if {left, right} == {size, group}:
            position = cell.symbols.ids[axis].minus(answer("global_offset", axis, cell))
            return position.minus(answer("local_id", axis, cell))
    return None
