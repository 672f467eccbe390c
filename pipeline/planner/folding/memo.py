"""A loop's fold, from the cache if it was made before."""

from __future__ import annotations

from dataclasses import fields, replace
from functools import cache as once
from typing import TYPE_CHECKING

from pipeline.ir import operations as op
from pipeline.ir.folds import Fold
from pipeline.ir.graph import Program
from pipeline.ir.kernels import Source
from pipeline.ir.plan import Plan, Step, all_steps, launches_of
from pipeline.ir.usage import uses
from pipeline.planner.linking.memo import remembered

if TYPE_CHECKING:
    from pipeline.ir.kernel.nodes import Module


def fold_of(loop: Step, plan: Plan, fold_more: bool) -> tuple[Fold, Program]:
    """Raises Refusal."""
    origin = replace(loop.operation.origin, when=True)

    @once
    def made() -> tuple[Fold, Source, Module]:
        from pipeline.planner.folding.loops import folded  # slow to import

        return folded(loop, plan, fold_more)

    def to_store() -> tuple[Fold, Source]:
        fold, source, _ = made()
        return replace(fold, launch=replace(fold.launch, origin=None)), source  # type: ignore[arg-type]

    programs = [plan.graph.programs[launch.program] for _, launch in launches_of([loop])]
    facts = _facts(loop, plan), fold_more
    fold, source = remembered("folds", facts, programs, plan.graph.targets[origin.device], to_store)
    program = Program(fold.launch.program, origin.place, source, generated=True, module=lambda: made()[2])
    return replace(fold, launch=replace(fold.launch, origin=origin)), program


def _facts(loop: Step, plan: Plan) -> object:
    """All of the loop but its places in the spec."""
    steps = []
    for step in all_steps([loop]):
        operation = step.operation
        own = [
            getattr(operation, each.name)
            for each in fields(operation)
            if each.name not in ("origin", "body", "until", "parts")
        ]
        if isinstance(operation, op.Loop) and (until := operation.until):
            own += [until.done, until.due, until.every, until.must_converge]
        steps.append((step.number, len(step.body), type(operation), operation.origin.name, operation.origin.when, own))
    buffers = [plan.graph.buffers[name] for name in sorted({use.buffer for use in uses(loop.operation)})]
    return steps, [(each.view, each.image, plan.slot_of[each.name]) for each in buffers], plan.graph.variable_roles
