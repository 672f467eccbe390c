"""Items on a Dask cluster, in chunks. Dask does the scheduling."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from pipeline.batch import worker
from pipeline.batch.assignment import Assignment, StateKey
from pipeline.batch.cluster.chunks import Chunk
from pipeline.batch.cluster.results import Reports, result_of
from pipeline.batch.files.stacks import StackWriters
from pipeline.batch.worker.marks import TaskProgress
from pipeline.batch.worker.parcel import ShippedBatch, pack
from pipeline.batch.worker.stations import ChunkResult
from pipeline.diagnostics import RunError, SpecError
from pipeline.engine.effort import DeviceWork
from pipeline.engine.flow import ItemOutcome
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph
from pipeline.planner import Options
from pipeline.support.dtypes import host_layout
from pipeline.support.temporaries import scratch_folder

_CHUNKS_A_WORKER = 8
_LARGEST_CHUNK = 256
_WORKERS_TO_COME = 8  # a guess, for a cluster whose jobs are all still queued
_ROUNDS_IN_VAIN = 3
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
            # Dask would give a worker up for good if it were down again 15 s after a crash.
            settings = {"temporary-directory": str(scratch), "distributed.deploy.lost-worker-timeout": "365d"}
            stack.enter_context(dask_config.set(settings))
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
            client.register_worker_callbacks(worker.die_quietly_on_interrupt)  # in restarted workers too
        yield client


async def _knock(dask: Any, address: str) -> None:
    """A client that fails on a bad address or TLS setting hangs as it is collected. A bare connection does not."""
    connection = await dask.comm.connect(address, **dask.Security().get_connection_args("client"))
    await connection.close()


class ClusterCrew:
    def __init__(
        self,
        client: Any,
        assignment: Assignment,
        graph: Graph,
        options: Options,
        choices: tuple[str, ...],
        memory_limit: int | None = None,
    ) -> None:
        self._client = client
        self._assignment = assignment
        self._graph = graph
        self._parcel = pack(assignment, graph, options, choices, memory_limit)
        self._reports = Reports()

    def run(
        self, items: Iterable[Item], writers: StackWriters, states: dict[StateKey, Any], keep_going: bool
    ) -> Generator[ItemOutcome, None, None]:
        waiting = list(items)
        self._create_stacks(waiting, writers)
        size = max(
            1,
            min(
                _LARGEST_CHUNK, len(waiting) // (_CHUNKS_A_WORKER * (len(self._client.nthreads()) or _WORKERS_TO_COME))
            ),
        )
        with contextlib.closing(_Tasks(self._client, self._parcel, keep_going)) as tasks:
            for start in range(0, len(waiting), size):
                tasks.submit(Chunk(self._assignment, start, waiting[start : start + size]))
            for results in tasks.results(self._reports.add):
                yield from results
                if not keep_going and any(done.error for done in results):
                    return

    def _create_stacks(self, items: list[Item], writers: StackWriters) -> None:
        """Workers write their slices into files that must be there already."""
        batch = self._assignment.batch
        for name, stream in batch.outputs.items():
            if stream.slice and stream.path:
                buffer = self._graph.buffers[name]
                dtype, shape = host_layout(buffer.element, buffer.shape)
                for stack in {stream.path.at(item) for item in items}:
                    writers.create(stack, dtype, (len(batch.keys[stream.slice].values), *shape))

    def effort(self) -> DeviceWork:
        return self._reports.effort()


class _Tasks:
    """The chunks of one batch that are on the cluster."""

    def __init__(self, client: Any, parcel: ShippedBatch, keep_going: bool) -> None:
        import distributed

        self._dask: Any = distributed
        self._client = client
        self._parcel = parcel
        self._keep_going = keep_going
        self._sent: Any = None
        self._keys: list[str] = []
        self._pending: dict[Any, Chunk] = {}
        self._completed = self._dask.as_completed(loop=client.loop)

    def submit(self, chunk: Chunk) -> None:
        token, number = self._parcel.token, len(self._keys)
        if self._sent is None or self._sent.status == "error":
            # As a task's result it is sent to each worker once, and is made again if its holder dies.
            self._sent = self._client.submit(bytes, pickle.dumps(self._parcel), key=f"pipeline-parcel-{token}-{number}")
        self._keys.append(f"pipeline-items-{token}-{number}")
        arguments = (token, self._sent, pickle.dumps(chunk.items), self._keep_going)
        future = self._client.submit(worker.run_chunk, *arguments, key=self._keys[-1], priority=-chunk.start)
        self._pending[future] = chunk
        self._completed.add(future)

    def results(self, on_result: Callable[[ChunkResult], None]) -> Iterator[list[ItemOutcome]]:
        unbegun = 0  # tasks in a row that were lost while they waited
        for future in self._completed:
            chunk, result = self._pending.pop(future), result_of(future)
            marks = TaskProgress(self._client, future.key)
            is_begun = result is not None or marks.begun.is_set()
            unbegun = 0 if is_begun else unbegun + 1
            if result is not None:
                on_result(result)
                yield result.done
            elif is_begun:
                settled, again = chunk.salvage(was_running=not marks.ended.is_set())
                yield settled
                for part in again:
                    self.submit(part)
            elif unbegun <= _ROUNDS_IN_VAIN * (len(self._pending) + 1):
                self.submit(chunk)
            else:
                raise RunError("the workers die before they begin any item\n  help: see the workers' logs")

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the cluster may be the very thing that failed
            self._client.cancel(list(self._pending))
            self._client.run(worker.forget, self._parcel.token, on_error="ignore")
            for key in self._keys:
                TaskProgress(self._client, key).clear()
