"""Apply a tuning file to a spec.

Tuned params were only shown to keep the outputs for the problem that they were tried on, so they serve no other.
Nor does a choice to fold or fuse otherwise than the planner would, since that depends on the sizes.
A work-group size that the spec leaves open is anyone's to choose, so a tuned one also serves ranges of similar size.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

from pipeline.diagnostics import Location, Problem, listing
from pipeline.frontend.resolve.building import resolve
from pipeline.frontend.resolve.request import Outcome, Request
from pipeline.frontend.resolve.tuning.digests import build_digest, current_sources, problem_digests
from pipeline.frontend.resolve.tuning.file import TunedLocal, TuningEntry, read_entries
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph, Task

_SIMILAR_ITEMS = 16  # a size serves ranges up to this many times larger or smaller than the one it was tuned on
_RETUNE = "run `pipeline tune` again, or delete the file"


def with_tuning(untuned: Outcome, spec: Path, request: Request, file: Path, devices: Mapping[str, str]) -> Outcome:
    """Whatever in the file cannot be used is left out, with a warning."""
    graph = untuned.graph
    assert graph is not None
    outcome, problems = untuned, []
    try:
        entry = _closest_entry(read_entries(file), graph, devices)
    except Problem as problem:
        return _warned(untuned, file, [Problem("tuning-ignored", f"{problem.message}, so it is ignored", problem.help)])
    if entry.params.keys() - request.params.keys():
        try:
            outcome = _with_params(entry, graph, spec, request)
        except Problem as problem:
            problems.append(problem)
    assert outcome.graph is not None
    sizes = {
        launch.origin.name: tuned.local
        for launch in open_launches(outcome.graph)
        if (tuned := entry.locals.get(launch.origin.name)) and _serves(tuned, launch, outcome.graph)
    }
    tuned_graph = with_locals(outcome.graph, sizes)
    if entry.overrides and not problems and entry.problem in problem_digests(graph):
        tuned_graph = replace(tuned_graph, overrides=entry.overrides)
    return _warned(replace(outcome, graph=tuned_graph), file, problems)


def _warned(outcome: Outcome, file: Path, problems: list[Problem]) -> Outcome:
    warnings = [problem.at(Location(str(file)), "warning") for problem in problems]
    return replace(outcome, diagnostics=(*outcome.diagnostics, *warnings))


def _closest_entry(entries: list[TuningEntry], graph: Graph, devices: Mapping[str, str]) -> TuningEntry:
    own = [entry for entry in entries if entry.devices == devices]
    if not own:
        names = listing(dict.fromkeys(device.partition(";")[0] for device in devices.values()))
        message = f"the tuning file has nothing for {names} with this driver"
        raise Problem("tuning-ignored", message, "run `pipeline tune` here; the other devices' entries are kept")
    sources, problems = current_sources({entry.source for entry in own}, graph), problem_digests(graph)
    fresh = [entry for entry in own if entry.source in sources]
    if not fresh:
        message = "the tuning file is stale: the spec, a kernel or a header has changed"
        raise Problem("tuning-ignored", message, _RETUNE)
    return next((entry for entry in fresh if entry.problem in problems), fresh[-1])


def _with_params(entry: TuningEntry, untuned: Graph, spec: Path, request: Request) -> Outcome:
    def unused(cause: str, remedy: str) -> Problem:
        values = listing(f"{name} = {value}" for name, value in entry.params.items() if name not in request.params)
        return Problem("tuning-ignored", f"the tuned params ({values}) are not used: {cause}", remedy)

    if given := [name for name in entry.params if name in request.params]:
        raise unused(f"they were not tried with this {listing(given)}", "set them too, or tune with that value set")
    if entry.problem not in problem_digests(untuned):
        raise unused("they were tuned for other shapes or params", "run `pipeline tune` with these inputs and params")
    outcome = resolve(spec, replace(request, params={**entry.params, **request.params}))
    if outcome.graph is None:
        raise unused(f"with them, {(*outcome.errors, *outcome.unchecked)[0].message}", _RETUNE)
    if not current_sources({entry.tuned_source}, outcome.graph):
        raise unused("they are stale, since a file that they select has changed", _RETUNE)
    return outcome


def _serves(tuned: TunedLocal, launch: op.Launch, graph: Graph) -> bool:
    if tuned.build != build_digest(launch, graph):
        return False
    items = work_items(launch)
    if items is None or tuned.items is None:
        return True
    return items <= tuned.items * _SIMILAR_ITEMS and tuned.items <= items * _SIMILAR_ITEMS


def open_launches(graph: Graph) -> Iterator[op.Launch]:
    """The launches whose work-group size neither the spec nor the kernel fixes."""
    for operation in op.flatten(graph.operations):
        if isinstance(operation, op.Launch) and operation.range.local is None:
            yield operation


def work_items(launch: op.Launch) -> int | None:
    sizes: Any = launch.range.sizes
    return prod(sizes) if sizes and all(isinstance(size, int) for size in sizes) else None


def with_locals(graph: Graph, sizes: Mapping[str, tuple[int, ...]]) -> Graph:
    """The graph with a preferred work-group size for some tasks."""
    if not sizes:
        return graph
    changed: dict[op.Operation, op.Operation] = {}  # tasks and the graph share their operations, and still must

    def operation(old: op.Operation) -> op.Operation:
        if old not in changed:
            if isinstance(old, op.Loop):
                changed[old] = replace(old, body=tuple(map(operation, old.body)))
            elif isinstance(old, op.Launch) and old.range.local is None and old.origin.name in sizes:
                changed[old] = replace(old, tuned_local=sizes[old.origin.name])
        return changed.get(old, old)

    def task(old: Task) -> Task:
        return replace(old, operations=tuple(map(operation, old.operations)), body=tuple(map(task, old.body)))

    return replace(graph, operations=tuple(map(operation, graph.operations)), tasks=tuple(map(task, graph.tasks)))
