"""The views that statements touch, and whether one work-item can carry out two lots of them at each index."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from pipeline.ir.arrays import Statement, loaded_views
from pipeline.ir.views import View

# Together these keep a kernel within the 1,024 bytes of arguments that every device takes.
_MOST_VIEWS = 40
_MOST_REDUCTIONS = 8


@dataclass
class StatementViews:
    views: set[View] = field(default_factory=set)
    written: set[View] = field(default_factory=set)
    reduced: set[View] = field(default_factory=set)

    @staticmethod
    def of(statements: Iterable[Statement]) -> StatementViews:
        found = StatementViews()
        for statement in statements:
            found.views.update([statement.target, *loaded_views(statement.value)])
            (found.reduced if statement.reduction else found.written).add(statement.target)
        return found

    def can_join(self, other: StatementViews) -> bool:
        return (
            len(self.views | other.views) <= _MOST_VIEWS
            and len(self.reduced) + len(other.reduced) <= _MOST_REDUCTIONS
            and self._leaves_alone(other)
            and other._leaves_alone(self)
        )

    def _leaves_alone(self, other: StatementViews) -> bool:
        """Whether no work-item of these writes what another work-item of the others would touch."""
        if any(total.overlaps(view) for total in self.reduced for view in other.views):
            return False
        return not any(
            target.overlaps(view) and (target != view or view in other.reduced)
            for target in self.written
            for view in other.views
        )

    def take(self, other: StatementViews) -> None:
        self.views |= other.views
        self.written |= other.written
        self.reduced |= other.reduced
