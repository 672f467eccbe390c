"""The plan cache. A built plan holds device memory, so only the latest few are kept."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable
from typing import Generic, Protocol, TypeVar


class HoldsJobs(Protocol):
    def close(self) -> None: ...


Entry = TypeVar("Entry", bound=HoldsJobs)


class PlanCache(Generic[Entry]):
    """Jobs by key, each with whatever its user keeps beside it. A job that leaves is closed. For one thread at a time.

    `is_full` is given the entries, and says whether the least recently used must go before another is made.
    """

    def __init__(self, is_full: Callable[[Collection[Entry]], bool]) -> None:
        self._is_full = is_full
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()

    def find(self, key: Hashable) -> Entry | None:
        entry = self._entries.get(key)
        if entry is not None:
            self._entries.move_to_end(key)
        return entry

    def make(self, key: Hashable, build: Callable[[], Entry]) -> Entry:
        """Replaces any entry with this key. Room is made first, since the new job may need that memory."""
        if key in self._entries:
            self._entries.pop(key).close()
        while self._entries and self._is_full(self._entries.values()):
            self._entries.popitem(last=False)[1].close()
        entry = self._entries[key] = build()
        return entry

    def clear(self) -> None:
        while self._entries:
            self._entries.popitem()[1].close()
