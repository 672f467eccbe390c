"""Problems met during a run, as errors that name their place in the spec."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.diagnostics import PipelineError, Place, Problem
from pipeline.runtime.execute.executor import error_for


def error_at(problem: Problem, place: Place) -> PipelineError:
    return error_for(problem.at(place))


@contextmanager
def problems_at(place: Place) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        raise error_at(problem, place) from None
