"""Definitions that may refer to each other in any order, worked out on demand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.expr.values import UNKNOWN


class Key(NamedTuple):
    kind: str
    name: str
    device: str = ""


BATCH = Key("batch", "")


class _Needs(BaseException):
    """Unwinds a definition that needs another first. It is no error, so no handler of errors may take it."""

    def __init__(self, key: Key) -> None:
        self.key = key


class Definitions:
    """A definition that needs another starts again once that one is known: long chains need no deep stack."""

    def __init__(self, define: Callable[[Key], Any], on_cycle: Callable[[list[Key]], None]) -> None:
        self._define = define
        self._on_cycle = on_cycle
        self.known: dict[Key, Any] = {}
        self._waiting: dict[Key, None] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def __getitem__(self, key: Key) -> Any:
        if key not in self.known:
            if self._waiting:
                raise _Needs(key)
            self._work_out(key)
        return self.known[key]

    def _work_out(self, wanted: Key) -> None:
        waiting = self._waiting
        waiting[wanted] = None
        try:
            while waiting:
                key = next(reversed(waiting))
                try:
                    if key not in self.known:
                        self.known[key] = self._define(key)
                    waiting.popitem()
                except _Needs as need:
                    if need.key in waiting:
                        chain = list(waiting)
                        cycle = chain[chain.index(need.key) :]
                        self._on_cycle(cycle)
                        self.known.update(dict.fromkeys(cycle, UNKNOWN))
                    waiting[need.key] = None
        finally:
            waiting.clear()
