"""Which contents of which buffer each operation reads and writes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.ir.usage import uses, variables_read, variables_written
from pipeline.ir.views import View
from pipeline.tiles.cuttable import Cuttable
from pipeline.tiles.planning.rewriting import StoredView


class Version(NamedTuple):
    """A buffer's contents after the operation with the number `writer`."""

    buffer: str
    writer: int


class Loaded(NamedTuple):
    data: str  # a key of Graph.data


class Viewed(NamedTuple):
    base: Version
    view: View


Source: TypeAlias = Loaded | Viewed | None  # None is zeros


@dataclass(frozen=True, eq=False)
class Node:
    """With no `cuttable`, it runs once, on whole buffers."""

    number: int
    operation: op.Operation
    cuttable: Cuttable | None
    buffers: tuple[str, ...]
    reads: tuple[Version, ...]  # with the old contents of what it writes only in part
    writes: tuple[Version, ...]
    variables_read: frozenset[str]
    variables_written: frozenset[str]

    @property
    def always_runs(self) -> bool:
        if self.cuttable:
            return self.cuttable.has_effects
        return not (op.is_pure(self.operation) or isinstance(self.operation, op.StepUse))


@dataclass
class Dataflow:
    nodes: list[Node] = field(default_factory=list)
    sources: dict[Version, Source] = field(default_factory=dict)  # contents that no node makes
    outputs: list[tuple[op.Download, Version]] = field(default_factory=list)

    def is_zeros(self, version: Version) -> bool:
        return version in self.sources and self.sources[version] is None

    def stored_as(self, version: Version) -> Version:
        """What must be stored for it to be read."""
        while isinstance(source := self.sources.get(version), Viewed):
            version = source.base
        return version


def dataflow_of(operations: Iterable[tuple[op.Operation, Cuttable | None]], buffers: Mapping[str, Buffer]) -> Dataflow:
    flow = Dataflow()
    latest: dict[str, Version] = {}

    def current(name: str) -> Version:
        if name not in latest:
            latest[name] = Version(name, -1)
            flow.sources[latest[name]] = None
        return latest[name]

    for number, (operation, cuttable) in enumerate(operations):
        used, is_certain = uses(operation), operation.origin.when is True
        filled = {use.buffer for use in used if use.fills and use.stop - use.start == buffers[use.buffer].nbytes}
        read = (use for use in used if use.reads or (use.writes and not (is_certain and use.buffer in filled)))
        reads = tuple(dict.fromkeys(current(use.buffer) for use in read))
        written = {use.buffer: Version(use.buffer, number) for use in used if use.writes}
        latest |= written
        if isinstance(operation, op.Download):
            flow.outputs.append((operation, reads[0]))
        elif isinstance(operation, StoredView):
            flow.sources[written[operation.target.buffer]] = Viewed(reads[0], operation.source)
        elif is_source(operation, buffers):
            source = Loaded(operation.data) if isinstance(operation, op.Upload) else None
            flow.sources |= dict.fromkeys(written.values(), source)
        else:
            absent = cuttable.host_only if cuttable else ()
            names = tuple(dict.fromkeys(use.buffer for use in used if use.buffer not in absent))
            variables = frozenset(variables_read(operation)), frozenset(variables_written(operation))
            flow.nodes.append(Node(number, operation, cuttable, names, reads, tuple(written.values()), *variables))
    return flow


def is_source(operation: op.Operation, buffers: Mapping[str, Buffer]) -> bool:
    """Whether it only says what a whole buffer holds."""
    if not isinstance(operation, op.Upload | op.Fill) or operation.origin.when is not True:
        return False
    return operation.view.nbytes == buffers[operation.view.buffer].nbytes
