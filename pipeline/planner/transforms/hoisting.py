"""Split a batch's graph into what is the same for every item, which runs once, and the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass, replace

from pipeline.ir import operations as op
from pipeline.ir.graph import Graph, Input
from pipeline.ir.usage import uses, variables_read


@dataclass(frozen=True)
class HoistedGraph:
    """Each output of `once` is an input of `each`. A carried buffer is an output of `each` as well."""

    once: Graph
    each: Graph
    shared: tuple[str, ...]
    # Of the shared buffers that are just as they were loaded: equal only where the contents are, in any graph.
    sources: Mapping[str, Hashable]

    def once_without(self, known: Container[str]) -> Graph:
        """`once`, for a caller who has some of its outputs, and gives them as inputs."""
        kept = (step for step in self.once.operations if not (isinstance(step, op.Download) and step.output in known))
        return replace(self.once, operations=tuple(kept))


def split_graph(graph: Graph, changing: set[str], carried: tuple[str, ...], hoist: bool = True) -> HoistedGraph:
    """`changing` names the inputs that differ from item to item."""
    once: list[op.Operation] = []
    each: list[op.Operation] = []
    zeros: dict[str, op.Operation] = {}  # they cost less than a copy, so they move only with a statement
    written, touched = set[str](), set[str]()
    for position, operation in enumerate(graph.operations):
        if position == graph.preamble:
            written.update(carried)
            touched.update(carried)
        used = uses(operation)
        starts_carry = position < graph.preamble and any(use.writes and use.buffer in carried for use in used)
        is_free = not any(use.buffer in (touched if use.writes else written) for use in used)
        if not starts_carry and not (hoist and is_free and _is_steady(operation, changing)):
            each.append(operation)
            written.update(use.buffer for use in used if use.writes)
            touched.update(use.buffer for use in used)
        elif isinstance(operation, op.Fill) and not starts_carry and operation.view.buffer not in zeros:
            zeros[operation.view.buffer] = operation
            each.append(operation)
        else:
            once += [zeros.pop(use.buffer) for use in used if use.buffer in zeros]
            once.append(operation)

    moved = set(once)
    results = Counter(use.buffer for operation in once for use in uses(operation) if use.writes)
    shared = [name for name in results if name in touched or name in carried]
    origins = {name: op.Origin(name, graph.buffers[name].place) for name in shared}
    downloads = {name: op.Download(origins[name], graph.buffers[name].view, name) for name in shared}
    returned = {operation.output for operation in each if isinstance(operation, op.Download)}
    each = [
        *(op.Upload(origins[name], graph.buffers[name].view, name) for name in shared),
        *(operation for operation in each if operation not in moved),
        *(downloads[name] for name in carried if name not in returned),
    ]
    loaded = [step.data for step in once if isinstance(step, op.Upload) and results[step.data] == 1]
    return HoistedGraph(
        replace(graph, operations=(*once, *downloads.values())),
        replace(graph, operations=tuple(each), data={**graph.data, **dict.fromkeys([*shared, *changing], Input(None))}),
        tuple(shared),
        {name: _source(graph, name) for name in loaded if name in downloads},
    )


def _source(graph: Graph, name: str) -> Hashable:
    buffer = graph.buffers[name]
    return graph.data[name], buffer.element, buffer.shape, buffer.image


def _is_steady(operation: op.Operation, changing: set[str]) -> bool:
    """Kernels and Python functions always run, so only statements and data move."""
    origin = operation.origin
    if origin.when is not True or origin.after or variables_read(operation):
        return False
    if isinstance(operation, op.Upload):
        return operation.data not in changing
    return op.is_pure(operation)
