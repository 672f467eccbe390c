"""Happens-before over a sequence of nodes, in time and memory that grow in step with it."""

from __future__ import annotations

from collections.abc import Iterable

# Each node remembers this many nodes back. Beyond it the answer is "not known", which only costs a wait.
_WINDOW = 2048
_MASK = (1 << _WINDOW) - 1


class HappensBefore:
    """Nodes are numbered from 0 as they are added. Bit n of a node's set stands for the node n places before."""

    def __init__(self) -> None:
        self._sets: list[int] = []

    def add(self, predecessors: Iterable[int]) -> list[int]:
        """Add the next node, and give those of its predecessors that no other one implies, latest first."""
        node, ancestors, needed = len(self._sets), 0, []
        for earlier in sorted(predecessors, reverse=True):
            distance = node - earlier
            if distance >= _WINDOW:
                needed.append(earlier)
            elif not ancestors >> distance & 1:
                needed.append(earlier)
                ancestors |= (self._sets[earlier] | 1) << distance
        self._sets.append(ancestors & _MASK)
        return needed

    def precedes(self, earlier: int, later: int) -> bool:
        return earlier < later and bool(self._sets[later] >> (later - earlier) & 1)
