"""A batch: the keys whose values make its items, and the files that each item reads and writes."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from pipeline.diagnostics import Place, Problem
from pipeline.expr.text import format_value
from pipeline.expr.values import HostVariable, Value, substitute, walk
from pipeline.formats import DataPath

Item: TypeAlias = Mapping[str, Any]  # a value for each key
_NOT_NAMES = ("", ".", "..")


@dataclass(frozen=True)
class Hole:
    value: Value
    format: str

    def filled(self, item: Item) -> str:
        value = substitute(self.value, item)
        return value if isinstance(value, str) and not self.format else format_value(value, self.format)


Pieces: TypeAlias = tuple[str | Hole, ...]


@dataclass(frozen=True)
class PathPattern:
    """A path with holes. What fills a hole is only ever a name: never a folder, a member or an expression."""

    base: Path
    file: Pieces
    member: Pieces
    place: Place

    @cached_property
    def keys(self) -> frozenset[str]:
        holes = [piece for piece in self.file + self.member if isinstance(piece, Hole)]
        return frozenset(part.name for hole in holes for part in walk(hole.value) if isinstance(part, HostVariable))

    @property
    def is_absolute(self) -> bool:
        return isinstance(self.file[0], str) and os.path.isabs(self.file[0])

    @cached_property
    def _start(self) -> str:
        return "" if self.is_absolute else os.path.join(self.base, "")

    @cached_property
    def _steady_start(self) -> tuple[str, ...]:
        return tuple(map(str, itertools.takewhile(lambda piece: isinstance(piece, str), self.file)))

    @cached_property
    def folder(self) -> str:
        """The deepest folder that all its paths share, with a separator at its end."""
        folder, separator, _ = "".join(self._steady_start).rpartition("/")
        return os.path.join(self.base, folder + separator)

    @property
    def within_folder(self) -> Pieces:
        return "".join(self._steady_start).rpartition("/")[2], *self.file[len(self._steady_start) :]

    @property
    def wildcard(self) -> str:
        """Its files within its folder, as a shell would name them."""
        return "".join(piece if isinstance(piece, str) else "*" for piece in self.within_folder)

    def at(self, item: Item) -> DataPath:
        name, is_doubtful = "", False
        for piece in self.file:
            if not isinstance(piece, str):
                piece = piece.filled(item)
                is_doubtful = is_doubtful or piece in _NOT_NAMES or "/" in piece or os.sep in piece
            name += piece
        if is_doubtful and self._leads_astray(name):
            message = f'for {label(item)}, the path "{name}" leads to another folder than "{self}" names'
            raise Problem("batch-name", message, "rename that file, or change the value", place=self.place)
        if not self.member:
            return DataPath(self._start + name)
        member = "".join(piece if isinstance(piece, str) else piece.filled(item) for piece in self.member)
        return DataPath(self._start + name, member or None)

    def _leads_astray(self, name: str) -> bool:
        """Set beside the path with plain names in its holes, one that adds, drops or climbs a folder shows."""
        parts = name.replace(os.sep, "/").split("/")
        plain = "".join(piece if isinstance(piece, str) else "x" for piece in self.file).split("/")
        return len(parts) != len(plain) or any(
            part in _NOT_NAMES and part != meant for part, meant in zip(parts, plain, strict=True)
        )

    def __str__(self) -> str:
        def written(pieces: Pieces) -> str:
            return "".join(
                piece if isinstance(piece, str) else f"{{{getattr(piece.value, 'name', '...')}}}" for piece in pieces
            )

        return written(self.file) + (f"::{written(self.member)}" if self.member else "")


class RowsPattern(PathPattern):
    """Where each item leaves its rows of a gathered table: in a hidden folder beside the table."""

    def at(self, item: Item) -> DataPath:
        table = super().at(item).file
        name = hashlib.sha256(ascii(sorted(item.items())).encode()).hexdigest()[:32]
        return DataPath(table.with_name(f".{table.name}.rows") / f"{name}.npy")


class StageSpan(NamedTuple):
    """The time that one thread gave to a bundle of items. `start` is on the wall clock, which machines share."""

    stage: str
    thread: str
    start: float
    seconds: float
    first: Item
    items: int


def label(item: Item) -> str:
    return ", ".join(f"{key} = {value}" for key, value in item.items())


@dataclass(frozen=True)
class BatchKey:
    kind: Literal["files", "slices", "sweep"]
    values: Sequence[Any]
    place: Place


@dataclass(frozen=True)
class Stream:
    """An input or output of a batch. With `slice`, an item is one index along the file's `axis`."""

    path: PathPattern | None
    slice: str | None = None
    passed_over: frozenset[str] = frozenset()  # files that an input's path matches, but that are earlier results
    gathers: bool = False  # every item adds rows to one table
    axis: int = 0

    @property
    def of_each_item(self) -> PathPattern | None:
        """What an item writes."""
        path = self.path
        return RowsPattern(path.base, path.file, (), path.place) if path and self.gathers else path


@dataclass(frozen=True)
class Batch:
    keys: Mapping[str, BatchKey]
    inputs: Mapping[str, Stream]  # those that change from item to item
    outputs: Mapping[str, Stream]
    carried: tuple[str, ...]
    fixed: frozenset[str] = frozenset()  # keys that shapes, types or defines need, so each value has its own plan

    @property
    def count(self) -> int:
        return prod(len(key.values) for key in self.keys.values())

    @property
    def values(self) -> dict[str, Sequence[Any]]:
        return {name: key.values for name, key in self.keys.items()}

    @property
    def gathering_keys(self) -> set[str]:
        return {stream.slice for stream in self.outputs.values() if stream.slice}

    def where(self, named: Item) -> Batch:
        """The items that have these values."""
        keys = {name: replace(key, values=[named[name]]) if name in named else key for name, key in self.keys.items()}
        return replace(self, keys=keys)

    def is_written_last(self, output: str) -> bool:
        """Whether the output gets its final name only after the last item."""
        return bool(self.outputs[output].slice) or self.outputs[output].gathers or output in self.carried

    def items(self, innermost: Sequence[str] = ()) -> Iterator[Item]:
        """In order, the first key outermost; or with some keys moved to the end of that order."""
        order = [*(name for name in self.keys if name not in innermost), *innermost]
        for values in itertools.product(*(self.keys[name].values for name in order)):
            item = dict(zip(order, values, strict=True))
            yield {name: item[name] for name in self.keys} if innermost else item

    @property
    def first(self) -> Item:
        return {name: key.values[0] for name, key in self.keys.items() if key.values}
