"""A graph on its way through the passes. Each pass gives a new draft that has the same outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from pipeline.ir import operations as op
from pipeline.ir.commands import NO_COMMANDS, Commands
from pipeline.ir.folds import Fold
from pipeline.ir.graph import Buffer, Graph, Program
from pipeline.ir.plan import Decision, Lane, Plan, Slot, Step
from pipeline.ir.target import Target
from pipeline.planner.options import Options

Block: TypeAlias = tuple[op.Operation, ...]


@dataclass(frozen=True)
class Draft:
    source: Graph  # as the spec says it
    options: Options
    operations: Block
    buffers: Mapping[str, Buffer]
    programs: Mapping[str, Program]
    constants: frozenset[str] = frozenset()  # buffers that keep their contents from run to run
    decisions: tuple[Decision, ...] = ()
    # These are empty until the last passes, after which the operations must stay as they are.
    slots: tuple[Slot, ...] = ()
    steps: tuple[Step, ...] = ()
    lanes: tuple[Lane, ...] = ()
    commands: Commands = NO_COMMANDS
    folds: Mapping[int, Fold] = field(default_factory=dict)

    @staticmethod
    def of(graph: Graph, options: Options) -> Draft:
        return Draft(graph, options, graph.operations, graph.buffers, graph.programs)

    @property
    def targets(self) -> Mapping[str, Target]:
        return self.source.targets

    def slot_numbers(self) -> dict[str, int]:
        return {name: number for number, slot in enumerate(self.slots) for name in slot.buffers}

    def plan(self) -> Plan:
        graph = replace(self.source, operations=self.operations, buffers=self.buffers, programs=self.programs)
        return Plan(
            self.source,
            graph,
            self.steps,
            self.lanes,
            self.slots,
            self.slot_numbers(),
            self.commands,
            self.decisions,
            folds=self.folds,
        )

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
