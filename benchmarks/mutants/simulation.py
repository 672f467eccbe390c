"""The sanitizer's verdict on a spec, in which `check` has no say."""

from __future__ import annotations

import json
import multiprocessing
import os
import resource
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from benchmarks.mutants.originals import Specimen
from pipeline.cli.running.sanitizing import SanitizedJob
from pipeline.diagnostics import RunError, SpecError
from pipeline.engine.job import resolve_on
from pipeline.frontend.resolve import Request
from pipeline.frontend.spec.models import ALLOWABLE_CODES
from pipeline.ir import operations as op
from pipeline.planner import Options
from pipeline.runtime.sanitizer.simulator import simulator

FAULTS = ("out-of-bounds", "data-race", "barrier-divergence", "unwritten-local", "misaligned", "false-access")
_CPU_SECONDS = 30


class Simulated(NamedTuple):
    """A spec is `refused` if it cannot start at all, and `undecided` if the run fails or lasts too long."""

    verdict: Literal["fault", "clean", "refused", "undecided"]
    findings: list[tuple[str, str]]  # codes and messages


def simulated(specimen: Specimen, folder: Path) -> Simulated:
    """`folder` holds the specimen's files, and keeps the verdict."""
    kept = folder / "sanitizer.json"
    if not kept.exists():
        tolerant = deepcopy(specimen)
        for task in tolerant.spec["tasks"]:
            task["allow"] = list(ALLOWABLE_CODES)
        (folder / "tolerant.toml").write_text(tolerant.spec_text)
        # The simulator serves once in a process. The server has done the imports, and has loaded no driver.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        process = context.Process(target=_run, args=(folder / "tolerant.toml", kept))
        process.start()
        process.join()
        if not kept.exists():
            kept.write_text(json.dumps(["undecided", [["ended", f"the process ended with {process.exitcode}"]]]))
    return Simulated(*json.loads(kept.read_text()))


def _run(spec: Path, kept: Path) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    os.dup2(os.open(spec.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    result = Simulated("clean", [])
    with simulator() as machine:
        try:
            graph = resolve_on(machine, spec, Request(needs_inputs=True)).complete()
            graph = replace(graph, operations=tuple(map(_allowing_nothing, graph.operations)), blank_reads=())
            SanitizedJob(graph, machine, Options()).run({})
        except (SpecError, RunError) as error:
            findings = [(each.code, each.message) for each in error.diagnostics if each.severity == "error"]
            if isinstance(error, SpecError):
                result = Simulated("refused", findings)
            else:
                result = Simulated("fault" if any(code in FAULTS for code, _ in findings) else "undecided", findings)
    kept.write_text(json.dumps(result))


def _allowing_nothing(operation: op.Operation) -> op.Operation:
    """`allow` takes the spec past the resolver's errors, but must not quieten the simulator."""
    if isinstance(operation, op.Loop):
        operation = replace(operation, body=tuple(map(_allowing_nothing, operation.body)))
    return replace(operation, origin=replace(operation.origin, allowed=frozenset()))
