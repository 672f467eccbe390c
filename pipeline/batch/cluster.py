"""Items on a Dask cluster, in chunks. Dask does the scheduling, and gives a dead worker's chunks to others."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import pickle
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from pipeline.batch import worker
from pipeline.batch.assignment import Assignment, StateKey
from pipeline.batch.flow import Done
from pipeline.batch.parcel import pack
from pipeline.batch.running import Effort
from pipeline.batch.stacks import Writers
from pipeline.diagnostics import PipelineError, RunError, SpecError
from pipeline.dtypes import host_layout
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph
from pipeline.planner import Options
from pipeline.temporaries import scratch_folder

_CHUNKS_A_WORKER = 8
_LARGEST_CHUNK = 256
_WORKERS_TO_COME = 8  # a guess, for a cluster whose jobs are all still queued
_LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def connect(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """A client of a running scheduler, with Dask's own TLS settings, or of `workers` new local processes."""
    try:
        import distributed
        from dask import config as dask_config
    except ImportError:
        raise SpecError("--workers and --scheduler need Dask\n  help: install pipeline's cluster extra") from None
    dask: Any = distributed
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with contextlib.ExitStack() as stack:
        if not scheduler:
            scratch = stack.enter_context(scratch_folder())
            stack.enter_context(dask_config.set({"temporary-directory": str(scratch)}))
            # Killed workers leave semaphores, which Python's tracker removes, and would warn of.
            quiet = [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"]
            os.environ["PYTHONWARNINGS"] = ",".join(filter(None, quiet))
        address = scheduler or stack.enter_context(
            dask.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            if scheduler:
                asyncio.run(_knock(dask, scheduler))
            client = stack.enter_context(dask.Client(address, set_as_default=False))
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            remedy = "check the address, and for tls:// Dask's distributed.comm.tls settings"
            raise RunError(f'cannot join the scheduler at "{scheduler}": {error}\n  help: {remedy}') from None
        if not scheduler:
            client.run(worker.die_quietly_on_interrupt)
        yield client


async def _knock(dask: Any, address: str) -> None:
    """A client that fails on a bad address or TLS setting hangs as it is collected. A bare connection does not."""
    connection = await dask.comm.connect(address, **dask.Security().get_connection_args("client"))
    await connection.close()


class ClusterCrew:
    def __init__(
        self, client: Any, assignment: Assignment, graph: Graph, options: Options, choices: tuple[str, ...]
    ) -> None:
        self._client = client
        self._assignment = assignment
        self._graph = graph
        self._parcel = pack(assignment, graph, options, choices)
        self._efforts: dict[str, Effort] = {}

    def worker_count(self) -> int:
        return len(self._client.nthreads())

    def run(
        self, items: Iterable[Item], writers: Writers, states: dict[StateKey, Any], keep_going: bool
    ) -> Generator[Done, None, None]:
        import distributed

        dask: Any = distributed
        waiting, token = list(items), self._parcel.token
        self._create_stacks(waiting, writers)
        size = max(
            1, min(_LARGEST_CHUNK, len(waiting) // (_CHUNKS_A_WORKER * (self.worker_count() or _WORKERS_TO_COME)))
        )
        # As a task's result it is sent to each worker once, and is made again if its holder dies.
        parcel = self._client.submit(bytes, pickle.dumps(self._parcel), key=f"pipeline-parcel-{token}")
        chunks = {}
        for start in range(0, len(waiting), size):
            chunk, key = waiting[start : start + size], f"pipeline-items-{token}-{start}"
            future = self._client.submit(
                worker.run_chunk, token, parcel, pickle.dumps(chunk), keep_going, key=key, priority=-start
            )
            chunks[future] = chunk
        try:
            for future in dask.as_completed(list(chunks), loop=self._client.loop):
                results = self._results(future, chunks.pop(future))
                yield from results
                if not keep_going and any(done.error for done in results):
                    return
        finally:
            with contextlib.suppress(Exception):  # the cluster may be the very thing that failed
                self._client.cancel(list(chunks))
                self._client.run(worker.forget, token, on_error="ignore")

    def _results(self, future: Any, chunk: list[Item]) -> list[Done]:
        import distributed

        try:
            result = future.result()
        except distributed.KilledWorker:
            error = RunError("every worker that ran these items died\n  help: run them without a cluster to see why")
            return [Done(item, None, error) for item in chunk]
        except Exception as failure:
            remedy = "see that every worker has the same release of pipeline"
            raise RunError(f"the cluster failed: {failure!r}\n  help: {remedy}") from None
        if isinstance(result, PipelineError):
            raise result
        earlier = self._efforts.get(result.worker)
        if earlier is None or earlier.devices.total() <= result.effort.devices.total():
            self._efforts[result.worker] = result.effort
        return list(result.done)

    def _create_stacks(self, items: list[Item], writers: Writers) -> None:
        """Workers write their slices into files that must be there already."""
        batch = self._assignment.batch
        for name, stream in batch.outputs.items():
            if stream.slice and stream.path:
                buffer = self._graph.buffers[name]
                dtype, shape = host_layout(buffer.element, buffer.shape)
                for stack in {stream.path.at(item) for item in items}:
                    writers.create(stack, dtype, (len(batch.keys[stream.slice].values), *shape))

    def effort(self) -> Effort:
        total = Effort()
        for effort in self._efforts.values():
            total.add(effort)
        return total
