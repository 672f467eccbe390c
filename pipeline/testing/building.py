"""`check --build`: what a device adds to a check. Nothing of the spec's is launched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.diagnostics import RunError, SpecError, TooLarge
from pipeline.frontend.resolve import Outcome, Request, resolve
from pipeline.ir.graph import Graph
from pipeline.planner import Options, make_plan
from pipeline.runtime.machine import OpenCLMachine


def check_on_device(path: Path, request: Request, devices: Sequence[str]) -> Outcome:
    """A device that the spec asks for and this machine lacks is left unchecked. Having none at all is a failure."""
    request = replace(request, machine=OpenCLMachine(devices))
    outcome = resolve(path, replace(request, builds=True))
    if broken := [error for error in outcome.errors if error.code == "no-runtime"]:
        raise RunError(broken)
    found = [diagnostic for diagnostic in outcome.diagnostics if diagnostic.code != "no-device"]
    absent = [diagnostic for diagnostic in outcome.diagnostics if diagnostic.code == "no-device"]
    try:
        if outcome.graph is not None:
            _check_room(outcome.graph, path, request)
    except SpecError as error:
        found += error.diagnostics
    return Outcome(outcome.graph, tuple(found), (*absent, *outcome.unchecked), coverage=outcome.coverage)


def _check_room(graph: Graph, path: Path, request: Request) -> None:
    """Raises SpecError unless the buffers fit, whole or in tiles."""
    try:
        make_plan(graph, Options())
    except TooLarge:
        from pipeline.tiles.planning.plans import plan_tiles
        from pipeline.tiles.planning.room import Room

        graph = resolve(path, replace(request, keeps_steps=True)).complete()
        plan_tiles(graph, Options(), Room.of(graph, {}))
