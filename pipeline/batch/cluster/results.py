"""What comes back from workers."""

from __future__ import annotations

from typing import Any

from pipeline.batch.worker.stations import ChunkResult
from pipeline.diagnostics import PipelineError, RunError
from pipeline.engine.effort import DeviceWork
from pipeline.support.notices import notify


def result_of(future: Any) -> Any:
    """None if Dask has given the task up, as workers died with it."""
    from distributed import KilledWorker

    try:
        result = future.result()
    except KilledWorker:
        return None
    except Exception as failure:
        remedy = "see that every worker has the same release of pipeline"
        raise RunError(f"the cluster failed: {failure!r}\n  help: {remedy}") from None
    if isinstance(result, PipelineError):
        raise result
    return result


class Reports:
    """Passes the workers' warnings on, and keeps the latest account of each one's work."""

    def __init__(self) -> None:
        self._efforts: dict[str, DeviceWork] = {}
        self._told: set[str] = set()

    def add(self, result: ChunkResult) -> None:
        for text in result.warnings:
            if (headline := text.partition("\n")[0]) not in self._told:  # several workers may find the same
                self._told.add(headline)
                notify(text)
        earlier = self._efforts.get(result.worker)
        if earlier is None or earlier.devices.total() <= result.effort.devices.total():
            self._efforts[result.worker] = result.effort

    def effort(self) -> DeviceWork:
        total = DeviceWork()
        for effort in self._efforts.values():
            total.add(effort)
        return total

    def take_effort(self) -> DeviceWork:
        total, self._efforts = self.effort(), {}
        return total
