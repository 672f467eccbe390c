"""Proves that a launch is a stencil: each work-item writes only its own cell, and reads the fields only nearby."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from pipeline.diagnostics import Location, Problem
from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, HostVariable, substitute
from pipeline.ir import operations as op
from pipeline.ir.footprints import KernelLaunch
from pipeline.ir.footprints.accesses import accesses_of
from pipeline.ir.footprints.bounds import is_in_bounds
from pipeline.ir.footprints.coverage import BytePattern, must_touch
from pipeline.ir.footprints.trace import footprint_of
from pipeline.ir.footprints.work_items import ItemAccess, halo, item_accesses, own_element
from pipeline.ir.geometry import uses_launch_sizes
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find
from pipeline.ir.kernel.types import Pointer
from pipeline.ir.ranges import range_problems
from pipeline.planner.blocking import boxes
from pipeline.planner.blocking.boxes import Box, Pair
from pipeline.planner.blocking.loops import StencilLoop
from pipeline.planner.blocking.sites import Sites, site_at, sites_of, transposed
from pipeline.planner.linking.bodies import KernelBody
from pipeline.planner.linking.callees import local_variables_of, queries_of
from pipeline.planner.linking.products import check_products
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

_LONGEST_REACH = 8
_MOST_CELLS = 1 << 30  # so that an index, with any halo, is an int


class FieldUse(NamedTuple):
    """What a kernel does through one parameter."""

    field: str
    element: Numeric
    reads: bool
    written: Box | None  # it writes no other cell
    renews: bool  # it writes every one of those, and reads none


class FieldAccess(NamedTuple):
    position: int  # of its parameter
    pieces: list[ItemAccess]


@dataclass(frozen=True)
class Stencil:
    """A work-item's cell is its id plus `shift`. Only those whose cells lie in `active` have any effect."""

    launch: op.Launch
    code: Sites
    traced: KernelLaunch
    grid: Pair
    shift: Pair
    active: Box
    reach: Box
    uses: Mapping[int, FieldUse]  # by the parameter's position
    sites: Mapping[int, FieldAccess]  # those that touch a field

    @property
    def interior(self) -> Box:
        """Cells whose neighbours no edge is likely to affect."""
        return tuple(
            (first + 1 - low, last - 1 - high) if low or high else (first, last)
            for (first, last), (low, high) in zip(self.active, self.reach, strict=True)
        )

    def neighbours(self, region: Box) -> dict[int, Pair | None]:
        """For each site, the neighbour that it touches, if that is the same one from every cell of the region."""
        ids = boxes.moved(region, [-step for step in self.shift])
        return {number: self._neighbour(site, ids) for number, site in self.sites.items()}

    def _neighbour(self, site: FieldAccess, ids: Box) -> Pair | None:
        size, width = self.uses[site.position].element.itemsize, self.grid[0]
        found: set[int] = set()
        for piece in site.pieces:
            if boxes.cells_in(box := boxes.common(piece.ids[:2], ids)):
                slopes = (piece.strides[0] - size, piece.strides[1] - size * width)
                ends = [sorted(slope * end for end in span) for slope, span in zip(slopes, box, strict=True)]
                found.update(map(sum, zip(piece.constant, *ends, strict=True)))
        if len(found) != 1:
            return None if found else (0, 0)
        left = -self.reach[0][0]
        down, across = divmod(found.pop() // size - self.shift[1] * width - self.shift[0] + left, width)
        return across - left, down


def stencil_of(launch: op.Launch, body: KernelBody, loop: StencilLoop) -> Stencil:
    """Raises Refusal."""
    name = body.name
    for _, problem in range_problems(launch.range, launch.kernel):
        raise Refusal(problem.message)
    for cooperation in (*find(body.module, ir.Barrier), *local_variables_of(body)):
        raise Refusal(f"{name} has barriers or local memory of its own", cooperation.location)
    asked = {query for query, _ in queries_of(body)}
    if not launch.range.local and not asked <= {"global_id", "global_size", "global_offset"}:
        raise Refusal(f"{name} asks for its group, and the spec gives no local")
    launch = _with_own_sizes(launch)
    prover = _Prover(launch, body, loop)
    if prover.runs_down_columns():
        turned = (each and each[::-1] for each in (launch.range.sizes, launch.range.local, launch.range.offset))
        prover = _Prover(replace(launch, range=op.Range(*turned)), transposed(body), loop)  # type: ignore[arg-type]
    return prover.stencil()


def _with_own_sizes(launch: op.Launch) -> op.Launch:
    """With its range counted in work-items, and its sizes put into the arguments that name them."""
    sizes, local = cast(tuple[int, ...], launch.range.sizes), cast(tuple[int, ...] | None, launch.range.local)
    if local and launch.range.in_groups:
        sizes = tuple(groups * size for groups, size in zip(sizes, local, strict=True))
    known = {GLOBAL_SIZE.name: sizes} | ({LOCAL_SIZE.name: local} if local else {})
    try:
        arguments = tuple(
            replace(each, value=substitute(each.value, known)) if isinstance(each, op.ByValue) else each
            for each in launch.arguments
        )
    except Problem as problem:
        raise Refusal(problem.message) from None
    launch = replace(launch, arguments=arguments, range=op.Range(sizes, local, launch.range.offset))
    if any(map(uses_launch_sizes, launch.values)):
        raise Refusal(f"{launch.kernel.name} is given the size of its groups, and the spec gives no local")
    return launch


class _Prover:
    def __init__(self, launch: op.Launch, body: KernelBody, loop: StencilLoop) -> None:
        self._launch, self._loop, self._name = launch, loop, body.name
        self._code = sites_of(body)
        self._names = [parameter.name for parameter in launch.kernel.parameters]
        scalars = {
            name: loop.values if argument.value == HostVariable(loop.loop.index) else argument.value
            for name, argument in zip(self._names, launch.arguments, strict=True)
            if isinstance(argument, op.ByValue) and isinstance(argument.value, int | HostVariable)
        }
        kernel = replace(launch.kernel, footprint=footprint_of(launch.kernel, self._code.body.module))
        self._traced = KernelLaunch(
            replace(kernel, required_local=None),
            {name: each for name, each in scalars.items() if isinstance(each, int | range)},
            cast(tuple[int, ...], launch.range.sizes),
            cast(tuple[int, ...], launch.range.offset or ()),
            cast(tuple[int, ...] | None, launch.range.local),
        )
        self._accesses = accesses_of(kernel.footprint)
        self._fields = {
            position: argument.view.buffer
            for position, argument in enumerate(launch.arguments)
            if isinstance(argument, op.Memory) and argument.view.buffer in loop.fields
        }
        self._pieces = {position: self._pieces_of(position) for position in self._fields}
        self._written = [at for at, pieces in self._pieces.items() if any(each.access.writes for each in pieces)]
        if not self._written:
            raise Refusal(f"{self._name} writes nothing")

    def runs_down_columns(self) -> bool:
        own = own_element((self._traced, self._names[self._written[0]]))
        return own is not None and own.strides[0] > own.strides[1] > 0

    def stencil(self) -> Stencil:
        elements = {position: self._element(position) for position in self._fields if self._pieces[position]}
        sites = self._sites(elements)
        grids, shifts, written = zip(*(self._own_cells(at, elements[at]) for at in self._written), strict=True)
        counts = {self._nbytes(position) / element.itemsize for position, element in elements.items()}
        if len(set(grids)) > 1 or len(set(shifts)) > 1 or len(counts) > 1:
            raise Refusal(f"{self._name} does not use all its buffers as one grid")
        grid, shift = grids[0], shifts[0]
        uses, reaches = {}, [boxes.ORIGIN]
        for position, element in elements.items():
            box = dict(zip(self._written, written, strict=True)).get(position)
            reads = any(each.access.reads for each in self._pieces[position])
            renews = box is not None and not reads and self._fills(position, box, grid[0], element.itemsize)
            uses[position] = FieldUse(self._fields[position], element, reads, box, renews)
            if box is None:
                reaches.append(self._reach(position, element, grid, shift))
        reach = boxes.hull(reaches)
        if reach[0][1] - reach[0][0] >= grid[0]:
            raise Refusal(f"{self._name} reaches across the whole of a row")
        stencil = Stencil(self._launch, self._code, self._traced, grid, shift, boxes.hull(written), reach, uses, sites)
        neighbours = stencil.neighbours(stencil.interior)
        cells: dict[int | None, tuple[str, Pair]] = {
            number: (uses[site.position].field, neighbour)
            for number, site in sites.items()
            if (neighbour := neighbours[number])
        }
        check_products(self._code.body, lambda element: cells.get(site_at(element.location)))
        return stencil

    def _nbytes(self, position: int) -> int:
        return self._loop.fields[self._fields[position]].nbytes

    def _where(self, position: int) -> Location | None:
        return next((self._code.location_of(each) for each in self._accesses.of(self._names[position])), None)

    def _pieces_of(self, position: int) -> list[ItemAccess]:
        pieces = item_accesses(self._traced, self._names[position])
        if pieces is None:
            reason = f'there is no telling how {self._name} uses "{self._fields[position]}"'
            raise Refusal(reason, self._where(position))
        return pieces

    def _element(self, position: int) -> Numeric:
        match self._code.body.entry.parameters[position].type:
            case Pointer(Numeric(scalar, lanes) as element, "global") if lanes != 3 and scalar not in (
                "bool",
                "float16",
            ):
                return element
        reason = f'{self._name} does not take "{self._fields[position]}" as plain numbers in global memory'
        raise Refusal(reason, self._where(position))

    def _sites(self, elements: Mapping[int, Numeric]) -> dict[int, FieldAccess]:
        for conversion in find(self._code.body.module, ir.Convert):
            # Without one, every access lies at a whole number of elements.
            if (
                isinstance(conversion.type, Pointer)
                and getattr(conversion.operand.type, "target", None) != conversion.type.target
            ):
                raise Refusal(f"{self._name} casts a pointer", conversion.location)
        storages = defaultdict(set)
        for access in self._accesses.accesses:
            storages[site_at(access.location)].add(access.storage.name)
        sites: dict[int, FieldAccess] = {}
        for position, element in elements.items():
            for access in self._accesses.of(self._names[position]):
                number = site_at(access.location)
                if number is None or len(storages[number]) > 1 or self._code.elements[number].type != element:
                    reason = f'{self._name} uses "{self._fields[position]}" other than by a plain index'
                    raise Refusal(reason, self._code.location_of(access))
                sites.setdefault(number, FieldAccess(position, []))
            for piece in self._pieces[position]:
                sites[cast(int, site_at(piece.access.location))].pieces.append(piece)
        return sites

    def _own_cells(self, position: int, element: Numeric) -> tuple[Pair, Pair, Box]:
        """The grid, the shift, and the cells that may be written."""
        field, size = self._fields[position], element.itemsize
        stores = [each for each in self._pieces[position] if each.access.writes]
        where = self._code.location_of(stores[0].access)
        if sum(self._fields[at] == field for at, pieces in self._pieces.items() if pieces) > 1:
            raise Refusal(f'{self._name} writes "{field}", and is given it twice', where)
        own = own_element((self._traced, self._names[position]))
        if own is None or own.size != size or own.strides[0] != size or own.start % size or own.strides[1] % size:
            raise Refusal(f'{self._name} writes "{field}", and may touch more of it than its own element', where)
        count = self._nbytes(position) // size
        width = own.strides[1] // size or count
        ids = boxes.hull(each.ids[:2] for each in stores)
        if 0 < width <= count <= _MOST_CELLS and count % width == 0 and (own.strides[1] or ids[1] == (0, 0)):
            down, first = divmod(own.start // size + ids[0][0], width)
            grid, shift = (width, count // width), (first - ids[0][0], down)
            if boxes.holds(boxes.whole(grid), written := boxes.moved(ids, shift)):
                return grid, shift, written
        raise Refusal(f'{self._name} does not write "{field}" in rows that fill it', where)

    def _fills(self, position: int, box: Box, width: int, size: int) -> bool:
        (left, right), (top, bottom) = box
        start, length, rows = (top * width + left) * size, (right - left + 1) * size, bottom - top + 1
        is_one_run = rows == 1 or length == width * size
        wanted = ((), start, length * rows) if is_one_run else (((width * size, rows),), start, length)
        return BytePattern(*wanted) in must_touch(self._traced, self._names[position], reads=False)

    def _reach(self, position: int, element: Numeric, grid: Pair, shift: Pair) -> Box:
        name, size = self._names[position], element.itemsize
        spans = halo(self._traced, name, grid, size)
        if spans is not None and is_in_bounds(self._traced, name, self._nbytes(position)):
            reach = boxes.moved(spans, [-step for step in shift])
            if all(abs(end) <= _LONGEST_REACH for span in reach for end in span):
                return reach
        furthest = max(self._pieces[position], key=lambda piece: max(map(abs, piece.constant)))
        reason = f'{self._name} may read "{self._fields[position]}" far from its own element'
        raise Refusal(reason, self._code.location_of(furthest.access))
