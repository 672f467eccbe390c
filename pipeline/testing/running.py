"""Run one spec as a test."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.batch import is_batch
from pipeline.diagnostics import Diagnostic, PipelineError, SpecError, TooLarge, counted
from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.ir.graph import Graph
from pipeline.planner import Options
from pipeline.report.diagnostics import diagnostics_text, short_path
from pipeline.runtime.machine import OpenCLMachine
from pipeline.testing.expectations import unmet_expectations
from pipeline.testing.verdicts import Status, Verdict

_MOST_SHOWN = 20  # a batch may fail in the same way on every item


def judge_spec(path: Path, request: Request, devices: Sequence[str] = (), memory_limit: int | None = None) -> Verdict:
    name, started = short_path(str(path)), time.perf_counter()
    machine = OpenCLMachine(devices, memory_limit=memory_limit)
    try:
        verdict = _compare_results(name, _results(path, replace(request, needs_inputs=True, testing=True), machine))
    except PipelineError as error:
        verdict = _verdict_on_error(name, error)
    finally:
        machine.close()
    return replace(verdict, seconds=time.perf_counter() - started)


def _results(path: Path, request: Request, machine: OpenCLMachine) -> Iterator[tuple[str, Graph, Mapping[str, Any]]]:
    if is_batch(path):
        from pipeline.batch.testing import each_result

        yield from each_result(path, request, machine)
        return
    graph = resolve_on(machine, path, request).complete()
    try:
        job = Job(graph, machine, Options())
    except TooLarge:
        from pipeline.tiles.opening import tiled_plan
        from pipeline.tiles.running.passing import run_in_passing

        graph = resolve_on(machine, path, replace(request, keeps_steps=True)).complete()
        yield "", graph, run_in_passing(tiled_plan(graph, Options(), {}), machine, {}, {}, spills_near=()).arrays
        return
    try:
        yield "", graph, job.run({}).outputs
    finally:
        job.close()


def _compare_results(name: str, results: Iterator[tuple[str, Graph, Mapping[str, Any]]]) -> Verdict:
    count = 0
    unmet: list[Diagnostic] = []
    for label, graph, arrays in results:
        count += len(graph.expectations)
        for diagnostic in unmet_expectations(graph, arrays):
            unmet.append(replace(diagnostic, message=f"{label}: {diagnostic.message}") if label else diagnostic)
    if unmet:
        return _verdict_on(name, Status.FAILED, unmet)
    if not count:
        return Verdict(name, Status.UNCHECKED, "it runs, but has no expect")
    return Verdict(name, Status.PASSED, f"{counted(count, 'expectation')} met")


def _verdict_on_error(name: str, error: PipelineError) -> Verdict:
    status = Status.INVALID if isinstance(error, SpecError) else Status.FAILED
    errors = [diagnostic for diagnostic in error.diagnostics if diagnostic.severity == "error"]
    if not errors:
        return Verdict(name, status, str(error).partition("\n")[0], f"error: {error}")
    if all(map(_is_reason_to_skip, errors)):
        return Verdict(name, Status.SKIPPED, errors[0].message)
    return _verdict_on(name, status, [diagnostic for diagnostic in errors if not _is_reason_to_skip(diagnostic)])


def _is_reason_to_skip(error: Diagnostic) -> bool:
    """A device that is not here, or an input that only a caller can supply. A named file must exist."""
    return error.code == "no-device" or (error.code == "input-missing" and error.message.endswith("is not given"))


def _verdict_on(name: str, status: Status, errors: list[Diagnostic]) -> Verdict:
    reason = errors[0].message.partition("\n")[0].removesuffix(":")
    more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
    return Verdict(name, status, reason + more, diagnostics_text(errors[:_MOST_SHOWN]))
