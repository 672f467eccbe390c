"""The one hazard tracker: which earlier operations each operation must follow, and why."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from pipeline.ir import operations as op
from pipeline.ir.usage import EVERYTHING, Use, uses, variables_read, variables_written

HOST_ORDER = "$host"
VARIABLE = "$variable "


class Hazard(NamedTuple):
    kind: str  # "read-after-write", "write-after-read", "write-after-write" or "after"
    on: Hashable


class _Segment(NamedTuple):
    writer: int | None
    readers: list[int]


class _History:
    """A buffer cut into byte ranges, each with its last writer and the readers since."""

    def __init__(self) -> None:
        self.starts = [0, EVERYTHING]
        self.segments = [_Segment(None, []), _Segment(None, [])]

    def cut(self, position: int) -> int:
        index = bisect_right(self.starts, position) - 1
        if self.starts[index] != position:
            writer, readers = self.segments[index]
            index += 1
            self.starts.insert(index, position)
            self.segments.insert(index, _Segment(writer, list(readers)))
        return index

    def overlapping(self, use: Use) -> list[_Segment]:
        return self.segments[bisect_right(self.starts, use.start) - 1 : bisect_left(self.starts, use.stop)]

    def record(self, node: int, use: Use) -> None:
        first = self.cut(use.start)
        last = self.cut(use.stop)
        if use.writes:
            self.starts[first:last] = [use.start]
            self.segments[first:last] = [_Segment(node, [])]
        else:
            for segment in self.segments[first:last]:
                segment.readers.append(node)


class Tracker:
    """Visit nodes in the order in which they would run one after another."""

    def __init__(self) -> None:
        self._histories: defaultdict[Hashable, _History] = defaultdict(_History)
        self._members: defaultdict[str, list[int]] = defaultdict(list)

    def visit(self, node: int, touched: Sequence[Use], origin: op.Origin | None = None) -> dict[int, Hazard]:
        found = self.hazards(touched, origin)
        self.record(node, touched, origin)
        return found

    def hazards(self, touched: Iterable[Use], origin: op.Origin | None = None) -> dict[int, Hazard]:
        found: dict[int, Hazard] = {}
        for task in origin.after if origin else ():
            found.update(dict.fromkeys(self._members[task], Hazard("after", task)))
        for use in _real(touched):
            for writer, readers in self._histories[use.buffer].overlapping(use):
                if writer is not None and (use.reads or writer not in found):
                    found[writer] = Hazard("read-after-write" if use.reads else "write-after-write", use.buffer)
                for reader in readers if use.writes else ():
                    found.setdefault(reader, Hazard("write-after-read", use.buffer))
        return found

    def record(self, node: int, touched: Iterable[Use], origin: op.Origin | None = None) -> None:
        for use in _real(touched):
            self._histories[use.buffer].record(node, use)
        for task in origin.within if origin else ():
            self._members[task].append(node)


def _real(touched: Iterable[Use]) -> list[Use]:
    return [use for use in touched if use.start < use.stop and (use.reads or use.writes)]


def token(name: str, writes: bool = True) -> Use:
    """A use of something that is not memory."""
    return Use(name, 0, 1, True, writes)


def host_order(operation: op.Operation) -> list[Use]:
    """Python functions may have effects of their own, so they keep their order."""
    return [token(HOST_ORDER)] if isinstance(operation, op.HostCall) else []


def all_uses(operation: op.Operation) -> list[Use]:
    """Everything that orders an operation among its neighbours: memory, host variables and host effects."""
    touched = uses(operation)
    touched += [token(VARIABLE + name, writes=False) for name in sorted(variables_read(operation))]
    touched += [token(VARIABLE + name) for name in sorted(variables_written(operation))]
    # A loop that may fail the run stays ahead of the functions that follow it.
    if any(
        isinstance(inner, op.HostCall) or (isinstance(inner, op.Loop) and inner.until and inner.until.must_converge)
        for inner in op.flatten([operation])
    ):
        touched.append(token(HOST_ORDER))
    return touched
