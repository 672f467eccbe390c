"""Writes the kernel that runs several passes of a stencil loop on tiles."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from math import prod

from pipeline.ir import operations as op
from pipeline.ir.footprints.trace.variables import size_of
from pipeline.ir.graph import Buffer
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import UINT, BlockBuilder, Proxy, builtin, number
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.types import INT, VOID, ArrayOf, Pointer, Type
from pipeline.ir.kernels import Access, Kernel, Parameter, Source
from pipeline.ir.target import Target
from pipeline.planner.blocking import boxes
from pipeline.planner.blocking.boxes import Box
from pipeline.planner.blocking.costs import Tiling
from pipeline.planner.blocking.loops import StencilLoop
from pipeline.planner.blocking.players import CellPlayer, StencilArguments
from pipeline.planner.blocking.proofs import ProvedLoop
from pipeline.planner.blocking.walks import TileWalk, within
from pipeline.planner.linking.callees import linked
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

_NAME = "tiled_passes"
_PARAMETER_BYTES = 1024  # what every device takes
_UNROLLED, _MOST_UNROLLED = 4, 600  # cells, and their operations


class TileWriter:
    """`results` has the buffer that each stored field is written to. `operations` are those of a cell in one pass."""

    def __init__(
        self,
        loop: StencilLoop,
        proved: ProvedLoop,
        results: Mapping[str, Buffer],
        tiling: Tiling,
        target: Target,
        operations: float,
    ) -> None:
        self._loop, self._results, self._tiling = loop, results, tiling
        self._stencils, self._fields, self._options = proved
        self._grid, self._reach = self._stencils[0].grid, boxes.summed(stencil.reach for stencil in self._stencils)
        self._unrolled = max(1, min(_UNROLLED, int(_MOST_UNROLLED // max(1, operations))))
        self._code, self._names = BlockBuilder(), Names()
        self._modules: list[ir.Module] = []
        self._parameters: dict[ir.Variable, op.Argument] = {}
        self._memory = self._take_buffers()
        self._zero = self._parameter("zero", UINT, op.ByValue(0, UINT))
        self._tiles, self._starts = self._reserve_tiles()
        self._walk = TileWalk(self._code, tiling, self._grid, self._reach, Numeric(f"uint{target.address_bits}"))
        self._load()
        with self._code.for_("pass", 0, lambda done: done < tiling.passes, hints=("#pragma unroll 1",)) as current:
            self._one_pass(current)
        self._store()
        group, body = (tiling.group, 1, 1), self._code.block()
        self.module = linked(self._modules, ir.Function(_NAME, VOID, (*self._parameters,), body, True, group))

    def source(self) -> Source:
        return Source(render(self.module), options=self._options)

    def signature(self) -> tuple[Kernel, tuple[op.Argument, ...]]:
        """Raises Refusal."""
        if sum(max(8, size_of(variable.type) or 0) for variable in self._parameters) > _PARAMETER_BYTES:
            raise Refusal("it has more buffers and values than one kernel can take")
        parameters = tuple(_described(*each) for each in self._parameters.items())
        return Kernel(_NAME, parameters, required_local=(self._tiling.group, 1, 1)), tuple(self._parameters.values())

    def _take_buffers(self) -> dict[str, Proxy]:
        taken: dict[str, tuple[Buffer, Numeric, Access]] = {
            name: (self._loop.fields[name], field.element, "read" if field.is_loaded else "unused")
            for name, field in self._fields.items()
        }
        taken |= {each.name: (each, self._fields[name].element, "write") for name, each in self._results.items()}
        return {
            name: self._parameter("grid", Pointer(element, "global"), op.Memory(buffer.view, access))
            for name, (buffer, element, access) in taken.items()
        }

    def _parameter(self, name: str, type: Type, argument: op.Argument) -> Proxy:
        self._parameters[variable := ir.Variable(type, name)] = argument
        return Proxy(variable)

    def _reserve_tiles(self) -> tuple[dict[str, Proxy], dict[str, Proxy]]:
        """Fields that are swapped lie in one array, and a swap exchanges their starts."""
        cells, tiles, starts = prod(self._tiling.size), {}, {}
        for family in dict.fromkeys(self._loop.families.values()):
            array = self._code.reserve("tiles", ArrayOf(self._fields[family[0]].element, cells * len(family)), "local")
            for place, name in enumerate(family):
                tiles[name], starts[name] = array, self._code.declare("start", place * cells)
        return tiles, starts

    def _load(self) -> None:
        code = self._code
        with self._walk.all_cells() as (_, cell, position):
            x, y = (builtin("clamp", INT, at, 0, extent - 1) for at, extent in zip(position, self._grid, strict=True))
            index = code.declare("index", y * self._grid[0] + x)
            for name, field in self._fields.items():
                place = self._tiles[name][self._starts[name] + cell]
                if field.is_stored:
                    code.assign(place, self._memory[name][index])
                elif field.is_loaded and field.renewed:
                    with code.if_(within(position, field.renewed).eq(0)):
                        code.assign(place, self._memory[name][index])
        code.barrier()

    def _one_pass(self, current: Proxy) -> None:
        code, done = self._code, 0
        for step in self._loop.steps:
            if isinstance(step, op.Swap):
                first, second = self._starts[step.first.buffer], self._starts[step.second.buffer]
                spare = code.declare("spare", first)
                code.assign(first, second)
                code.assign(second, spare)
            else:
                self._one_launch(done, current)
                code.barrier()
                done += 1

    def _one_launch(self, place: int, current: Proxy) -> None:
        """It works on the cells whose neighbours are all still right, which are fewer each time."""
        code, stencil, tiling = self._code, self._stencils[place], self._tiling
        given = StencilArguments(stencil, self._loop, tiling, self._memory, self._parameter).of_pass(code, current)
        so_far = boxes.summed(each.reach for each in self._stencils[: place + 1])
        limits = []
        for axis, corner in enumerate(self._walk.corner):
            (low, high), (first, last) = self._reach[axis], stencil.active[axis]
            start = corner - current * low - so_far[axis][0]
            end = corner - current * high + (tiling.size[axis] - 1 - so_far[axis][1])
            start, end = builtin("max", INT, start, first), builtin("min", INT, end, last)
            limits.append((code.declare("first", start), code.declare("last", end)))

        def play(region: Box) -> None:
            player = CellPlayer(stencil, region, tiling.size[0], self._names)
            self._modules.append(player.callee.module)
            with self._walk.cells_within(limits, self._unrolled, self._zero) as (turn, cell, position):
                # A compiler must share no work between two cells, or it might contract their products differently.
                count = (current * len(self._stencils) + place) * prod(tiling.size) + turn + 1
                zero = code.declare("unknown", count.to(UINT) & self._zero)
                cells = {
                    use.field: self._tiles[use.field][self._starts[use.field] + cell].address("local")
                    for use in stencil.uses.values()
                }
                code.evaluate(player.call(given, cells, position, (self._zero, zero)))

        interior = stencil.interior
        if not boxes.cells_in(interior) or stencil.neighbours(interior) == stencil.neighbours(stencil.active):
            play(stencil.active)
            return
        with code.if_(reduce(Proxy.and_, (within(ends, interior) for ends in zip(*limits, strict=True)))):
            play(interior)
        with code.else_():
            play(stencil.active)

    def _store(self) -> None:
        code, tiling = self._code, self._tiling
        limits = []
        for corner, (low, _), side, extent in zip(
            self._walk.corner, self._reach, tiling.core(self._reach), self._grid, strict=True
        ):
            first = code.declare("first", corner - tiling.passes * low)
            limits.append((first, code.declare("last", builtin("min", INT, first + (side - 1), extent - 1))))
        with self._walk.cells_within(limits, _UNROLLED, number(0)) as (_, cell, position):
            index = code.declare("index", position[1] * self._grid[0] + position[0])
            for name, result in self._results.items():
                code.assign(self._memory[result.name][index], self._tiles[name][self._starts[name] + cell])


def _described(variable: ir.Variable, argument: op.Argument) -> Parameter:
    if isinstance(argument, op.Sampler):
        return Parameter(variable.name, "sampler", None, "")
    if isinstance(argument, op.ByValue):
        return Parameter(variable.name, "value", argument.type, "")
    if not isinstance(variable.type, Pointer):
        return Parameter(variable.name, "image", None, "")
    return Parameter(variable.name, "constant" if variable.type.space == "constant" else "global", None, "")
