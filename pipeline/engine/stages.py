"""The device's part in each stage of a flow: upload an item, compute it with the plan for its shape, fetch its results.

An item is any set of inputs for one run. Where it comes from and where its results go is up to the caller.
"""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from pipeline.diagnostics import Place, Problem
from pipeline.engine.errors import error_at, problems_at
from pipeline.engine.flow import HOST_THREADS, Bundle, FlowLimits, attempt
from pipeline.engine.job import Job
from pipeline.engine.plans import PlanCache
from pipeline.engine.sizes import fits
from pipeline.expr.values import Variables
from pipeline.ir.batch import Batch
from pipeline.ir.graph import Graph
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.planner import Options
from pipeline.planner.passes import hoist, share_in_sweeps
from pipeline.planner.transforms.hoisting import HoistedGraph
from pipeline.planner.transforms.sweeps import SweepSplit
from pipeline.runtime.execute.executor import HeldOutputs, Result
from pipeline.runtime.execute.state import Counts
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.memory.bundles import BUNDLE_BYTES, opened_bundle, upload_bundle
from pipeline.runtime.memory.feeds import Feed
from pipeline.runtime.memory.held import HeldArray, on_host
from pipeline.support.dtypes import Array

_MOST_PLANS = 32
_FEW_PLANS = 8
_SPARE_BYTES = 256 << 20  # what the plans may hold while they are more than a few
_GRAPHS_KEPT = 256
_WIDEST_BUNDLE = 64
_SMALL_BYTES = 512 << 10  # of an item, in and out; a larger one is mapped by itself, to spare it a second copy
_SHARE_OF_MEMORY = 0.25  # of the device's, for the items on their way in and out


@dataclass(frozen=True, eq=False)
class Specialization:
    """The spec, resolved for the items of one shape."""

    graph: Graph
    split: HoistedGraph
    sweep: SweepSplit  # of `split.each`
    item_bytes: int  # in and out
    fits: bool  # if not, the engine cannot run it

    @cached_property
    def stays_on_device(self) -> bool:
        """With several devices, only the plan knows where an input goes. The simulator takes only one thread."""
        return len(self.graph.targets) == 1 and not self.graph.targets[DEFAULT_DEVICE].is_simulator

    @cached_property
    def is_small(self) -> bool:
        return self.fits and self.stays_on_device and self.item_bytes <= _SMALL_BYTES


class Loaded(NamedTuple):
    specialization: Specialization
    inputs: dict[str, Any]  # feeds, or what they have become on the device
    spare: Mapping[str, Feed] = MappingProxyType({})  # inputs that an earlier item has most likely served for


@dataclass
class _Round:
    """The job of a part that several items of a sweep share, and what it gave last."""

    job: Job
    ignored: frozenset[str]
    key: Hashable = None
    results: Mapping[str, Any] = field(default_factory=dict)


class _ShapePlan(NamedTuple):
    """A specialization's job, and the buffers that are the same for all of its items."""

    job: Job
    rounds: list[_Round]
    shared: dict[str, Any]
    computed_bytes: int  # of `shared`, without the inputs that were only loaded, which all plans borrow
    device_memory: int

    def close(self) -> None:
        for job in (self.job, *(each.job for each in self.rounds)):
            job.close()


def _too_many_plans(plans: Collection[_ShapePlan]) -> bool:
    """A plan holds its working memory and what was computed for it. Items are only lent."""
    held = sum(plan.job.executor.state.memory.held_bytes + plan.computed_bytes for plan in plans)
    if len(plans) >= _MOST_PLANS or held > _SHARE_OF_MEMORY * min(plan.device_memory for plan in plans):
        return True
    return len(plans) >= _FEW_PLANS and held > _SPARE_BYTES


