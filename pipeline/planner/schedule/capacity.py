"""Refuse what a device cannot hold. NVIDIA accepts such a buffer, and fails later with no explanation."""

from __future__ import annotations

from collections import Counter
from itertools import accumulate

from pipeline.diagnostics import Problem, TooLarge, listing, size_text
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph
from pipeline.ir.plan import Plan
from pipeline.ir.target import Target
from pipeline.ir.usage import uses
from pipeline.planner.analysis.lifetimes import lifetimes
from pipeline.planner.draft import Draft
from pipeline.support.limits import STEP_ELEMENTS

_TILES = "`run` and `test` work on such data in tiles; for anything else, use smaller data"


def refuse_kept_steps(graph: Graph) -> None:
    """The resolver keeps a library step as one if its kernels cannot index so many elements."""
    for use in (each for each in op.flatten(graph.operations) if isinstance(each, op.StepUse)):
        name, view = max(use.inputs, key=lambda pair: pair[1].span[1])
        message = f"std:{use.origin.step} takes up to {STEP_ELEMENTS:,} elements at once, but {name} has {view.size:,}"
        raise TooLarge([Problem("limit", message, _TILES).at(use.origin.place)])


def check_buffer_sizes(draft: Draft) -> Draft:
    problems = {}
    for operation in op.flatten(draft.operations):
        target = draft.targets[operation.origin.device]
        for buffer in () if isinstance(operation, op.Loop) else (draft.buffers[use.buffer] for use in uses(operation)):
            if buffer.nbytes > target.max_allocation:
                message = (
                    f'"{buffer.name}" takes {size_text(buffer.nbytes)} ({buffer.element} {list(buffer.shape)}), '
                    f"but the largest buffer on {target.name} is {size_text(target.max_allocation)}"
                )
                remedy = "make it smaller, use a narrower dtype, or choose another device"
                problems[buffer.name] = Problem("device-memory", message, remedy).at(buffer.place)
    if problems:
        raise TooLarge(problems.values())
    return draft


def overflow(plan: Plan) -> Target | None:
    """A device that cannot hold the slots of its context."""
    needed: Counter[int] = Counter()
    for slot in plan.slots:
        needed[slot.context] += slot.nbytes
    return next(
        (target for target in plan.graph.targets.values() if needed[target.context] > target.global_mem_size), None
    )


def refuse_overflow(plan: Plan) -> None:
    target = overflow(plan)
    if target is None:
        return
    buffers = plan.graph.buffers
    operations, lives = lifetimes(plan.graph.operations)
    lives = {name: life for name, life in lives.items() if plan.slots[plan.slot_of[name]].context == target.context}
    changes = [0] * (len(operations) + 1)
    for name, life in lives.items():
        changes[life.start] += buffers[name].nbytes
        changes[life.stop + 1] -= buffers[name].nbytes
    held = list(accumulate(changes))
    peak = held.index(max(held))
    live = [buffers[name] for name, life in lives.items() if life.start <= peak <= life.stop]
    live.sort(key=lambda buffer: -buffer.nbytes)
    needed = sum(slot.nbytes for slot in plan.slots if slot.context == target.context)
    message = (
        f"the buffers need {size_text(needed)}, but {target.name} has {size_text(target.global_mem_size)}; "
        f'at the peak, in "{operations[peak].origin.name}", these are live: '
        + listing(f"{buffer.name} ({size_text(buffer.nbytes)})" for buffer in live)
    )
    problem = Problem("device-memory", message, "make them smaller, use narrower dtypes, or choose another device")
    error = TooLarge([problem.at(operations[peak].origin.place)])
    error.needed = needed
    raise error
