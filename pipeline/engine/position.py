"""How far a run has come, for a progress bar on another thread."""

from __future__ import annotations

import sys

from pipeline.engine.job import Job
from pipeline.expr.functions import ENDLESS
from pipeline.ir import operations as op


def position_of(job: Job) -> tuple[str, int, int | None]:
    """What is running, and how far it has come: in passes for a loop, and else in steps."""
    submission, variables = job.executor.submission, job.executor.state.variables
    current = submission.steps[submission.position].operation
    if isinstance(current, op.Loop) and isinstance(values := current.values, range | tuple):
        index = variables.get(current.index)
        if index is not None and index in values and not values[sys.maxsize - 1 :]:
            return current.origin.name, values.index(index), None if values == ENDLESS else len(values)
    waiting = job.executor.steps_in_flight()
    name = waiting[0].operation.origin.name if waiting else current.origin.name
    return name, max(0, submission.position + 1 - len(waiting)), len(submission.steps)
