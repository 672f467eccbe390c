"""A loaded spec's built plans, and the run of a call on the one that suits it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.api.graphs import Call, Graphs
from pipeline.api.inputs import described, file_headers, plan_key, read_whole
from pipeline.api.progress import progress_in_a_notebook
from pipeline.api.run_params import find_varying, params_key, steers_users_kernels, variables_of
from pipeline.diagnostics import PipelineError
from pipeline.engine.job import Job, check_outputs_writable
from pipeline.engine.plans import PlanCache
from pipeline.engine.position import position_of
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph
from pipeline.planner import Options

if TYPE_CHECKING:
    from pipeline.tiles.planning.plans import TiledPlan

_PLANS_KEPT = 4  # each holds device memory for one set of input shapes


class _Planned(NamedTuple):
    job: Job
    inputs: Mapping[str, Any]  # their types and shapes
    file_headers: Hashable  # of the spec's own input files, when the job was made
    varying: frozenset[str]
    needs_checks: bool  # some values of the varying params might send a kernel out of bounds

    def close(self) -> None:
        self.job.close()


class Jobs:
    def __init__(self, graphs: Graphs, options: Options) -> None:
        self._graphs, self._options = graphs, options
        self._plans = PlanCache[_Planned](is_full=lambda plans: len(plans) >= _PLANS_KEPT)
        self._varying: dict[Hashable, frozenset[str]] = {}
        self.latest_inputs: Mapping[str, Any] = {}

    def clear(self) -> None:
        self._plans.clear()
        self._varying.clear()

    def run(self, call: Call, to_host: bool, will_save: bool) -> tuple[Graph, dict[str, Any]]:
        planned = self._planned(call, may_vary=True)
        try:
            return self._run(planned, call, to_host, will_save)
        except PipelineError as error:
            if not planned.varying or not _may_try_again(planned.job.graph, error):
                raise
        # A plan for any value may have limits that one for this value lacks, and that one explains a mistake better.
        return self._run(self._planned(call, may_vary=False), call, to_host, will_save)

    def _run(self, planned: _Planned, call: Call, to_host: bool, will_save: bool) -> tuple[Graph, dict[str, Any]]:
        job = planned.job
        if planned.needs_checks:
            self._graphs.graph_for(call)
        if job.plan.warnings:
            self._graphs.tell(f"note: {warning}" for warning in job.plan.warnings)
        if will_save:
            check_outputs_writable(job.graph)
        variables = variables_of(call.params, planned.varying) if planned.varying else None
        with progress_in_a_notebook(partial(position_of, job)):
            return job.graph, job.run(read_whole(call.inputs), to_host, variables).outputs

    def tiled_plan(self, call: Call) -> TiledPlan:
        from pipeline.tiles.opening import tiled_plan

        self.latest_inputs = described(call.inputs)
        return tiled_plan(self._graphs.graph_with_steps(call), self._options, call.inputs)

    def run_tiled(self, call: Call, save: bool) -> dict[str, Any]:
        from pipeline.api.tiled import run_tiled
        from pipeline.tiles.opening import held_whole

        plan = self.tiled_plan(call)
        self._graphs.tell(f"note: {note}" for note in held_whole(plan))
        if save:
            check_outputs_writable(plan.graph)
        self._plans.clear()  # the tiles may need all of the device
        return run_tiled(plan, self._graphs.machine, call.inputs, save)

    def _planned(self, call: Call, may_vary: bool) -> _Planned:
        kinds = params_key(call.params) if call.params else None
        varying = self._varying.get(kinds, frozenset()) if may_vary else frozenset()
        planned = self._plans.find(_key(call, varying))
        if planned is None or planned.file_headers != file_headers(planned.job.graph, call.inputs):
            graph = self._graphs.graph_for(call)  # first, so that a plain mistake is told as one
            if call.params and may_vary:
                graph_with = cache(partial(self._graphs.varying_graph, call))
                varying = self._varying[kinds] = find_varying(call.params, lambda names: bool(graph_with(names)))
                graph = (graph_with(varying) if varying else None) or graph
            planned = self._plans.make(_key(call, varying), lambda: self._plan(call, graph, varying))
        self.latest_inputs = planned.inputs
        return planned

    def _plan(self, call: Call, graph: Graph, varying: frozenset[str]) -> _Planned:
        job = Job(graph, self._graphs.machine, self._options)
        needs_checks = bool(varying) and steers_users_kernels(graph, variables_of(call.params, varying))
        return _Planned(job, described(call.inputs), file_headers(graph, call.inputs), varying, needs_checks)


def _key(call: Call, varying: frozenset[str]) -> Hashable:
    return plan_key(call.inputs), params_key(call.params, varying) if call.params else None, call.outputs


def _may_try_again(graph: Graph, error: PipelineError) -> bool:
    """A Python function may have had effects, and a device that has failed is no better the second time."""
    calls_python = any(isinstance(operation, op.HostCall) for operation in op.flatten(graph.operations))
    return not calls_python and not any(each.code.startswith(("device-", "input-")) for each in error.diagnostics)
