"""A batch under `pipeline test`: each item's results, and nothing written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pipeline.batch.local import LocalCrew
from pipeline.batch.opening import open_batch
from pipeline.expr.values import substitute
from pipeline.frontend.resolve import Request
from pipeline.ir.batch import label
from pipeline.ir.graph import Graph
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.dtypes import Array


def each_result(spec: Path, request: Request, machine: OpenCLMachine) -> Iterator[tuple[str, Graph, dict[str, Array]]]:
    """For each item: its name, its graph with the expectations that are due, and its buffers.

    What is expected of a carried buffer is due with the last item that adds to it.
    """
    assignment, _, _ = open_batch(spec, request, machine)
    batch = assignment.batch
    last = {assignment.state_key(name, item): item for item in batch.items() for name in batch.carried}
    with (
        closing(LocalCrew(assignment, [machine], Options())) as crew,
        closing(crew.run(batch.items(), None, {}, False)) as results,
    ):
        for item, computed, error in results:
            if error:
                raise error
            graph = computed.graph
            due = [
                expectation
                for expectation in graph.expectations
                if last.get(assignment.state_key(expectation.buffer, item), item) == item
            ]
            params = {name: substitute(value, item) for name, value in graph.params.items()}
            yield label(item), replace(graph, params=params, expectations=tuple(due)), computed.results
