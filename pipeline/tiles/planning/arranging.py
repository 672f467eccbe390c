"""Group the tasks into stages. A sweep takes tasks for as long as they can be cut together, at a bearable halo."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.tiles.planning.dataflow import Dataflow, Node, Version
from pipeline.tiles.planning.room import Room
from pipeline.tiles.planning.sizing import Cores, Sizer, Sizing, device_cost

# Another sweep costs a write and a read of everything. That is worth it only to spare about as much work done twice.
_BEARABLE_ON_GPU, _BEARABLE_ON_CPU = 2.0, 1.5
_MOST_RECOMPUTED = 32  # tasks for one buffer
_MOST_IN_A_SWEEP = 256
_STEP_SCRATCH = 3  # copies of its source that a library step is taken to need


class Group(NamedTuple):
    """Tasks that are all cut, or all run whole. Contents that none of them makes are `loads`."""

    nodes: tuple[Node, ...]
    loads: tuple[Version, ...]
    goals: tuple[Version, ...]


def whole_bytes(nodes: Collection[Node], buffers: Mapping[str, Buffer]) -> int:
    """At most, if they run uncut."""
    steps = [node for node in nodes if isinstance(node.operation, op.StepUse)]
    scratch = max((buffers[name].nbytes for node in steps for name in node.buffers), default=0)
    return (
        sum(buffers[name].nbytes for name in {name for node in nodes for name in node.buffers})
        + _STEP_SCRATCH * scratch
    )


def arranged(flow: Dataflow, buffers: Mapping[str, Buffer], room: Room, memory: float) -> list[Group]:
    """Each task that is to be cut must fit in `memory` by itself."""
    arranger = _Arranger(flow, buffers, room, memory)
    done = 0
    while done < len(flow.nodes):
        following = flow.nodes[done : done + arranger.stride]
        if not arranger.takes_together(following):
            for node in following:
                (arranger.add_cut if node.cuttable else arranger.add_whole)(node)
        done += len(following)
    arranger.close_sweep()
    arranger.close_sweep()
    return _with_goals(arranger.groups, flow)


def loads_of(nodes: Sequence[Node], flow: Dataflow) -> tuple[Version, ...]:
    """Zeros are made on the device."""
    made = {version for node in nodes for version in node.writes}
    read = dict.fromkeys(version for node in nodes for version in node.reads if version not in made)
    return tuple(version for version in read if not flow.is_zeros(version))


def needed_for(nodes: Sequence[Node], goals: Collection[Version], roots: Collection[Node]) -> tuple[Node, ...]:
    live, kept = set(goals), []
    for node in reversed(nodes):
        if node in roots or not live.isdisjoint(node.writes):
            live.update(node.reads)
            kept.append(node)
    return tuple(reversed(kept))


def _with_goals(groups: list[list[Node]], flow: Dataflow) -> list[Group]:
    """Contents are stored by the first group that makes them, if a later one loads them."""
    homes = {node: number for number, nodes in reversed(list(enumerate(groups))) for node in nodes}
    needed = {flow.stored_as(version) for _, version in flow.outputs}
    found = []
    for number, nodes in reversed(list(enumerate(groups))):
        goals = tuple(each for node in nodes if homes[node] == number for each in node.writes if each in needed)
        if kept := needed_for(nodes, goals, {node for node in nodes if node.always_runs}):
            found.append(Group(kept, loads_of(kept, flow), goals))
            needed.update(map(flow.stored_as, found[-1].loads))
    return found[::-1]


class _Arranger:
    """Whole tasks go before the open sweep, unless they must wait for it."""

    def __init__(self, flow: Dataflow, buffers: Mapping[str, Buffer], room: Room, memory: float) -> None:
        self._flow, self._buffers, self._room, self._memory = flow, buffers, room, memory
        self.groups: list[list[Node]] = []
        self._before: list[Node] = []
        self._sweep: list[Node] = []
        self._after: list[Node] = []
        self._cores: Cores = ()
        self._bearable = 0.0
        self._writers = {version: node for node in flow.nodes for version in node.writes}
        self._last_readers = {flow.stored_as(version): node.number for node in flow.nodes for version in node.reads}
        self._stored = {flow.stored_as(version) for _, version in flow.outputs}  # whatever is recomputed
        self._set_at: dict[str, int] = {}  # the latest task to set each variable

    @property
    def stride(self) -> int:
        """How many tasks to try at once. Each try looks at the whole sweep, which an unrolled loop makes long."""
        return max(1, min(len(self._sweep) // 4, _MOST_IN_A_SWEEP - len(self._sweep)))

    def takes_together(self, nodes: Sequence[Node]) -> bool:
        """Add them to the open sweep, if they need nothing from outside it and do not raise what is bearable."""
        if len(nodes) < 2:
            return False
        at_hand = {version for each in (*self._sweep, *nodes) for version in each.writes}
        at_hand.update(version for each in self._sweep for version in each.reads)
        if any(
            not node.cuttable or not at_hand.issuperset(node.reads) or self._waits_for(node, self._after)
            for node in nodes
        ):
            return False
        if any(self._flow.stored_as(version) != version for node in nodes for version in node.reads):
            return False
        sizing = self._sizing([*self._sweep, *nodes], nodes[-1])
        if sizing is None or sizing.repetition > self._bearable:
            return False
        self._sweep, self._cores = [*self._sweep, *nodes], sizing.cores
        return True

    def add_whole(self, node: Node) -> None:
        (self._after if self._waits_for(node, [*self._sweep, *self._after]) else self._before).append(node)
        self._stored.update(map(self._flow.stored_as, node.reads))
        self._set_at |= dict.fromkeys(node.variables_written, node.number)

    def add_cut(self, node: Node) -> None:
        viewed = {base for version in node.reads if (base := self._flow.stored_as(version)) != version}
        if self._waits_for(node, self._after) or any(self._writers.get(base) in self._sweep for base in viewed):
            self.close_sweep()
        if not self._takes(node):
            self.close_sweep()
            taken = self._takes(node)
            assert taken
        self._stored.update(map(self._flow.stored_as, loads_of(self._sweep, self._flow)))

    def close_sweep(self) -> None:
        group: list[Node] = []
        for node in self._before:
            if not group or whole_bytes([*group, node], self._buffers) > self._memory:
                self.groups.append(group := [])
            group.append(node)
        if self._sweep:
            self.groups.append(self._sweep)
        self._before, self._sweep, self._after, self._cores = self._after, [], [], ()

    def _waits_for(self, node: Node, others: Sequence[Node]) -> bool:
        reads = set(map(self._flow.stored_as, node.reads))
        return any(
            not reads.isdisjoint(other.writes)
            or not node.variables_written.isdisjoint(other.variables_read | other.variables_written)
            or not node.variables_read.isdisjoint(other.variables_written)
            or (_calls_python(node) and _calls_python(other))
            for other in others
        )

    def _takes(self, node: Node) -> bool:
        """Add it to the open sweep if that is bearable, with the tasks whose results are cheaper to make again."""
        again = self._recomputed(node)
        if not self._sweep:
            self._bearable = _BEARABLE_ON_CPU if self._room.is_cpu else _BEARABLE_ON_GPU
        for added in ([*again, node], [node]) if again else ([node],):
            nodes = sorted([*self._sweep, *added], key=attrgetter("number"))
            if len(nodes) <= _MOST_IN_A_SWEEP and self._is_bearable(nodes, node):
                self._sweep = nodes
                return True
        return False

    def _sizing(self, nodes: list[Node], newest: Node) -> Sizing | None:
        made = (version for node in nodes for version in node.writes)
        goals = [each for each in made if each in self._stored or self._last_readers.get(each, 0) > newest.number]
        sizer = Sizer(nodes, loads_of(nodes, self._flow), goals, self._buffers, self._room)
        sizing = sizer.again(self._cores, self._memory)
        return sizer.best(self._memory) if sizing is None or sizing.repetition > self._bearable else sizing

    def _is_bearable(self, nodes: list[Node], newest: Node) -> bool:
        if (sizing := self._sizing(nodes, newest)) is None:
            return len(nodes) == 1
        if sizing.repetition > self._bearable:
            # A halo that is wide by itself is no reason to part with the tasks around it.
            alone = alone_in_a_sweep(newest, self._flow, self._buffers, self._room).best(self._memory)
            bearable = 1.25 * (alone.repetition if alone else 0)
            if sizing.repetition > bearable and len(nodes) > 1:
                return False
            self._bearable = max(self._bearable, bearable)
        self._cores = sizing.cores
        return True

    def _recomputed(self, node: Node) -> list[Node]:
        at_hand = {version for each in self._sweep for version in (*each.reads, *each.writes)}
        chosen: dict[Node, None] = {}
        for version in node.reads:
            if version not in at_hand and (found := self._ancestry(version, at_hand)):
                cost, nodes = found
                if cost < 2 * self._buffers[version.buffer].nbytes:
                    chosen |= dict.fromkeys(nodes)
                    at_hand.update(version for each in nodes for version in (*each.reads, *each.writes))
        return [each for each in chosen if each not in self._sweep]

    def _ancestry(self, wanted: Version, at_hand: Collection[Version]) -> tuple[float, list[Node]] | None:
        """The tasks that make it from what is stored anyway, and their cost in bytes that are read or written."""
        cost, nodes, pending = 0.0, [], [wanted]
        for version in pending:
            writer, nbytes = self._writers.get(version), self._buffers[version.buffer].nbytes
            if writer is None or version in self._stored:
                cost += 0 if self._flow.is_zeros(version) else nbytes
            elif not self._can_repeat(writer):
                cost += 2 * nbytes
            elif writer not in nodes:
                assert writer.cuttable is not None
                nodes.append(writer)
                touched = sum(self._buffers[name].nbytes for name in writer.buffers)
                cost += writer.cuttable.effort * touched * device_cost(self._room)
                pending += [read for read in writer.reads if read not in at_hand and read not in pending]
            if len(nodes) > _MOST_RECOMPUTED:
                return None
        return cost, nodes

    def _can_repeat(self, node: Node) -> bool:
        if node.cuttable is None or node.always_runs or any(each.withholds for each in node.cuttable.directions):
            return False
        return all(self._set_at.get(name, -1) < node.number for name in node.variables_read)


def alone_in_a_sweep(node: Node, flow: Dataflow, buffers: Mapping[str, Buffer], room: Room) -> Sizer:
    return Sizer([node], loads_of([node], flow), node.writes, buffers, room)


def _calls_python(node: Node) -> bool:
    return any(isinstance(operation, op.HostCall) for operation in op.flatten([node.operation]))
