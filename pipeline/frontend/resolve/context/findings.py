"""The mistakes that a resolution has found, and what it could not check."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from pipeline.diagnostics import Diagnostic, Place, Problem, Severity, SpecError
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.support import limits


class LimitExceeded(Problem):
    """A limit on the whole spec is passed, so nothing more is looked at."""


class SpecFindings:
    def __init__(self) -> None:
        self.diagnostics: dict[Diagnostic, None] = {}
        self.unchecked: dict[Diagnostic, None] = {}
        self.excused: dict[Diagnostic, None] = {}  # errors in tasks that do not run
        self.dormant = 0  # how many of the enclosing tasks may not run
        self.incomplete = False  # some type, shape or value is unknown
        self.buffers_unknown = False  # of some task, so warnings about data flow would be guesses
        self.names_unknown = False  # some task was given up before its names were read
        self._errors = 0
        self._allowed: frozenset[str] = frozenset()

    def report(self, problem: Problem, place: Place, severity: Severity = "error", always: bool = False) -> None:
        if problem.code in self._allowed:
            return
        # A task that does not run may hold values that make no sense, but its names must still exist.
        if always or not self.dormant or problem.code.startswith("unknown-") or problem.code.endswith("-syntax"):
            diagnostic = problem.at(place, severity)
            self._errors += severity == "error" and diagnostic not in self.diagnostics
            if self._errors > limits.ERRORS and not isinstance(problem, LimitExceeded):
                message = f"the check stops here, after {limits.ERRORS} errors"
                raise LimitExceeded("limit", message, "mend those, and check again", place=diagnostic.location)
            self.diagnostics[diagnostic] = None
        elif severity == "error" and len(self.excused) < limits.ERRORS:
            self.excused[problem.at(place)] = None

    def leave(self, problem: Problem, place: Place) -> None:
        """Note something that a run needs and a check can do without."""
        self.unchecked[problem.at(place)] = None

    def give_up_task(self, may_run: bool) -> None:
        self.names_unknown = True
        self.buffers_unknown |= may_run
        self.incomplete |= may_run and not self.dormant

    def attempt(self, place: Place, action: Callable[..., Any], *arguments: Any) -> Any:
        """The action's result. If it has none, the cause is reported and the result is UNKNOWN."""
        try:
            return action(*arguments)
        except LimitExceeded:
            raise
        except Problem as problem:
            self.report(problem, place)
        except RecursionError:
            message = "loops, uses and expressions together are nested too deeply here"
            self.report(Problem("limit", message, "split the expression, or merge some loops"), place, always=True)
        except Undetermined:
            pass
        return UNKNOWN

    @contextmanager
    def allowing(self, codes: frozenset[str]) -> Iterator[None]:
        before, self._allowed = self._allowed, codes
        try:
            yield
        finally:
            self._allowed = before

    def dormancy(self, depth: int) -> AbstractContextManager[None]:
        return nullcontext() if depth == self.dormant else self._dormancy(depth)

    @contextmanager
    def _dormancy(self, depth: int) -> Iterator[None]:
        before, self.dormant = self.dormant, depth
        try:
            yield
        finally:
            self.dormant = before

    @property
    def never_runs(self) -> bool:
        """Whether the current task is switched off, and not merely in doubt for lack of an input or by a mistake."""
        return bool(self.dormant) and not self.unchecked and not self.has_errors()

    def has_errors(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)

    def as_error(self) -> SpecError:
        """Why something is unknown: the mistakes, or else what was left unchecked."""
        return SpecError(self.diagnostics if self.has_errors() else self.unchecked)
