"""The latest submission of each step: an event, a future for work on a host thread, or None once it has ended."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

import pyopencl as cl

from pipeline.ir.plan import Step
from pipeline.runtime.execute.state import Submit


class StepFailure(Exception):
    def __init__(self, step: Step, cause: BaseException) -> None:
        self.step = step
        self.cause = cause


class BoundCommand(NamedTuple):
    """What `submit` gives goes into the step's cell. If that is NOTHING, `skip` gives what stands for its waits."""

    step: int
    submit: Submit
    wait_list: tuple[int, ...]
    skip: Callable[[], Any]


def await_cells(cells: Iterable[Any]) -> None:
    for cell in cells:
        if isinstance(cell, Future):
            cell.result()
        elif cell is not None:
            cell.wait()


def status_of(event: cl.Event) -> int:
    try:
        return int(event.command_execution_status)
    except cl.Error:
        return -1
