"""Items on one device: a plan for each shape, and the work of each stage."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pipeline.batch.flow import FILE_THREADS
from pipeline.diagnostics import Place, Problem, RunError, SpecError
from pipeline.dtypes import Array
from pipeline.expr.values import Variables
from pipeline.ir.graph import Graph
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.job import Job
from pipeline.planner import Options
from pipeline.planner.hoisting import Split, split_graph
from pipeline.runtime.executor import Holding, Result
from pipeline.runtime.feeds import Feed
from pipeline.runtime.held import Held, on_host
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.state import Counts

_JOBS_KEPT = 8
_GRAPHS_KEPT = 256
_SHARE_OF_MEMORY = 0.25  # of the device's, for the items on their way in and out


@dataclass(frozen=True, eq=False)
class Shaped:
    """The spec, resolved for the items of one shape."""

    graph: Graph
    split: Split

    @property
    def stays_on_device(self) -> bool:
        """With several devices, only the plan knows where an input goes. The simulator takes only one thread."""
        return len(self.graph.targets) == 1 and "Oclgrind" not in self.graph.targets[DEFAULT_DEVICE].name


@contextmanager
def problems_at(place: Place) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        raise (SpecError if problem.code.startswith("input-") else RunError)([problem.at(place)]) from None


class Engine:
    """`compute` is for one thread; the other methods are for any."""

    def __init__(
        self, machine: OpenCLMachine, options: Options, carried: tuple[str, ...] = (), job_type: type[Job] = Job
    ) -> None:
        self.machine = machine
        self.options = replace(options, repeated=True)
        self.carried = carried
        self.ring = machine.ring
        self.counts = Counts()
        self.build_seconds = 0.0
        self.device_bytes = 0
        self.plans_made = 0
        self._job_type = job_type
        self._depth = 1
        self._shapes: OrderedDict[Hashable, Shaped] = OrderedDict()
        self._jobs: OrderedDict[Shaped, tuple[Job, dict[str, Any]]] = OrderedDict()
        self._lock = threading.Lock()

    def depth(self) -> int:
        return self._depth

    def shaped(self, key: Hashable, changing: set[str], resolve: Callable[[], Graph]) -> Shaped:
        with self._lock:
            if key not in self._shapes:
                graph = resolve()
                self._shapes[key] = Shaped(graph, split_graph(graph, changing, self.carried, self.options.prune))
                self._fit_depth(graph, changing)
                if len(self._shapes) > _GRAPHS_KEPT:
                    self._shapes.popitem(last=False)
            return self._shapes[key]

    def _fit_depth(self, graph: Graph, changing: set[str]) -> None:
        item_bytes = sum(graph.buffers[name].nbytes for name in {*changing, *graph.outputs})
        room = _SHARE_OF_MEMORY * graph.targets[DEFAULT_DEVICE].global_mem_size
        fitting = max(1, min(FILE_THREADS + 2, int(room // max(1, 2 * item_bytes))))
        self._depth = fitting if len(self._shapes) == 1 else min(self._depth, fitting)

    def upload(self, shaped: Shaped, feeds: Mapping[str, Feed]) -> dict[str, Any]:
        if not shaped.stays_on_device:
            return dict(feeds)
        uploaded = {}
        for name, feed in feeds.items():
            with problems_at(feed.buffer.place):
                uploaded[name] = self.ring.upload(feed, DEFAULT_DEVICE)
        self.counts.moved(to_device=len(uploaded))
        return uploaded

    def compute(self, shaped: Shaped, inputs: Mapping[str, Any], variables: Variables) -> dict[str, Any]:
        """The item's outputs, and its carried buffers. `inputs` may replace what the plan starts with."""
        job, shared = self._job(shaped)
        return self._run(job, shaped, shared | dict(inputs), variables)

    def _run(self, job: Job, shaped: Shaped, inputs: Mapping[str, Any], variables: Variables) -> dict[str, Any]:
        holding = Holding(self.ring, job.executor.output_names) if shaped.stays_on_device else None
        result: Result = job.executor.run(inputs, variables=variables, holding=holding)
        self.counts.launches += result.launches
        self.counts.moved(result.to_device, result.to_host)
        return result.outputs

    def _job(self, shaped: Shaped) -> tuple[Job, dict[str, Any]]:
        if shaped in self._jobs:
            self._jobs.move_to_end(shaped)
            return self._jobs[shaped]
        started, shared = time.perf_counter(), {}
        room = shaped.graph.targets[DEFAULT_DEVICE].global_mem_size * _SHARE_OF_MEMORY
        while len(self._jobs) >= _JOBS_KEPT or sum(job.plan.device_bytes for job, _ in self._jobs.values()) > room:
            self._jobs.popitem(last=False)[1][0].close()
        if shaped.split.shared:
            once = self._job_type(shaped.split.once, self.machine, replace(self.options, repeated=False))
            try:
                shared = self._run(once, shaped, {}, {})
            finally:
                once.close()
        self._jobs[shaped] = (job := self._job_type(shaped.split.each, self.machine, self.options), shared)
        self.plans_made += 1
        self.device_bytes = max(self.device_bytes, job.plan.device_bytes)
        self.build_seconds += time.perf_counter() - started
        return self._jobs[shaped]

    @contextmanager
    def opened(self, results: Mapping[str, Any], place: Place) -> Iterator[dict[str, Array]]:
        """Results as host arrays, which are only good inside the block."""
        with problems_at(place), ExitStack() as stack:
            held = {name: result for name, result in results.items() if isinstance(result, Held)}
            self.counts.moved(to_host=len(held))
            yield {**results, **{name: stack.enter_context(result.opened()) for name, result in held.items()}}

    def copied(self, results: Mapping[str, Any], place: Place) -> dict[str, Array]:
        self.counts.moved(to_host=sum(isinstance(result, Held) for result in results.values()))
        with problems_at(place):
            return {name: on_host(result) for name, result in results.items()}

    def close(self) -> None:
        while self._jobs:
            self._jobs.popitem()[1][0].close()
