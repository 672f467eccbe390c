"""Which work-items are at the statement being run. All go in lockstep, and a branch only masks some of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from pipeline.diagnostics import Location
from pipeline.ir.rehearsal.records import Divergence
from pipeline.ir.rehearsal.work_items import SampledItems
from pipeline.support.dtypes import Array

Jump: TypeAlias = Literal["return", "break", "continue"]
_Result = TypeVar("_Result")


class Halt(Exception):
    """The run can go no further. What it has seen so far stands."""


class Control:
    """`active` marks the work-items that may be here, and `sure` those that are, whatever the buffers hold."""

    def __init__(self, items: SampledItems) -> None:
        self._items = items
        self.nobody: Array = np.zeros(items.count, bool)
        self.active: Array = ~self.nobody
        self.sure: Array = self.active
        self.phase = np.zeros(items.groups, np.int64)  # how many barriers each group may have passed
        self.barriers = 0
        self.divergence: Divergence | None = None
        self._targets: list[tuple[Jump, Array]] = []  # outermost first, each with those that may have jumped to it

    def keep(self, yes: Any, no: Any) -> None:
        """Go on with those for which a condition may hold."""
        self.active, self.sure = self.active & ~no, self.sure & yes

    def rejoin(self, others: Array, sure_before: Array) -> None:
        """Paths meet. Whoever was sure to be where they parted is sure again, unless it may have jumped away."""
        self.active = self.active | others
        self.sure = sure_before & self.active
        for _, jumped in self._targets:
            if jumped is not self.nobody:
                self.sure = self.sure & ~jumped

    def branch(
        self, yes: Any, no: Any, then: Callable[[], _Result], otherwise: Callable[[], _Result]
    ) -> tuple[_Result | None, _Result | None]:
        """Run each side that some work-item may take."""
        if yes.ndim == 0 and no.ndim == 0 and (yes or no):
            return (then(), None) if yes else (None, otherwise())
        active, sure = self.active, self.sure
        self.keep(yes, no)
        first = then() if self.active.any() else None
        after_first, self.active, self.sure = self.active, active, sure
        self.keep(no, yes)
        second = otherwise() if self.active.any() else None
        self.rejoin(after_first, sure)
        return first, second

    def open(self, jump: Jump) -> Array:
        """Start a construct that `jump` leaves. `close` takes the result."""
        self._targets.append((jump, self.nobody))
        return self.sure

    def close(self, sure_before: Array, others: Array | None = None) -> None:
        _, jumped = self._targets.pop()
        self.rejoin(jumped if others is None else jumped | others, sure_before)

    def jump(self, jump: Jump) -> None:
        depth = max(depth for depth, (kind, _) in enumerate(self._targets) if kind == jump)
        self._targets[depth] = jump, self._targets[depth][1] | self.active
        self.active = self.sure = self.nobody

    def barrier(self, location: Location | None) -> None:
        items = self._items
        if items.has_groups:
            awaited = np.isin(items.group, items.group[self.sure]) & ~self.active if not self.active.all() else None
            if awaited is not None and awaited.any():
                misses = int(awaited.argmax())
                reaches = int((self.sure & (items.group == items.group[misses])).argmax())
                has_returned = bool(self._targets[0][1][misses])
                self.divergence = Divergence(items.ids_of(reaches), items.ids_of(misses), has_returned, location)
                raise Halt
        self.synchronise()

    def synchronise(self) -> None:
        """What comes before this point may be ordered, within a group, with what comes after."""
        self.barriers += 1
        self.phase = self.phase + (np.bincount(self._items.group[self.active], minlength=self._items.groups) > 0)
