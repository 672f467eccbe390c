"""Every pass, in order: `hoist` for a batch or a stream, `PASSES` for each graph, and `finish_plan` after the build."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from pipeline.diagnostics import Problem
from pipeline.ir.geometry import KernelLimits
from pipeline.ir.graph import Graph
from pipeline.ir.plan import Decision, Plan
from pipeline.planner.blocking import tile_loops
from pipeline.planner.codegen import generate_kernels
from pipeline.planner.draft import Draft
from pipeline.planner.folding import fold_loops
from pipeline.planner.fusion import fuse_kernels
from pipeline.planner.options import Options
from pipeline.planner.schedule.capacity import check_buffer_sizes, overflow, refuse_kept_steps, refuse_overflow
from pipeline.planner.schedule.commands import make_commands
from pipeline.planner.schedule.geometry import size_launches
from pipeline.planner.schedule.lookahead import look_ahead
from pipeline.planner.schedule.memory import assign_slots
from pipeline.planner.schedule.order import order_operations
from pipeline.planner.schedule.steps import make_steps
from pipeline.planner.transforms.constants import keep_constants
from pipeline.planner.transforms.contexts import insert_moves, place_boundaries
from pipeline.planner.transforms.fusion import fuse
from pipeline.planner.transforms.gating import gate_tests
from pipeline.planner.transforms.lets import merge_lets
from pipeline.planner.transforms.liveness import prune
from pipeline.planner.transforms.staging import stage_images, stage_views
from pipeline.support.garbage import no_garbage_collection

if TYPE_CHECKING:
    from pipeline.ir.batch import Batch
    from pipeline.planner.transforms.hoisting import HoistedGraph
    from pipeline.planner.transforms.sweeps import SweepSplit

PassObserver: TypeAlias = Callable[[str, Draft], None]  # given a pass's name, and the draft that it left


class Pass(NamedTuple):
    run: Callable[[Draft], Draft]
    enabled: Callable[[Options], bool] = lambda options: True

    @property
    def name(self) -> str:
        return self.run.__name__


def hoist(graph: Graph, options: Options, changing: Collection[str], carried: tuple[str, ...]) -> HoistedGraph:
    """The pass before planning. Each of the two graphs that it gives is planned by itself."""
    from pipeline.planner.transforms.hoisting import split_graph  # a single run does without it

    return split_graph(graph, set(changing), carried, options.prune)


def share_in_sweeps(graph: Graph, options: Options, batch: Batch | None) -> SweepSplit:
    """The second half of `hoist`, for the graph of each item."""
    from pipeline.planner.transforms.sweeps import SweepSplit, split_by_keys

    return split_by_keys(graph, batch) if batch and options.prune else SweepSplit((), graph)


PASSES = [
    Pass(stage_images),
    Pass(stage_views),
    Pass(prune, lambda options: options.prune),
    Pass(gate_tests, lambda options: options.prune),
    Pass(place_boundaries),
    Pass(fuse, lambda options: options.fuse),
    Pass(merge_lets, lambda options: options.fuse),
    Pass(tile_loops, lambda options: options.fold),
    Pass(fuse_kernels, lambda options: options.fuse and options.overlap),
    Pass(prune, lambda options: options.fuse and options.prune),  # a value that stays in registers needs no zeros
    Pass(insert_moves),
    Pass(generate_kernels),
    Pass(check_buffer_sizes),
    Pass(keep_constants, lambda options: options.repeated and options.prune and not options.memory_first),
    Pass(order_operations),
    Pass(assign_slots),
    Pass(make_steps),
    Pass(look_ahead, lambda options: options.overlap),
    Pass(make_commands),
    Pass(fold_loops, lambda options: options.fold),
]
# The passes from here on trade memory for speed, so they run again if the plan does not fit.
_RETRY_FROM = [one.run for one in PASSES].index(keep_constants)


def make_plan(graph: Graph, options: Options, after_pass: PassObserver | None = None) -> Plan:
    """`after_pass` first sees the graph as it is given, under the name "resolve".

    Raises TooLarge if the graph does not fit on its devices.
    """
    refuse_kept_steps(graph)
    with no_garbage_collection():
        asked, options = options, options.overridden(graph.overrides)
        draft = Draft.of(graph, options).changed(graph.operations, decisions=_tuned_decisions(asked, options))
        if after_pass:
            after_pass("resolve", draft)
        lowered = _run(PASSES[:_RETRY_FROM], draft, after_pass)
        plan = _run(PASSES[_RETRY_FROM:], lowered, after_pass).plan()
        if overflow(plan) is not None and options.reuse:
            lowered = replace(lowered, options=replace(options, memory_first=True))
            plan = _run(PASSES[_RETRY_FROM:], lowered, after_pass).plan()
            plan = replace(plan, warnings=("some overlap was given up so that the buffers fit on the device",))
        refuse_overflow(plan)
        return plan


def _tuned_decisions(asked: Options, tuned: Options) -> list[Decision]:
    changes = {
        "nothing is fused": asked.fuse != tuned.fuse,
        "no loop is folded": asked.fold != tuned.fold,
        "loops of larger launches are folded too": asked.fold_more != tuned.fold_more,
    }
    return [Decision(f"{text}, since `pipeline tune` found that faster") for text, holds in changes.items() if holds]


def finish_plan(
    plan: Plan, limits: Mapping[int, KernelLimits], whole: Container[int] = ()
) -> tuple[Plan, dict[int, Problem]]:
    """The pass after the build, which alone can tell the kernels' `limits`."""
    return size_launches(plan, limits, whole)


def _run(passes: Sequence[Pass], draft: Draft, after_pass: PassObserver | None) -> Draft:
    for one in passes:
        if one.enabled(draft.options):
            draft = one.run(draft)
            if after_pass:
                after_pass(one.name, draft)
    return draft
