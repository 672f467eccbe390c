"""Open a spec as a batch."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pipeline import formats
from pipeline.batch.assignment import Assignment, subject
from pipeline.diagnostics import Diagnostic, Problem, RunError
from pipeline.engine.job import resolve_tuned
from pipeline.formats import DataPath
from pipeline.frontend.resolve import Machine, Outcome, Request, resolve
from pipeline.ir.batch import Batch, Item
from pipeline.ir.graph import Graph
from pipeline.runtime.machine import OpenCLMachine

_BAD_ITEMS_PASSED = 100


def open_batch(
    spec: Path, request: Request, machine: Machine, keep_going: bool = False, tuned: bool = True
) -> tuple[Assignment, Graph, list[Diagnostic]]:
    """The batch, the graph of its first sound item, and that item's warnings, which the caller tells."""
    request = replace(request, needs_inputs=True)
    outcome = resolve_for(machine, spec, request, tuned)
    if outcome.errors and outcome.batch and (keep_going or not _blames_input(outcome)):
        # If another item is sound, the first is only a bad item, which fails in its turn and is named.
        later = replace(request, machine=machine, batch=outcome.batch)
        tried = (resolve(spec, replace(later, item=item)) for item in _unlike_the_first(outcome.batch))
        outcome = next((other for other in tried if not other.errors), outcome)
    if outcome.errors and all(error.code == "no-runtime" for error in outcome.errors):
        raise RunError(outcome.errors)
    graph = outcome.complete()
    told = frozenset(map(subject, outcome.warnings))
    return Assignment(spec, replace(request, batch=outcome.batch), tuned, told), graph, outcome.warnings


def resolve_for(machine: Machine, spec: Path, request: Request, tuned: bool) -> Outcome:
    if tuned and isinstance(machine, OpenCLMachine):
        return resolve_tuned(machine, spec, request)
    return resolve(spec, replace(request, machine=machine))


def _blames_input(outcome: Outcome) -> bool:
    return all(error.code.startswith("input-") for error in outcome.errors)


def _unlike_the_first(batch: Batch) -> Iterator[Item]:
    """Among the early items, one for each other set of input headers."""
    seen = set()
    with suppress(Problem):  # a bad name is refused later, whichever item has it
        for number, item in enumerate(islice(batch.items(), _BAD_ITEMS_PASSED)):
            headers = tuple(input_header(stream.path.at(item)) for stream in batch.inputs.values() if stream.path)
            if number and headers not in seen and None not in headers:
                yield item
            seen.add(headers)


def input_header(path: DataPath) -> Hashable:
    """None if it cannot be read."""
    try:
        return formats.layout(path)
    except Problem:
        return None
