"""The cluster that `--workers` or `--scheduler` asks for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.cli import common
from pipeline.cli.running.wishes import RunWishes


@contextmanager
def client_for(wishes: RunWishes) -> Iterator[Any]:
    from pipeline.batch.cluster.crew import connect

    with connect(wishes.workers, wishes.scheduler) as client:
        if not client.nthreads():
            common.tell("note: the cluster has no workers yet; waiting for one")
        yield client
