"""A progress bar for a long run on a terminal."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from pipeline.engine.job import Job
from pipeline.engine.position import position_of
from pipeline.ir import operations as op
from pipeline.support.progress import shown_if_slow

_REFRESH_SECONDS = 0.1


def progress_of(job: Job) -> AbstractContextManager[None]:
    if not sys.stderr.isatty() or _has_python_tasks(job):
        return nullcontext()
    return shown_if_slow(partial(_show, job))


@contextmanager
def counted_progress(things: str, total: int, kept: int = 0) -> Iterator[Callable[[int], None]]:
    """For items or tiles, with the time that is left. What it gives takes the number done, those `kept` included."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn(things + ", {task.fields[rate]:.1f} a second,"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    started = time.perf_counter()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total, completed=kept, rate=0.0)
        yield lambda done: bar.update(task, completed=done, rate=(done - kept) / (time.perf_counter() - started))


def _has_python_tasks(job: Job) -> bool:
    """The terminal is theirs: a bar would wipe out a prompt, or a debugger's."""
    return any(isinstance(step.operation, op.HostCall) for step in job.executor.submission.steps)


def _show(job: Job, ended: threading.Event) -> None:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("")
        while not ended.is_set():
            name, done, total = position_of(job)
            bar.tasks[0].total = total  # `update` cannot set None
            bar.update(task, description=name, completed=done)
            ended.wait(_REFRESH_SECONDS)