class Engine:
    """`compute` is for one thread; the other methods are for any."""

    def __init__(
        self,
        machine: OpenCLMachine,
        options: Options,
        carried: tuple[str, ...] = (),
        job_type: type[Job] = Job,
        bundles: bool = True,
    ) -> None:
        self.machine = machine
        self.options = replace(options, repeated=True)
        self.carried = carried
        self.buffer_pool = machine.buffer_pool
        self.counts = Counts()
        self.build_seconds = 0.0
        self.device_bytes = 0
        self.plans_made = 0
        self.limits = FlowLimits()
        self.job_type = job_type
        self._bundles = bundles
        self._specializations: OrderedDict[Hashable, Specialization] = OrderedDict()
        self._plans = PlanCache(_too_many_plans)
        self._loaded: dict[str, tuple[Hashable, Any]] = {}
        self._lock = threading.Lock()

    def specialize(
        self, key: Hashable, changing: Collection[str], resolve: Callable[[], Graph], batch: Batch | None = None
    ) -> Specialization:
        with self._lock:
            if (specialization := self._specializations.get(key)) is None:
                graph = resolve()
                split = hoist(graph, self.options, changing, self.carried)
                sweep = share_in_sweeps(split.each, self.options, batch)
                item_bytes = sum(graph.buffers[name].nbytes for name in {*changing, *graph.outputs})
                does_fit = fits(graph, split.once, [sweep.rest, *(part.graph for part in sweep.parts)], self.options)
                specialization = self._specializations[key] = Specialization(graph, split, sweep, item_bytes, does_fit)
                self._make_room(specialization)
                if len(self._specializations) > _GRAPHS_KEPT:
                    self._specializations.popitem(last=False)
            return specialization

    def _make_room(self, specialization: Specialization) -> None:
        """Fit what is on its way to the largest shape so far."""
        item_bytes = max(1, specialization.item_bytes)
        width = min(_WIDEST_BUNDLE, BUNDLE_BYTES // item_bytes) if self._bundles and specialization.is_small else 1
        memory = _SHARE_OF_MEMORY * specialization.graph.targets[DEFAULT_DEVICE].global_mem_size
        depth = max(1, min(HOST_THREADS + 2, int(memory // (2 * width * item_bytes))))
        if len(self._specializations) > 1:
            depth, width = min(depth, self.limits.depth), min(width, self.limits.width)
        self.limits.depth, self.limits.width = depth, width

    def upload(self, loaded: Loaded) -> Loaded:
        if not loaded.specialization.stays_on_device:
            return loaded
        uploaded = {}
        for name, feed in loaded.inputs.items():
            with problems_at(feed.buffer.place):
                uploaded[name] = self.buffer_pool.upload(feed, DEFAULT_DEVICE)
        self.counts.moved(to_device=len(uploaded))
        return loaded._replace(inputs=uploaded)

    def upload_all(self, bundle: Bundle) -> Bundle:
        """A large item among small ones keeps its feeds until it is computed, so memory stays flat."""
        if len(bundle) == 1:
            return [attempt(lambda _, loaded: self.upload(loaded), bundle[0])]
        small = [done.result for done in bundle if not done.error and done.result.specialization.is_small]
        feeds: list[Feed] = [feed for loaded in small for feed in loaded.inputs.values()]
        if not feeds:
            return bundle
        with problems_at(feeds[0].buffer.place):
            uploads = dict(zip(feeds, upload_bundle(self.buffer_pool, feeds, DEFAULT_DEVICE), strict=True))
        self.counts.moved(to_device=sum([isinstance(upload, HeldArray) for upload in uploads.values()]))

        def uploaded(_: object, loaded: Loaded) -> Loaded:
            inputs = {name: uploads.get(feed, feed) for name, feed in loaded.inputs.items()}
            for name, upload in inputs.items():
                if isinstance(upload, Problem):
                    raise error_at(upload, loaded.inputs[name].buffer.place)
            return loaded._replace(inputs=inputs)

        return [attempt(uploaded, done) for done in bundle]

    def compute(
        self, specialization: Specialization, inputs: Mapping[str, Any], variables: Variables
    ) -> dict[str, Any]:
        """The item's outputs, and its carried buffers. `inputs` may replace what the plan starts with."""
        plan = self._plans.find(specialization)
        if plan is None:
            plan = self._plans.make(specialization, lambda: self._prepare(specialization))
        given = plan.shared | dict(inputs)
        for shared in plan.rounds:
            key = repr([(name, value) for name, value in variables.items() if name not in shared.ignored])
            if shared.key != key:
                shared.key, shared.results = None, {}
                shared.results = self._run(shared.job, specialization, given, variables)
                shared.key = key
            given |= shared.results
        return self._run(plan.job, specialization, given, variables)

    def _run(
        self, job: Job, specialization: Specialization, inputs: Mapping[str, Any], variables: Variables
    ) -> dict[str, Any]:
        holding = HeldOutputs(self.buffer_pool, job.executor.output_names) if specialization.stays_on_device else None
        result: Result = job.executor.run(inputs, variables=variables, holding=holding)
        self.counts.launches += result.launches
        self.counts.moved(result.to_device, result.to_host)
        return result.outputs

    def _prepare(self, specialization: Specialization) -> _ShapePlan:
        started = time.perf_counter()
        graph, split = specialization.graph, specialization.split
        shared = self._shared(specialization)
        job = self.job_type(specialization.sweep.rest, self.machine, self.options)
        parts = specialization.sweep.parts
        rounds = [_Round(self.job_type(part.graph, self.machine, self.options), part.ignored) for part in parts]
        round_bytes = sum(each.job.plan.device_bytes for each in rounds)
        self.plans_made += 1
        self.device_bytes = max(self.device_bytes, job.plan.device_bytes + round_bytes)
        self.build_seconds += time.perf_counter() - started
        computed_bytes = sum(graph.buffers[name].nbytes for name in shared if name not in split.sources)
        return _ShapePlan(
            job, rounds, shared, computed_bytes + round_bytes, graph.targets[DEFAULT_DEVICE].global_mem_size
        )

    def _shared(self, specialization: Specialization) -> dict[str, Any]:
        """Run what is the same for every item of a shape. What was loaded for another shape is not loaded again."""
        split = specialization.split
        shared = {name: held for name, (source, held) in self._loaded.items() if split.sources.get(name) == source}
        if len(shared) < len(split.shared):
            once = self.job_type(split.once_without(shared), self.machine, replace(self.options, repeated=False))
            try:
                shared |= self._run(once, specialization, shared, {})
            finally:
                once.close()
        self._loaded.update({name: (source, shared[name]) for name, source in split.sources.items()})
        return shared

    @contextmanager
    def opened(self, results: Sequence[Any], place: Place) -> Iterator[list[Array]]:
        """Results as host arrays, which are only good inside the block."""
        held = [result for result in results if isinstance(result, HeldArray)]
        small = [result for result in held if result.buffer.nbytes <= _SMALL_BYTES]
        arrays: dict[HeldArray, Array] = {}
        with problems_at(place), ExitStack() as stack:
            if len(small) > 1:
                together = stack.enter_context(opened_bundle(self.buffer_pool, small, DEFAULT_DEVICE))
                arrays.update(zip(small, together, strict=True))
            arrays.update({result: stack.enter_context(result.opened()) for result in held if result not in arrays})
            self.counts.moved(to_host=len(held))
            yield [arrays[result] if isinstance(result, HeldArray) else result for result in results]

    def copied(self, results: Mapping[str, Any], place: Place) -> dict[str, Array]:
        self.counts.moved(to_host=sum(isinstance(result, HeldArray) for result in results.values()))
        with problems_at(place):
            return {name: on_host(result) for name, result in results.items()}

    def close(self) -> None:
        """Free the plans. It can go on afterwards."""
        self._loaded.clear()
        self._plans.clear()
