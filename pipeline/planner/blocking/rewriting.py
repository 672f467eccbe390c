"""Puts a stencil loop on tiles: the steps, in order. Those that need the kernel IR are remembered in the cache."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache as once
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer, Program
from pipeline.ir.kernels import Kernel, Source
from pipeline.planner.blocking import costs
from pipeline.planner.blocking.loops import GridField, StencilLoop
from pipeline.planner.draft import Draft
from pipeline.planner.linking.memo import remembered
from pipeline.planner.linking.refusal import Refusal

if TYPE_CHECKING:
    from pipeline.planner.blocking.kernels import TileWriter
    from pipeline.planner.blocking.proofs import ProvedLoop


class TiledLoop(NamedTuple):
    operations: tuple[op.Loop, op.Loop]  # the launches of `program`, and then the last passes as they were written
    program: Program
    spares: list[Buffer]
    tiling: costs.Tiling


def tiled(loop: StencilLoop, name: str, draft: Draft, repeats: int) -> TiledLoop:
    """`name` is for the new program. Raises Refusal."""
    origin = loop.loop.origin
    target = draft.targets[origin.device]
    programs = [draft.programs[each.program] for each in loop.launches if each not in loop.statements]

    @once
    def proved() -> ProvedLoop:
        from pipeline.planner.blocking.proofs import prove

        return prove(loop, draft.programs, target)

    def weighed() -> tuple[costs.Workload, dict[str, GridField]]:
        from pipeline.planner.blocking.workloads import workload_of

        return workload_of(loop, proved().stencils, proved().fields), proved().fields

    work, fields = remembered("stencils", _facts(loop), programs, target, weighed)
    results = _results(loop, fields, name)
    spares = [buffer for buffer in results.values() if buffer.name not in fields]
    if spares and 2 * sum(buffer.nbytes for buffer in (*draft.buffers.values(), *spares)) > target.global_mem_size:
        raise Refusal("the device may have no room for a second copy of its buffers")
    tiling = costs.choose_tiling(work, target, repeats, draft.options.repeated)

    @once
    def writer() -> TileWriter:
        from pipeline.planner.blocking.kernels import TileWriter

        return TileWriter(loop, proved(), results, tiling, target, work.operations)

    def written() -> tuple[Source, Kernel, tuple[op.Argument, ...]]:
        return writer().source(), *writer().signature()

    source, kernel, arguments = remembered("tiles", (_facts(loop), name, tiling), programs, target, written)
    launch = op.Launch(
        op.merged_origin([each.origin for each in loop.launches]),
        name,
        kernel,
        arguments,
        op.Range((prod(tiling.counts(work.grid, work.reach)) * tiling.group,), (tiling.group,)),
        tuple(text for each in loop.launches for text in each.statements),
        parts=tuple(loop.launches),
    )
    swapping = op.merged_origin([each.origin for each in loop.steps if isinstance(each, op.Swap)] or [launch.origin])
    swaps = [op.Swap(swapping, loop.fields[field].view, result.view) for field, result in results.items()]
    covered = (len(loop.values) - 1) // tiling.passes * tiling.passes
    last = replace(origin, name=f"{origin.name} (last passes)", merged=origin.parts)
    loops = (
        replace(loop.loop, values=loop.values[: covered : tiling.passes], body=(launch, *swaps)),
        replace(loop.loop, values=loop.values[covered:], origin=last),
    )
    program = Program(name, origin.place, source, generated=True, module=lambda: writer().module)
    return TiledLoop(loops, program, spares, tiling)


def _facts(loop: StencilLoop) -> object:
    """All of the loop but its places in the spec."""
    steps = [
        (each.kernel, each.arguments, each.range, loop.statements.get(each))
        if isinstance(each, op.Launch)
        else (each.first, each.second)
        for each in loop.steps
    ]
    return loop.loop.index, loop.values, steps, [field.view for field in loop.fields.values()]


def _results(loop: StencilLoop, fields: Mapping[str, GridField], program: str) -> dict[str, Buffer]:
    """Other tiles still read a field, so its new values go elsewhere: to a field that nothing reads, or to a spare."""
    idle = [loop.fields[name] for name, field in fields.items() if not field.is_loaded]
    results = {}
    for name, buffer in loop.fields.items():
        if fields[name].is_stored:
            layout = buffer.element, buffer.shape, fields[name].element
            alike = [each for each in idle if (each.element, each.shape, fields[each.name].element) == layout]
            results[name] = idle.pop(idle.index(alike[0])) if alike else buffer.copy(f"{program} {name}", "next")
    if not results:
        raise Refusal("no pass uses what the one before has left")
    return results
