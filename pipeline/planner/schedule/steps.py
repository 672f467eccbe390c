"""Turn ordered operations into the plan's steps."""

from __future__ import annotations

from dataclasses import replace

from pipeline.ir.plan import Step
from pipeline.planner.draft import Draft
from pipeline.planner.schedule.lanes import assign_lanes
from pipeline.planner.schedule.waits import PendingStep, find_waits, numbered


def make_steps(draft: Draft) -> Draft:
    every: list[PendingStep] = []
    top = numbered(draft.operations, every)
    find_waits(draft, every, top)
    lanes = assign_lanes(draft, every)
    return replace(draft, steps=tuple(map(_frozen, top)), lanes=lanes)


def _frozen(node: PendingStep) -> Step:
    body = tuple(map(_frozen, node.body))
    return Step(node.number, node.operation, node.lane, tuple(node.waits), tuple(node.later_waits), body)
