"""What a spec can tell without a graph, and so without all its inputs: its programs, and the holes of a path."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.diagnostics import Location, Problem, SpecError
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.resolution import Resolution, to_fixed_point
from pipeline.frontend.resolve.context.scope import Caller
from pipeline.frontend.resolve.declarations import close_scope, open_scope
from pipeline.frontend.resolve.request import Request
from pipeline.frontend.resolve.tasks.lowering import lower_step, lower_tasks, operations_of
from pipeline.frontend.resolve.values.given_paths import filled, has_braces
from pipeline.ir import operations as op
from pipeline.ir.graph import Program
from pipeline.ir.kernels import ProgramInfo
from pipeline.ir.target import DEFAULT_DEVICE


class SurveyedProgram(NamedTuple):
    """A program on one of the devices that run it. One that no task uses is on the default device."""

    program: Program
    device: str
    info: ProgramInfo


def fill_path(path: Path, request: Request, given: str) -> str:
    """A caller's path with its holes filled, as the spec at `path` would fill them."""
    if not has_braces(given):
        return given
    resolution = Resolution(request)
    try:
        scope = open_scope(resolution, resolution.files.load(path), Caller())
        text = resolution.findings.attempt(scope.place, filled, scope, given, scope.place)
    except Problem as problem:
        raise SpecError([problem.at(Location(str(path)))]) from None
    if text is UNKNOWN:
        raise resolution.findings.as_error()
    return str(text)


def survey_programs(path: Path, request: Request) -> list[SurveyedProgram]:
    """Raises SpecError if a program hangs on a mistake, or on an input that is absent."""
    found = to_fixed_point(request, partial(_survey, path))
    if isinstance(found, SpecError):
        raise found
    return found


def _survey(path: Path, resolution: Resolution) -> list[SurveyedProgram] | SpecError:
    resolution.lower_step = lower_step
    try:
        scope = open_scope(resolution, resolution.files.load(path), Caller())
        root = op.Origin("", scope.place)
        tasks = lower_tasks(scope, scope.spec.tasks, scope.place / "tasks", root)
        close_scope(scope, root)
    except Problem as problem:
        return SpecError([problem.at(Location(str(path)))])
    operations = op.flatten(operations_of(tasks))
    launched = {(launch.program, launch.origin.device) for launch in operations if isinstance(launch, op.Launch)}
    found = []
    for name in scope.spec.kernels:
        # Every program is read for the default device, but for another only if a task runs it there.
        devices = [key.device for key in scope.definitions.known if key.kind == "program" and key.name == name]
        if len(devices) > 1 and (name, DEFAULT_DEVICE) not in launched:
            devices.remove(DEFAULT_DEVICE)
        for device in devices:
            info = scope.definitions[Key("program", name, device)]
            if info is UNKNOWN:
                return resolution.findings.as_error()
            found.append(SurveyedProgram(resolution.draft.programs[name], device, info))
    return found
