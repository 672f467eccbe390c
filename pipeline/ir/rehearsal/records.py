"""What a rehearsal is given, and what it finds. This is plain data, which a warm start reads back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from pipeline.diagnostics import Location

WorkItem: TypeAlias = tuple[int, ...]  # its global ids


class Binding(NamedTuple):
    """What a pointer parameter points to. Parameters with one `buffer` number share its memory."""

    buffer: int
    start: int
    nbytes: int | None


class Staging(NamedTuple):
    """One launch. Nothing is known of an argument that is left out, nor of the groups without `local_size`."""

    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    offset: tuple[int, ...]
    scalars: Mapping[str, int]
    pointers: Mapping[str, Binding]


class Touch(NamedTuple):
    """One work-item's access to one element."""

    work_item: WorkItem
    storage: str
    subscript: str  # "[3]", "[1][2]", or nothing for a lone variable
    writes: bool
    location: Location | None


class Race(NamedTuple):
    write: Touch
    other: Touch
    in_one_group: bool  # so a barrier could order them


class Divergence(NamedTuple):
    reaches: WorkItem
    misses: WorkItem
    has_returned: bool
    location: Location | None


class UnwrittenRead(NamedTuple):
    """A read of `local` memory that nothing wrote, and the store that takes its value to a buffer."""

    read: Touch
    store: Touch


class StrayAccess(NamedTuple):
    """An access to element `position` of a storage that has `length`."""

    touch: Touch
    position: int
    length: int


Hazard: TypeAlias = Race | Divergence | UnwrittenRead | StrayAccess
