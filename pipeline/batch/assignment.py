"""A spec to run as a batch, and the files of each of its items."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.diagnostics import Diagnostic
from pipeline.formats import DataPath
from pipeline.frontend.resolve import Request
from pipeline.ir.batch import Batch, Item, PathPattern
from pipeline.ir.graph import Graph

# A carried buffer's name, with the values of the keys that its output path names.
StateKey = tuple[str, tuple[Any, ...]]


def subject(warning: Diagnostic) -> Hashable:
    """The same for every item, though the text may give a shape, and on a worker, whose copy lies elsewhere."""
    return warning.code, Path(warning.file).name, warning.line, warning.column


@dataclass(frozen=True)
class Assignment:
    """`request.batch` is set."""

    spec: Path
    request: Request
    tuned: bool = True
    told: frozenset[Hashable] = frozenset()  # the `subject` of each warning that the user has had already
    traced: bool = False

    @cached_property
    def batch(self) -> Batch:
        assert self.request.batch is not None
        return self.request.batch

    @cached_property
    def _positions(self) -> dict[str, dict[Any, int]]:
        return {
            key: {value: n for n, value in enumerate(self.batch.keys[key].values)} for key in self.batch.gathering_keys
        }

    def position(self, item: Item, key: str) -> int:
        return self._positions[key][item[key]]

    def inputs(self, item: Item) -> dict[str, DataPath]:
        return {name: stream.path.at(item) for name, stream in self.batch.inputs.items() if stream.path}

    def shared_inputs(self, graph: Graph) -> dict[str, DataPath]:
        return {name: path for name, path in graph.input_paths.items() if name not in self.batch.inputs}

    @cached_property
    def written(self) -> dict[str, PathPattern]:
        """The outputs that each item writes, or writes a slice of."""
        paths = {name: stream.of_each_item for name, stream in self.batch.outputs.items()}
        return {name: path for name, path in paths.items() if path and name not in self.batch.carried}

    def outputs(self, item: Item) -> dict[str, DataPath]:
        return {name: pattern.at(item) for name, pattern in self.written.items()}

    @cached_property
    def _own(self) -> dict[str, PathPattern]:
        return {name: pattern for name, pattern in self.written.items() if not self.batch.outputs[name].slice}

    def own_files(self, item: Item) -> dict[str, DataPath]:
        """The outputs that the item writes whole."""
        return {name: pattern.at(item) for name, pattern in self._own.items()}

    def stacks(self, item: Item) -> list[DataPath]:
        """The outputs that the item writes a slice of."""
        return [pattern.at(item) for name, pattern in self.written.items() if name not in self._own]

    def state_key(self, name: str, item: Item) -> StateKey:
        stream = self.batch.outputs.get(name)
        named = stream.path.keys if stream and stream.path else ()
        return name, tuple(value for key, value in item.items() if key in named)
