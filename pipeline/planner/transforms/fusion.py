"""Fuse compute statements over the same shape into one kernel.

A statement joins the statements that feed it, or that read what it reads, where no other operation has to
run between them. In the kernel each work-item carries out the statements in order, so whatever two of them
share, with one writing it, must be the very same view.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from pipeline.ir import operations as op
from pipeline.ir.plan import Decision
from pipeline.planner.analysis.hazards import HazardTracker, all_uses
from pipeline.planner.analysis.statement_views import StatementViews
from pipeline.planner.draft import Block, Draft, each_block
from pipeline.planner.transforms.liveness import drop_dead_stores

_MOST_STATEMENTS = 64


@dataclass(eq=False)
class _FusionGroup:
    members: list[tuple[int, op.Operation]]
    position: int
    is_open: bool = True  # nothing outside depends on it yet, so it can still move down
    touched: StatementViews = field(default_factory=StatementViews)
    axes: set[tuple[int, ...] | None] = field(default_factory=set)  # of its reductions: one kernel has one choice

    @staticmethod
    def of(number: int, operation: op.Operation) -> _FusionGroup:
        statements = operation.statements if isinstance(operation, op.Compute) else ()
        axes = {statement.axes for statement in statements if statement.reduction}
        return _FusionGroup([(number, operation)], number, touched=StatementViews.of(statements), axes=axes)

    def can_take(self, other: _FusionGroup) -> bool:
        ours, theirs = self.members[0][1], other.members[0][1]
        return (
            isinstance(ours, op.Compute)
            and isinstance(theirs, op.Compute)
            and (ours.shape, ours.origin.when, ours.origin.device)
            == (theirs.shape, theirs.origin.when, theirs.origin.device)
            and len(self.members) + len(other.members) <= _MOST_STATEMENTS
            and len(self.axes | other.axes) <= 1
            and self.touched.can_join(other.touched)
        )

    def take(self, other: _FusionGroup) -> None:
        self.members = sorted(self.members + other.members, key=lambda member: member[0])
        self.touched.take(other.touched)
        self.axes |= other.axes


def fuse(draft: Draft) -> Draft:
    decisions: list[Decision] = []
    operations = each_block(draft.operations, lambda block: [_fused(group, decisions) for group in _groups(block)])
    return drop_dead_stores(draft.changed(operations, decisions=decisions)) if decisions else draft


def _groups(block: Block) -> list[_FusionGroup]:
    """The block's operations in groups, in an order that keeps every hazard. All but statements stay alone."""
    if sum(isinstance(operation, op.Compute) for operation in block) < 2:
        return [_FusionGroup([member], member[0]) for member in enumerate(block)]
    tracker = HazardTracker()
    group_of: dict[int, _FusionGroup] = {}
    last_user: dict[str, int] = {}
    for number, operation in enumerate(block):
        earlier = tracker.visit(number, all_uses(operation), operation.origin)
        feeders = _latest_first([group_of[node] for node in earlier])
        group = _FusionGroup.of(number, operation)
        buffers = {view.buffer for view in group.touched.views}
        siblings = [group_of[last_user[name]] for name in buffers if name in last_user]
        last_user.update(dict.fromkeys(buffers, number))

        joined = []
        for candidate in _latest_first(feeders + siblings):
            if candidate.is_open and group.can_take(candidate):
                group.take(candidate)
                joined.append(candidate)
        if not joined and feeders and feeders[0].can_take(group):
            # Its latest feeder cannot move down to it, so it moves up.
            feeders[0].take(group)
            group = feeders[0]
        for feeder in feeders:
            feeder.is_open = feeder.is_open and feeder is group
        group_of.update(dict.fromkeys((member for member, _ in group.members), group))
    return _latest_first(list(group_of.values()))[::-1]


def _latest_first(groups: list[_FusionGroup]) -> list[_FusionGroup]:
    return sorted(set(groups), key=lambda group: -group.position)


def _fused(group: _FusionGroup, decisions: list[Decision]) -> op.Operation:
    if len(group.members) == 1:
        return group.members[0][1]
    computes = [operation for _, operation in group.members if isinstance(operation, op.Compute)]
    origin = op.merged_origin([compute.origin for compute in computes])
    statements = tuple(statement for compute in computes for statement in compute.statements)
    decisions.append(Decision(f"{origin.name}: {len(statements)} statements are fused into one kernel"))
    return op.Compute(origin, computes[0].shape, statements)
