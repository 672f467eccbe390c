"""A plan for each of several devices, so alike that any of them can take any tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pipeline.diagnostics import TooLarge
from pipeline.engine.machines import device_label
from pipeline.ir.graph import Graph, Tabulated
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine
from pipeline.tiles.opening import room_for
from pipeline.tiles.planning.plans import TiledPlan, plan_tiles
from pipeline.tiles.planning.room import Room
from pipeline.tiles.running.crews import Member
from pipeline.tiles.running.outline import outline_of

Resolver = Callable[[OpenCLMachine], Graph]  # with `keeps_steps`


def members_of(
    machines: Sequence[OpenCLMachine], resolve: Resolver, options: Options, tell: Callable[[str], None]
) -> list[Member]:
    """The tiles fit the smallest device. One that cannot go by the first one's plan is left out."""
    graphs = list(map(resolve, machines))
    rooms = [Room.of(graph, {}) for graph in graphs]
    memory = min(room.memory for room in rooms)
    for number, machine in enumerate(machines):
        if rooms[number].memory > memory:
            machine.memory_limit = memory  # library steps choose their ways by it
            graphs[number] = resolve(machine)
    largest, is_cpu = min(room.largest_buffer for room in rooms), any(room.is_cpu for room in rooms)
    room = room_for(graphs[0], {})._replace(largest_buffer=min(largest, memory), is_cpu=is_cpu)
    members = [Member(machines[0], plan_tiles(graphs[0], options, room))]
    for machine, graph in zip(machines[1:], graphs[1:], strict=True):
        plan = plan_with_outline(graph, options, room, outline_of(members[0].plan))
        if plan and can_share_stores(plan, members[0].plan):
            members.append(Member(machine, plan))
        else:
            label = device_label(machine, len(machines))
            tell(f"note: {label} is left out, since it would cut the work differently from the first device")
    return members


def plan_with_outline(graph: Graph, options: Options, room: Room, outline: str) -> TiledPlan | None:
    try:
        plan = plan_tiles(graph, options, room)
    except TooLarge:
        return None
    return plan if outline_of(plan) == outline else None


def can_share_stores(plan: TiledPlan, other: TiledPlan) -> bool:
    """Stores go by names, and give the tables that were made for their own plan's device."""

    def contents(graph: Graph) -> object:
        buffers = [(name, buffer.element, buffer.shape) for name, buffer in graph.buffers.items()]
        return buffers, [(name, data) for name, data in graph.data.items() if isinstance(data, Tabulated)]

    return contents(plan.graph) == contents(other.graph)
