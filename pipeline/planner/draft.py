"""A graph on its way through the passes. Each pass gives a new draft that has the same outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer, Data, Graph, Program
from pipeline.ir.plan import Decision
from pipeline.ir.target import Target

Block: TypeAlias = tuple[op.Operation, ...]


@dataclass(frozen=True)
class Draft:
    operations: Block
    buffers: Mapping[str, Buffer]
    programs: Mapping[str, Program]
    targets: Mapping[str, Target]
    data: Mapping[str, Data]
    constants: frozenset[str] = frozenset()  # buffers that keep their contents from run to run
    decisions: tuple[Decision, ...] = ()

    @staticmethod
    def of(graph: Graph) -> Draft:
        return Draft(graph.operations, graph.buffers, graph.programs, graph.targets, graph.data)

    def graph(self, source: Graph) -> Graph:
        return replace(source, operations=self.operations, buffers=self.buffers, programs=self.programs)

    def changed(
        self, operations: Iterable[op.Operation], buffers: Iterable[Buffer] = (), decisions: Iterable[Decision] = ()
    ) -> Draft:
        operations = tuple(operations)
        added = {buffer.name: buffer for buffer in buffers}
        taken = tuple(dict.fromkeys([*self.decisions, *decisions]))
        return replace(self, operations=operations, buffers={**self.buffers, **added}, decisions=taken)

    def context(self, operation: op.Operation) -> int:
        return self.targets[operation.origin.device].context


def each_block(block: Block, change: Callable[[Block], Sequence[op.Operation]]) -> Block:
    """Apply `change` to every loop's body, and then to the block itself."""
    inner = [
        replace(operation, body=each_block(operation.body, change)) if isinstance(operation, op.Loop) else operation
        for operation in block
    ]
    return tuple(change(tuple(inner)))


def each_operation(block: Block, expand: Callable[[op.Operation], Sequence[op.Operation]]) -> Block:
    """Put what `expand` gives in the place of each operation that is not a loop."""
    return each_block(
        block, lambda inner: [new for old in inner for new in ([old] if isinstance(old, op.Loop) else expand(old))]
    )
