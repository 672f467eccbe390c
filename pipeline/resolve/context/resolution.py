"""The state of one resolution, shared by a spec and all the specs that it uses."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline import limits
from pipeline.diagnostics import Diagnostic, Place, Problem, Severity
from pipeline.dtypes import ElementType, Shape, Struct
from pipeline.expr.functions import weight_of
from pipeline.expr.values import UNKNOWN, Kind
from pipeline.ir.graph import Buffer, BufferRole, Data, Program, VariableRole
from pipeline.ir.operations import Check, Operation
from pipeline.ir.target import DeviceFilter, Target
from pipeline.ir.usage import EVERYTHING
from pipeline.ir.views import View
from pipeline.resolve.request import Request
from pipeline.spec.loading import LoadedSpec

UNKNOWN_TYPE = Struct("unknown", (), 1)


class Undetermined(Exception):
    """What is being checked hangs on an absent input or device, or on a mistake that is already reported."""


class Widened(Exception):
    """A loop turned an integer variable into a float one, so the spec must be resolved again."""


class Exhausted(Problem):
    """A limit on the whole spec is passed, so nothing more is looked at."""


def vague_view(buffer: str, element: ElementType) -> View:
    """A view of a buffer whose shape is not known."""
    return View(buffer, element, (UNKNOWN,), (UNKNOWN,), UNKNOWN, (0, EVERYTHING))


def is_vague(view: View) -> bool:
    return view.offset is UNKNOWN


class Resolution:
    def __init__(self, request: Request, loop_kinds: dict[tuple[str, str], Kind]) -> None:
        self.request = request
        self.loop_kinds = loop_kinds  # by loop and variable; kept from one attempt to the next
        self.diagnostics: dict[Diagnostic, None] = {}
        self.unchecked: dict[Diagnostic, None] = {}
        self.incomplete = False  # some type, shape or value is unknown
        self.opaque = False  # some task's buffers are unknown, so warnings about data flow would be guesses
        self.unread = False  # some task was given up, so not even the names that it uses are known
        self.dormant = 0
        self.excused: dict[Diagnostic, None] = {}  # errors in tasks that do not run
        self._errors = 0
        self._work = 0
        self.task_count = 0
        self.loop_depth = 0
        self.buffers: dict[str, Buffer] = {}
        self.programs: dict[str, Program] = {}
        self.filters: dict[str, tuple[DeviceFilter, Place]] = {}
        self.targets: dict[str, Target] = {}
        self.data: dict[str, Data] = {}
        self.constants: list[Operation] = []  # uploads and zeros that come once, before every task
        self.checks: list[Check] = []  # these come after every task
        self.files: dict[Path, None] = {}
        self.python_files: set[Path] = set()  # whose imports are among the files
        self.specs: dict[Path, LoadedSpec] = {}
        self.variable_roles: dict[str, VariableRole] = {}
        self._numbers = itertools.count(1)

    def fresh(self, role: VariableRole) -> str:
        """A variable's name that no spec can hold."""
        name = f"${role}{next(self._numbers)}"
        self.variable_roles[name] = role
        return name

    def temporary(self, role: BufferRole, element: ElementType, shape: Shape, place: Place) -> View:
        buffer = Buffer(f"${role}{next(self._numbers)}", element, shape, place, role=role)
        self.buffers[buffer.name] = buffer
        return buffer.view

    def report(self, problem: Problem, place: Place, severity: Severity = "error", always: bool = False) -> None:
        # A task that does not run may hold values that make no sense, but its names must still exist.
        if always or not self.dormant or problem.code.startswith("unknown-") or problem.code.endswith("-syntax"):
            diagnostic = problem.at(place, severity)
            self._errors += severity == "error" and diagnostic not in self.diagnostics
            if self._errors > limits.ERRORS and not isinstance(problem, Exhausted):
                message = f"the check stops here, after {limits.ERRORS} errors"
                raise Exhausted("limit", message, "mend those, and check again", place=diagnostic.location)
            self.diagnostics[diagnostic] = None
        elif severity == "error" and len(self.excused) < limits.ERRORS:
            self.excused[problem.at(place)] = None

    @property
    def never_runs(self) -> bool:
        """Whether the current task is switched off, and not merely in doubt for lack of an input or by a mistake."""
        return bool(self.dormant) and not self.unchecked and not self.has_errors()

    def spend(self, values: Iterable[Any], place: Place) -> None:
        """Count the lists and text that an expression handles. Each may be within the limits, and all too much."""
        self._work += sum(weight_of(value) for value in values if isinstance(value, tuple | str))
        if self._work > limits.EXPRESSION_WORK:
            message = f"the spec's expressions handle more than {limits.EXPRESSION_WORK:,} list items and characters"
            raise Exhausted("limit", message, "put bulk data in input files", place=place)

    def leave(self, problem: Problem, place: Place) -> None:
        """Note something that a run needs and a check can do without."""
        self.unchecked[problem.at(place)] = None

    def attempt(self, place: Place, action: Callable[..., Any], *arguments: Any) -> Any:
        """The action's result. If it has none, the cause is reported and the result is UNKNOWN."""
        try:
            return action(*arguments)
        except Exhausted:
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
    def dormancy(self, depth: int) -> Iterator[None]:
        before, self.dormant = self.dormant, depth
        try:
            yield
        finally:
            self.dormant = before

    def target(self, device: str) -> Target | None:
        machine = self.request.machine
        if machine is None or device not in self.filters:
            return None
        if device not in self.targets:
            wanted, place = self.filters[device]
            try:
                self.targets[device] = machine.target(device, wanted)
            except Problem as problem:
                self.report(problem, place, always=True)
                del self.filters[device]
        return self.targets.get(device)

    def has_errors(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)


def on_pass(problem: Problem, sample: dict[str, Any]) -> Problem:
    """The problem, with the pass of the loop on which it happens."""
    values = [f"{name.rpartition('/')[2]} = {value}" for name, value in sample.items() if "$" not in name]
    if not values:
        return problem
    message = f"{problem.message} (when {', '.join(values)})"
    return Problem(problem.code, message, problem.help, place=problem.place, notes=problem.notes)
