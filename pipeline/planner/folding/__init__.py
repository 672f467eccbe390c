"""Folds a loop of small launches into one kernel, which runs many passes with no help from the host."""

from __future__ import annotations

from dataclasses import replace

from pipeline.ir import operations as op
from pipeline.ir.folds import Fold
from pipeline.ir.geometry import KernelLimits
from pipeline.ir.plan import Decision, Plan, Step
from pipeline.planner.draft import Draft
from pipeline.planner.folding import costs
from pipeline.planner.folding.memo import fold_of
from pipeline.planner.linking.refusal import Refusal


def fold_loops(draft: Draft) -> Draft:
    """The steps stay as they are, since the host may take over from the folded kernel at any of them."""
    loops = _loops(draft.steps)
    if not loops:
        return draft
    plan, programs, decisions = draft.plan(), dict(draft.programs), list(draft.decisions)
    folds: dict[int, Fold] = {}

    def visit(step: Step, repeats: int) -> None:
        loop = step.operation
        assert isinstance(loop, op.Loop)
        try:
            costs.check_worth(step, repeats, draft.options.repeated)
            if plan.graph.targets[loop.origin.device].cuts_loops_short:
                raise Refusal("llvmpipe cuts a kernel's loops short after 65,535 passes in all")
            fold, program = fold_of(step, plan, draft.options.fold_more)
        except Refusal as refusal:
            if not loop.origin.merged:  # the last passes of a tiled loop, which are too few to speak of
                decisions.append(Decision(f"{_not_folded(loop.origin)}{refusal}"))
            for inner in _loops(step.body):
                visit(inner, repeats * costs.likely_passes(loop))
            return
        folds[step.number], programs[program.name] = fold, program
        decisions.append(_decision(fold))

    for step in loops:
        visit(step, 1)
    return replace(draft, folds=folds, programs=programs, decisions=tuple(decisions))


def confirm_fold(plan: Plan, number: int, limits: KernelLimits | None) -> Plan:
    """The plan without that fold, if the build shows that it will not do. `limits` is None if it did not build."""
    fold = plan.folds[number]
    origin = fold.launch.origin
    sized = {step: geometry.pieces for step, geometry in plan.geometry.items() if step in fold.assumed}
    if limits is None:
        reason = "the driver could not build its kernel"
    elif (
        limits.largest_group < fold.group_size or limits.local_memory > plan.graph.targets[origin.device].local_mem_size
    ):
        reason = "its kernel is too large for the device"
    elif sized != {step: (piece,) for step, piece in fold.assumed.items()}:
        reason = "its kernels, once built, take other work-groups than were foreseen; give local"
    else:
        return plan
    refused = Decision(f"{_not_folded(origin)}{reason}")
    return replace(
        plan,
        folds={step: kept for step, kept in plan.folds.items() if step != number},
        decisions=tuple(refused if decision == _decision(fold) else decision for decision in plan.decisions),
    )


def why_not_folded(plan: Plan, loop: op.Loop) -> str | None:
    """None if it is folded, or if folding is switched off."""
    start = _not_folded(loop.origin)
    return next((one.text.removeprefix(start) for one in plan.decisions if one.text.startswith(start)), None)


def _not_folded(loop: op.Origin) -> str:
    return f"{loop.name}: not folded, since "


def _decision(fold: Fold) -> Decision:
    how = f"{fold.groups} work-groups that wait for each other" if fold.groups > 1 else "one work-group"
    return Decision(f"{fold.launch.origin.name}: folded into one kernel, run by {how}")


def _loops(steps: tuple[Step, ...]) -> list[Step]:
    return [step for step in steps if isinstance(step.operation, op.Loop)]
