"""`check --build`: what a device adds to a check. Nothing of the spec's is launched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.diagnostics import RunError, SpecError
from pipeline.frontend.resolve import Outcome, Request, resolve
from pipeline.planner import Options, make_plan
from pipeline.runtime.machine import OpenCLMachine


def check_on_device(path: Path, request: Request, devices: Sequence[str]) -> Outcome:
    """A device that the spec asks for and this machine lacks is left unchecked. Having none at all is a failure."""
    outcome = resolve(path, replace(request, machine=OpenCLMachine(devices), builds=True))
    if broken := [error for error in outcome.errors if error.code == "no-runtime"]:
        raise RunError(broken)
    found = [diagnostic for diagnostic in outcome.diagnostics if diagnostic.code != "no-device"]
    absent = [diagnostic for diagnostic in outcome.diagnostics if diagnostic.code == "no-device"]
    try:
        if outcome.graph is not None:
            make_plan(outcome.graph, Options())  # it knows whether the buffers fit
    except SpecError as error:
        found += error.diagnostics
    return Outcome(outcome.graph, tuple(found), (*absent, *outcome.unchecked), coverage=outcome.coverage)
