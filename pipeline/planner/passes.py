"""The passes, in order."""

from __future__ import annotations

from dataclasses import replace

from pipeline.ir.graph import Graph
from pipeline.ir.plan import Plan
from pipeline.pauses import no_garbage_collection
from pipeline.planner.codegen import generate_kernels
from pipeline.planner.draft import Draft
from pipeline.planner.options import Options
from pipeline.planner.schedule.capacity import check_buffer_sizes, overflow, refuse_overflow
from pipeline.planner.schedule.lookahead import look_ahead
from pipeline.planner.schedule.memory import assign_slots
from pipeline.planner.schedule.order import schedule
from pipeline.planner.schedule.steps import make_steps
from pipeline.planner.transforms.constants import keep_constants
from pipeline.planner.transforms.contexts import insert_moves, place_boundaries
from pipeline.planner.transforms.fusion import fuse
from pipeline.planner.transforms.gating import gate_tests
from pipeline.planner.transforms.lets import merge_lets
from pipeline.planner.transforms.liveness import prune
from pipeline.planner.transforms.staging import stage_images, stage_views


def make_plan(graph: Graph, options: Options) -> Plan:
    """Raises SpecError if the graph does not fit on its devices."""
    with no_garbage_collection():
        draft = Draft.of(graph)
        draft = stage_images(draft)
        draft = stage_views(draft)
        if options.prune:
            draft = prune(draft)
            draft = gate_tests(draft)
        draft = place_boundaries(draft)
        if options.fuse:
            draft = fuse(draft)
            draft = merge_lets(draft)
        if options.fuse and options.prune:
            draft = prune(draft)  # a value that now stays in registers needs no zeros
        draft = insert_moves(draft)
        draft = generate_kernels(draft)
        check_buffer_sizes(draft)

        plan = _arrange(graph, draft, options, memory_first=False)
        if overflow(plan) is not None and options.reuse:
            plan = _arrange(graph, draft, options, memory_first=True)
            plan = replace(plan, warnings=("some overlap was given up so that the buffers fit on the device",))
        refuse_overflow(plan)
        return plan


def _arrange(source: Graph, draft: Draft, options: Options, memory_first: bool) -> Plan:
    """Order the operations, and give them memory, waits and lanes. `memory_first` puts memory before overlap."""
    if options.repeated and options.prune and not memory_first:
        draft = keep_constants(draft)
    draft = schedule(draft, reorder=options.overlap and not memory_first)
    slots, slot_of = assign_slots(draft, share=options.reuse, memory_first=memory_first or not options.overlap)
    steps, lanes = make_steps(draft, slot_of, options.overlap)
    plan = Plan(source, draft.graph(source), steps, lanes, slots, slot_of, draft.decisions)
    return look_ahead(plan) if options.overlap else plan
