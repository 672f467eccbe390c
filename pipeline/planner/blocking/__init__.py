"""Runs several passes of a stencil loop in each launch, on tiles in local memory (temporal blocking)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from pipeline.ir import operations as op
from pipeline.ir.plan import Decision
from pipeline.planner.blocking import costs
from pipeline.planner.draft import Block, Draft
from pipeline.planner.folding.costs import likely_passes
from pipeline.planner.linking.refusal import Refusal


def tile_loops(draft: Draft) -> Draft:
    if not any(map(costs.may_gain, draft.targets.values())):
        return draft
    programs, buffers, decisions, numbers = dict(draft.programs), dict(draft.buffers), [], count()

    def tile(loop: op.Loop, repeats: int) -> Block:
        from pipeline.planner.blocking.loops import stencil_loop  # most specs start without these
        from pipeline.planner.blocking.rewriting import tiled

        target, program = draft.targets[loop.origin.device], f"$tiles {next(numbers)}"
        if len({each.context for each in draft.targets.values()}) > 1:
            raise Refusal("the spec's devices do not share their memory")
        if program in draft.options.unfit:
            raise Refusal("the driver could not build its kernel, or that is too large for the device")
        found = stencil_loop(loop, draft.buffers, target)
        costs.check_worth(found, target, repeats, draft.options.repeated)
        made = tiled(found, program, replace(draft, buffers=buffers), repeats)
        programs[program] = made.program
        buffers.update({spare.name: spare for spare in made.spares})
        size = " x ".join(str(side) for side in made.tiling.size if side > 1)
        decisions.append(Decision(f"{loop.origin.name}: {made.tiling.passes} passes to a launch, in tiles of {size}"))
        return made.operations

    def visit(block: Block, repeats: int) -> Iterator[op.Operation]:
        for operation in block:
            if not isinstance(operation, op.Loop):
                yield operation
                continue
            if _is_candidate(operation) and costs.may_gain(draft.targets[operation.origin.device]):
                try:
                    yield from tile(operation, repeats)
                    continue
                except Refusal as refusal:
                    decisions.append(Decision(f"{operation.origin.name}: not tiled, since {refusal}"))
            yield replace(operation, body=tuple(visit(operation.body, repeats * likely_passes(operation))))

    operations = tuple(visit(draft.operations, 1))
    return replace(draft.changed(operations, decisions=decisions), buffers=buffers, programs=programs)


def _is_candidate(loop: op.Loop) -> bool:
    """Whether one step of a pass may hand its results to another. Only then does `plan` speak of tiles."""
    return sum(isinstance(each, op.Launch | op.Compute | op.Swap) for each in loop.body) > 1
