"""The plan of a tiled run: stages whose own plans are each known to fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.diagnostics import Note, Problem, TooLarge, size_text
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph, Input
from pipeline.ir.plan import Plan
from pipeline.ir.usage import uses
from pipeline.planner import Options, make_plan
from pipeline.tiles.cuttable import CannotCut, Surroundings
from pipeline.tiles.planning.arranging import Group, arranged
from pipeline.tiles.planning.choosing import DoesNotFit, chosen_flow
from pipeline.tiles.planning.dataflow import Dataflow
from pipeline.tiles.planning.room import Room
from pipeline.tiles.planning.sizing import IN_FLIGHT, Sizer
from pipeline.tiles.planning.stages import UNCUT, Stage, TileGraph
from pipeline.tiles.tasks import cuttable_of

# Tasks are grouped by an estimate of their memory. Where that proves too low, they are grouped for less.
_TRUST = (1.0, 0.6, 0.3)
_MOST_RESIZINGS = 8
_SEARCH_STEP, _MOST_SEARCHED = 1.25, 40


@dataclass(frozen=True)
class TiledPlan:
    graph: Graph  # at its true sizes
    flow: Dataflow
    stages: Sequence[Stage]
    room: Room
    options: Options
    device_bytes: int

    @property
    def tile_count(self) -> int:
        """Of the sweep that has the most."""
        return max((stage.tile_count for stage in self.stages), default=1)

    @property
    def sweep_count(self) -> int:
        return sum(len(stage.needed_visits) for stage in self.stages if stage.cuts)

    def busiest_plan(self) -> Plan:
        """That of one tile, in the sweep with the most tasks."""
        if not self.stages:
            return make_plan(replace(self.graph, operations=()), self.options)
        stage = max(self.stages, key=lambda stage: (bool(stage.cuts), len(stage.group.nodes)))
        return make_plan(stage.tile_graph(self.graph, self.flow, stage.needed_visits[0]).graph, self.options_for(stage))

    def options_for(self, stage: Stage) -> Options:
        return _options_for(stage, self.options)


def plan_tiles(graph: Graph, options: Options, room: Room) -> TiledPlan:
    """For a graph that was resolved with `keeps_steps`. Raises TooLarge for a task that cannot be made to fit."""
    try:
        return _plan(graph, options, room)
    except DoesNotFit as error:
        raise _refusal(error, graph, options, room) from None


def _plan(graph: Graph, options: Options, room: Room) -> TiledPlan:
    misfit = None
    for trust in _TRUST:
        try:
            whole, flow = chosen_flow(graph, room, room.memory * trust)
        except DoesNotFit as error:
            raise misfit or error from None
        groups = arranged(flow, whole.buffers, room, room.memory * trust)
        try:
            fitted = [_fitted(whole, flow, groups, number, options, room) for number in range(len(groups))]
        except DoesNotFit as error:
            misfit = misfit or error
        else:
            stages, nbytes = [stage for stage, _ in fitted], max((nbytes for _, nbytes in fitted), default=0)
            return TiledPlan(whole, flow, stages, room, options, nbytes)
    assert misfit is not None
    raise misfit


def _fitted(
    whole: Graph, flow: Dataflow, groups: Sequence[Group], number: int, options: Options, room: Room
) -> tuple[Stage, int]:
    """The stage, and the device memory that it takes."""
    group, memory, needed = groups[number], float(room.memory), room.memory
    is_whole = group.nodes[0].cuttable is None
    sizer = None if is_whole else Sizer(group.nodes, group.loads, group.goals, whole.buffers, room)
    may_fold = not is_whole or not _hands_on_loop_variables(group, groups[number + 1 :], flow)
    for _ in range(1 if is_whole else _MOST_RESIZINGS):
        if (sizing := sizer.best(memory) if sizer else UNCUT) is None:
            break
        stage = Stage(group, sizing, may_fold)
        needed = max(_device_bytes(stage, stage.tile_graph(whole, flow, n), options, room) for n in stage.needed_visits)
        if needed <= room.memory:
            return stage, needed
        memory *= min(0.9, room.memory / needed)
    largest = max(group.nodes, key=lambda node: sum(whole.buffers[name].nbytes for name in node.buffers))
    if not is_whole:
        raise DoesNotFit(largest.operation, CannotCut("even its smallest tile, with the halo, is too large"), needed)
    try:
        if isinstance(largest.operation, op.Launch | op.HostCall | op.Loop | op.StepUse):
            cuttable_of(largest.operation, Surroundings(whole.buffers, whole.programs, whole.targets))
    except CannotCut as cause:
        raise DoesNotFit(largest.operation, cause, needed) from None
    raise DoesNotFit(largest.operation, CannotCut("it needs its buffers whole"), needed)


def _hands_on_loop_variables(group: Group, later: Sequence[Group], flow: Dataflow) -> bool:
    written = {name for node in group.nodes if isinstance(node.operation, op.Loop) for name in node.variables_written}
    if not written:
        return False
    read = (name for each in later for node in each.nodes for name in node.variables_read)
    return not written.isdisjoint([*read, *(download.rows for download, _ in flow.outputs)])


def _options_for(stage: Stage, options: Options) -> Options:
    return replace(options, fold=options.fold and stage.may_fold, repeated=bool(stage.cuts))


def _device_bytes(stage: Stage, work: TileGraph, options: Options, room: Room) -> int:
    """With the tiles that are on their way in and out."""
    if not work.graph.operations:
        return 0
    limits = {"global_mem_size": room.memory, "max_allocation": room.largest_buffer}
    graph = replace(work.graph, targets={name: replace(old, **limits) for name, old in work.graph.targets.items()})  # type: ignore[arg-type]
    try:
        plan = make_plan(graph, _options_for(stage, options))
    except TooLarge as error:
        return max(error.needed or 0, room.memory * 3 // 2)
    return plan.device_bytes + (_in_flight(stage, work, plan) if stage.cuts else 0)


def _in_flight(stage: Stage, work: TileGraph, plan: Plan) -> int:
    nbytes = 0
    for operation in plan.graph.operations:
        if isinstance(operation, op.Upload | op.Download):
            name = operation.view.buffer
            slot, own = plan.slots[plan.slot_of[name]], plan.graph.buffers[name].nbytes
            if isinstance(operation, op.Download):
                nbytes += slot.nbytes * (IN_FLIGHT - (not slot.constant))
            elif version := work.loads.get(operation.data):
                is_cut = any(version.buffer in cut.axes for cut in stage.cuts)
                nbytes += own * ((IN_FLIGHT if is_cut else 1) - slot.constant)  # a constant slot is lent its memory
            elif isinstance(work.graph.data[operation.data], Input):
                nbytes += own * (IN_FLIGHT - slot.constant)
    return nbytes


def _refusal(error: DoesNotFit, graph: Graph, options: Options, room: Room) -> TooLarge:
    operation, cause = error.operation, error.cause
    device = min(graph.targets.values(), key=lambda target: target.global_mem_size).name
    sizes = [graph.buffers[use.buffer].nbytes for use in uses(operation) if use.buffer in graph.buffers]
    if error.needed <= room.memory and room.largest_buffer < min(room.memory, max(sizes, default=0)):
        lack = f"the largest buffer on {device} is {size_text(room.largest_buffer)}"
        remedies = [f"choose a device that can hold a buffer of {size_text(max(sizes))}"]
    else:
        lack = f"only {size_text(room.memory)} of {device} can be used"
        enough = _enough_memory(graph, options, room)
        remedies = [f"{size_text(enough)} of device memory would do"] if enough else []
    remedies.append(cause.remedy or "use smaller data")
    message = f'{lack}, and the task "{operation.origin.name}" cannot be cut into tiles that fit: {cause.reason}'
    notes = [Note(cause.location, "because of this")] if cause.location else []
    problem = Problem("device-memory", message, "; or ".join(remedies), notes=notes)
    return TooLarge([problem.at(operation.origin.place)])


def _enough_memory(graph: Graph, options: Options, room: Room) -> int | None:
    """A round amount with which it has been seen to plan."""
    memory = room.memory
    for _ in range(_MOST_SEARCHED):
        memory = _rounded_up(int(memory * _SEARCH_STEP) + 1)
        try:
            _plan(graph, options, room._replace(memory=memory, largest_buffer=memory))
        except DoesNotFit as error:
            if not error.cause.reason.startswith("even its smallest tile"):
                memory = max(memory, int(error.needed / _SEARCH_STEP))
        else:
            return memory
    return None


def _rounded_up(nbytes: int) -> int:
    """To a whole number of the unit that messages give it in."""
    unit = 1 << (max(nbytes, 1).bit_length() - 1) // 10 * 10
    return nbytes + -nbytes % unit
