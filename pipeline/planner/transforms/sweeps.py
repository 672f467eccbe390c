"""Split an item's graph by the swept keys that each part depends on, so that items can share the earlier parts."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from pipeline.ir import operations as op
from pipeline.ir.batch import Batch, Item
from pipeline.ir.graph import Graph, Input
from pipeline.ir.usage import uses, variables_read, variables_written


class SharedPart(NamedTuple):
    """Its outputs, which are inputs of all that follows, are the same for any values of the `ignored` keys."""

    graph: Graph
    ignored: frozenset[str]
    inputs: frozenset[str]  # those that only this part loads


class SweepSplit(NamedTuple):
    parts: tuple[SharedPart, ...]
    rest: Graph

    def read_already(self, item: Item, first: Item) -> Iterator[str]:
        """The inputs that the item needs no more, if the items before it have run."""
        for part in self.parts:
            if any(item[key] != first[key] for key in part.ignored):
                yield from part.inputs


def swept_keys(graph: Graph, batch: Batch) -> list[str]:
    """The keys that items may differ in and still share work. The later a key first matters, the later it stands."""
    first_use: dict[str, int] = {}
    for position, operation in enumerate(graph.operations):
        if not isinstance(operation, op.Let):
            first_use = dict.fromkeys(variables_read(operation), position) | first_use
    in_paths = {key for stream in batch.inputs.values() if stream.path for key in stream.path.keys}
    sweeps = [name for name, key in batch.keys.items() if key.kind == "sweep" and len(key.values) > 1]
    free = [name for name in sweeps if name not in in_paths and name not in batch.fixed]
    return sorted(free, key=lambda name: first_use.get(name, len(graph.operations)))


def split_by_keys(graph: Graph, batch: Batch) -> SweepSplit:
    keys = swept_keys(graph, batch)
    if batch.carried:  # the items keep their order, so only the last keys repeat anything
        written = list(batch.keys)
        keys = next(written[at:] for at in range(len(written) + 1) if set(written[at:]) <= set(keys))
    parts = []
    for level in range(len(keys)):
        ignored = frozenset(keys[level:])
        steady, rest = _separated(graph, ignored, batch.carried)
        if not any(isinstance(operation, op.Launch | op.Compute | op.Loop) for operation in steady):
            continue
        needed = {use.buffer for operation in rest for use in uses(operation)}
        results = dict.fromkeys(
            use.buffer for step in steady for use in uses(step) if use.writes and use.buffer in needed
        )
        ends = {name: (op.Origin(name, graph.buffers[name].place), graph.buffers[name].view, name) for name in results}
        part = replace(graph, operations=(*steady, *(op.Download(*end) for end in ends.values())))
        parts.append(SharedPart(part, ignored, frozenset(step.data for step in steady if isinstance(step, op.Upload))))
        graph = replace(
            graph,
            operations=(*(op.Upload(*end) for end in ends.values()), *rest),
            data={**graph.data, **dict.fromkeys(results, Input(None))},
        )
    return SweepSplit(tuple(parts), graph)


def _separated(
    graph: Graph, keys: Collection[str], carried: Collection[str]
) -> tuple[list[op.Operation], list[op.Operation]]:
    """The operations that do not depend on the keys, and the others. A `let` may be in both."""
    steady: list[op.Operation] = []
    rest: list[op.Operation] = []
    starts: dict[str, op.Operation] = {}  # a buffer's first contents move only with what uses them
    written, touched, changing, seen = set(carried), set(carried), set(keys), set[str]()
    shown = _variables_shown(graph)
    for operation in graph.operations:
        used, sets = uses(operation), variables_written(operation)
        is_free = not any(use.buffer in (touched if use.writes else written) for use in used)
        is_steady = is_free and changing.isdisjoint(variables_read(operation) | sets) and _may_move(operation, graph)
        if isinstance(operation, op.Loop) and not sets.isdisjoint(shown[operation]):
            is_steady = False
        is_start = isinstance(operation, op.Upload | op.Fill) and operation.view.buffer not in seen
        seen.update(use.buffer for use in used)
        if is_steady and is_start:
            starts[used[0].buffer] = operation
            rest.append(operation)
            continue
        if is_steady:
            steady += [*(starts.pop(use.buffer) for use in used if use.buffer in starts), operation]
        else:
            changing.update(sets)
        if not is_steady or isinstance(operation, op.Let):
            rest.append(operation)
            written.update(use.buffer for use in used if use.writes)
            touched.update(use.buffer for use in used)
    moved = {operation for operation in steady if not isinstance(operation, op.Let)}
    return steady, [operation for operation in rest if operation not in moved]


def _variables_shown(graph: Graph) -> dict[op.Operation, set[str]]:
    """For each loop, the variables that anything else uses. Those cannot cross from one part to another."""
    rows = {step.rows for step in graph.operations if isinstance(step, op.Download) and step.rows}
    read = {step: names for step in graph.operations if (names := variables_read(step))}
    loops = [step for step in graph.operations if isinstance(step, op.Loop)]
    return {loop: rows.union(*(names for step, names in read.items() if step is not loop)) for loop in loops}


def _may_move(operation: op.Operation, graph: Graph) -> bool:
    """What has an effect of its own happens for every item."""
    for part in op.flatten([operation]):
        if isinstance(part, op.HostCall | op.Download | op.Check) or part.origin.after:
            return False
        if isinstance(part, op.Launch):
            source = graph.programs[part.program].source
            if source is None or "printf" in source.text:
                return False
    return True
