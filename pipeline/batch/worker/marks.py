"""What a task leaves on the scheduler, where it outlives its worker."""

from __future__ import annotations

from typing import Any


class TaskProgress:
    """How far the task `key` has come."""

    def __init__(self, client: Any, key: str) -> None:
        import distributed

        dask: Any = distributed
        self.begun, self.ended = (dask.Event(f"{key}-{stage}", client) for stage in ("begun", "ended"))

    def clear(self) -> None:
        self.begun.clear()
        self.ended.clear()
