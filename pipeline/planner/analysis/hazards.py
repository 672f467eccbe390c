"""The one hazard tracker: which earlier operations each operation must follow, and why."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pipeline.ir import operations as op
from pipeline.ir.usage import EVERYTHING, Use, uses, variables_read, variables_written

HOST_ORDER = "$host"
_CROWD = 128


class Hazard(NamedTuple):
    kind: str  # "read-after-write", "write-after-read", "write-after-write" or "after"
    on: str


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

    def overlapping(self, use: Use) -> tuple[int, int]:
        return bisect_right(self.starts, use.start) - 1, bisect_left(self.starts, use.stop)

    def absorbing_crowds(self, use: Use) -> Use:
        """A use of many segments, or of part of one with many readers, as a write of all that it overlaps."""
        first, last = self.overlapping(use)
        start, stop = self.starts[first], self.starts[last]
        crowded = (
            last - first > _CROWD
            or (start < use.start and len(self.segments[first].readers) > _CROWD)
            or (stop > use.stop and len(self.segments[last - 1].readers) > _CROWD)
        )
        return use._replace(start=start, stop=stop, writes=True) if crowded else use

    def add_hazards(self, use: Use, found: dict[int, Hazard]) -> None:
        first, last = self.overlapping(use)
        for writer, readers in self.segments[first:last]:
            if writer is not None and (use.reads or writer not in found):
                found[writer] = Hazard("read-after-write" if use.reads else "write-after-write", use.buffer)
            for reader in readers if use.writes else ():
                found.setdefault(reader, Hazard("write-after-read", use.buffer))

    def record(self, node: int, use: Use) -> None:
        first = self.cut(use.start)
        last = self.cut(use.stop)
        if use.writes:
            self.starts[first:last] = [use.start]
            self.segments[first:last] = [_Segment(node, [])]
        else:
            for segment in self.segments[first:last]:
                segment.readers.append(node)


class HazardTracker:
    """Visit nodes in the order in which they would run one after another.

    Many nodes that each follow many others would make a quadratic number of edges. So unless the tracker is
    `exact`, the first node to follow a crowd stands for that crowd from then on.
    """

    def __init__(self, exact: bool = False) -> None:
        self._exact = exact
        self._histories: defaultdict[str, _History] = defaultdict(_History)
        self._members: defaultdict[str, list[int]] = defaultdict(list)

    def visit(self, node: int, touched: Iterable[Use], origin: op.Origin | None = None) -> dict[int, Hazard]:
        """The earlier nodes that this one must follow."""
        found: dict[int, Hazard] = {}
        for task in dict.fromkeys(origin.after) if origin else ():
            found.update(dict.fromkeys(self._members[task], Hazard("after", task)))
            if len(self._members[task]) > _CROWD and not self._exact:
                self._members[task] = [node]
        for task in origin.within if origin else ():
            self._members[task].append(node)

        real = [use for use in touched if use.start < use.stop and (use.reads or use.writes)]
        if not self._exact:
            real = [self._histories[use.buffer].absorbing_crowds(use) for use in real]
        for use in real:
            self._histories[use.buffer].add_hazards(use, found)
        for use in real:
            self._histories[use.buffer].record(node, use)
        return found


def token(name: str, writes: bool = True) -> Use:
    """A use of something that is not memory."""
    return Use(name, 0, 1, True, writes)


def variable_key(name: str) -> str:
    """What a host variable is tracked as, apart from every buffer."""
    return f"$variable {name}"


def host_order(operation: op.Operation) -> list[Use]:
    """Python functions may have effects of their own, so they keep their order."""
    return [token(HOST_ORDER)] if isinstance(operation, op.HostCall) else []


def all_uses(operation: op.Operation) -> list[Use]:
    """Everything that orders an operation among its neighbours: memory, host variables and host effects."""
    touched = uses(operation)
    touched += [token(variable_key(name), writes=False) for name in sorted(variables_read(operation))]
    touched += [token(variable_key(name)) for name in sorted(variables_written(operation))]
    # A loop that may fail the run stays ahead of the functions that follow it.
    if any(
        isinstance(inner, op.HostCall) or (isinstance(inner, op.Loop) and inner.until and inner.until.must_converge)
        for inner in op.flatten([operation])
    ):
        touched.append(token(HOST_ORDER))
    return touched
