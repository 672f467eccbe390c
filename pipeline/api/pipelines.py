"""A loaded spec."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from pipeline.api.display import PlanDisplay, SpecDisplay
from pipeline.api.inputs import as_inputs, plan_key, read_whole
from pipeline.api.progress import progress_in_a_notebook
from pipeline.api.run_params import as_params
from pipeline.diagnostics import PipelineError, SpecError, TooLarge
from pipeline.frontend.resolve import Request
from pipeline.planner import Options

if TYPE_CHECKING:
    import pyopencl

    from pipeline.api.graphs import Call
    from pipeline.ir.graph import Graph


class Pipeline:
    """A loaded spec; `load` and `loads` make one. Calls from several threads take turns.

    Use it in a `with` block, or call `close`, to free the device's memory at once.
    """

    def __init__(
        self,
        path: Path,
        request: Request,
        choices: list[str],
        queue: pyopencl.CommandQueue | None,
        options: Options,
        tuned: bool,
        memory_limit: int | None = None,
    ) -> None:
        # Imported here, so that `check` works where pyopencl does not.
        from pipeline.api.graphs import Graphs
        from pipeline.api.jobs import Jobs
        from pipeline.runtime.machine import OpenCLMachine

        self._options = options
        self._machine = OpenCLMachine(choices, queue, memory_limit=memory_limit)
        self._graphs = Graphs(path.absolute(), request, self._machine, tuned)
        self._jobs = Jobs(self._graphs, options)
        self._lock = threading.RLock()
        self._closed = False

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        outputs: Iterable[str] | None = None,
        save: bool = False,
        to_host: bool = True,
    ) -> dict[str, Any]:
        """Run once, and give the outputs by name.

        `inputs` holds paths, or anything that NumPy takes, by the names of the spec's inputs. `params` replaces params
        for this run only. `outputs` names the buffers to give, outputs or not, and only the tasks that they need run.
        With `save`, the outputs that have paths are written too. With `to_host=False` they stay on the device, as
        pyopencl arrays.

        Data that does not fit on the device is worked on in tiles, and inputs such as h5py, Zarr and Dask arrays are
        then read by region. With `save`, its large outputs come back as arrays that read their files when sliced.

        Raises SpecError if the inputs or params do not suit the spec, and RunError if the run fails.
        """
        with self._turn():
            self._follow_edits()
            if self._graphs.is_batch:
                return self._run_batch(as_inputs({} if inputs is None else inputs), as_params(params), outputs, save)
            call = self._call(inputs, params, outputs)
            try:
                graph, results = self._jobs.run(call, to_host, will_save=save)
            except TooLarge:
                if not to_host:
                    raise
                return self._jobs.run_tiled(call, save)
            if save:
                from pipeline.engine.job import save_outputs

                save_outputs(graph, results if to_host else {name: array.get() for name, array in results.items()})
            return results

    def stream(self, inputs: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
        """Run once for each of `inputs`, and yield the outputs in the same order.

        Reading, transfers and kernels of neighbouring items overlap. Only a few items are taken ahead.
        An item that does not fit on the device is worked on in tiles.
        """
        from pipeline.engine.stages import Engine
        from pipeline.engine.streaming import stream

        with self._turn():
            self._follow_edits()
        graphs = self._graphs
        if graphs.is_batch:
            raise SpecError(f"{graphs.name} has its own [batch]\n  help: use run(save=True), or remove [batch]")
        # The caller's items may come slowly, and none should wait for those after it.
        engine = Engine(self._machine, self._options, bundles=False)
        items = (graphs.call(as_inputs(item, lazily=True), {}, None).inputs for item in inputs)

        def graph_for(given: Mapping[str, Any]) -> Graph:
            return graphs.graph_for(graphs.call(given, {}, None))

        def run_tiled(given: Mapping[str, Any]) -> dict[str, Any]:
            with self._turn():
                return self._jobs.run_tiled(graphs.call(given, {}, None), save=False)

        return stream(engine, items, plan_key, graph_for, self._turn, read_whole, run_tiled)

    def plan(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        outputs: Iterable[str] | None = None,
    ) -> PlanDisplay:
        """What `run` would do with these arguments. It prints as `pipeline plan` does, and is a picture in a notebook.

        Left out, the inputs have the types and shapes of the latest run's.
        """
        from pipeline.planner import make_plan

        with self._turn():
            self._follow_edits()
            call = self._call(inputs, params, outputs)
            if inputs is None:
                call = call._replace(inputs=self._jobs.latest_inputs)
            try:
                return PlanDisplay(make_plan(self._graphs.graph_for(call), self._options))
            except TooLarge:
                from pipeline.tiles.describing import tiles_text

                tiled = self._jobs.tiled_plan(call)
                return PlanDisplay(tiled.busiest_plan(), tiles_text(tiled))

    def close(self) -> None:
        """Free the device's memory. Arrays that `run` returned stay valid."""
        with self._lock:
            self._closed = True
            self._jobs.clear()
            self._machine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()

    def _display(self) -> SpecDisplay:
        graphs = self._graphs
        return SpecDisplay(graphs.name, graphs.spec, graphs.request.params, graphs.as_loaded)

    def _turn(self) -> AbstractContextManager[Any]:
        if self._closed:
            raise PipelineError("the pipeline is closed\n  help: load it again")
        return self._lock

    def _follow_edits(self) -> None:
        if self._graphs.reload_if_edited():
            self._jobs.clear()

    def _call(
        self,
        inputs: Mapping[str, Any] | None,
        params: Mapping[str, Any] | None = None,
        outputs: Iterable[str] | None = None,
    ) -> Call:
        given = as_inputs({} if inputs is None else inputs, lazily=True)
        return self._graphs.call(given, as_params(params), None if outputs is None else _names(outputs))

    def _run_batch(self, given: dict[str, Any], params: dict[str, Any], outputs: object, save: bool) -> dict[str, Any]:
        from pipeline.batch.local import LocalCrew
        from pipeline.batch.opening import open_batch
        from pipeline.batch.running import batch_run
        from pipeline.batch.summary import passed_over_notes
        from pipeline.ir.batch import label

        graphs = self._graphs
        if not save or outputs is not None or not all(isinstance(value, str) for value in given.values()):
            remedy = "call run(save=True), with paths as inputs; stream() takes arrays, on a spec with no [batch]"
            raise SpecError(f"{graphs.name} is a batch, which goes from files to files\n  help: {remedy}")
        request = replace(graphs.request, inputs=given, params={**graphs.request.params, **params})
        assignment, graph, warnings = open_batch(graphs.path, request, self._machine, tuned=graphs.tuned)
        graphs.tell([*warnings, *passed_over_notes(assignment.batch)])
        with (
            closing(LocalCrew(assignment, [self._machine], self._options)) as crew,
            batch_run(assignment, graph, machine=self._machine) as run,
            progress_in_a_notebook(lambda: ("items", run.tally.done, run.tally.total)),
        ):
            tally = run.run(crew)
        for item, error in tally.failures:
            error.add_note(f"  in the item {label(item)}")
            raise error
        return tally.printed


def _names(outputs: Iterable[str]) -> tuple[str, ...]:
    names = list(outputs) if isinstance(outputs, Iterable) and not isinstance(outputs, str) else [outputs]
    if not all(isinstance(name, str) for name in names):
        raise SpecError('outputs must be the names of buffers\n  help: pass a list, such as ["blurred"]')
    return tuple(dict.fromkeys(map(str, names)))
