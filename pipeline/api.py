"""The Python interface."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from pipeline import formats
from pipeline.diagnostics import Diagnostic, PipelineError, Problem, SpecError
from pipeline.engine.plans import PlanCache
from pipeline.formats import DataPath, Header
from pipeline.frontend.resolve import Outcome, Request, resolve
from pipeline.frontend.resolve.context.spec_files import is_standard
from pipeline.frontend.resolve.survey import fill_path
from pipeline.frontend.resolve.values.given_paths import plain_input
from pipeline.ir.account import Account
from pipeline.ir.graph import Graph, is_device_array
from pipeline.planner import Options
from pipeline.support.files import file_version

if TYPE_CHECKING:
    import pyopencl

    from pipeline.engine.job import Job

_PLANS_KEPT = 4  # each holds device memory for one set of input shapes


class _Planned(NamedTuple):
    job: Job
    file_headers: Hashable  # of the spec's own input files, when the job was made


def check(path: str | os.PathLike[str], *, params: Mapping[str, Any] | None = None) -> list[Diagnostic]:
    """The errors and warnings in a spec. It needs no device, and runs nothing that the spec names."""
    return list(resolve(Path(path), Request(params=params or {}, proves=True)).diagnostics)


def load(
    path: str | os.PathLike[str],
    *,
    params: Mapping[str, Any] | None = None,
    device: str | Sequence[str] | None = None,
    queue: pyopencl.CommandQueue | None = None,
    serial: bool = False,
    fuse: bool = True,
    fold: bool = True,
    reuse: bool = True,
    prune: bool = True,
    tuned: bool = True,
) -> Pipeline:
    """Check a spec and make it ready to run.

    `params` replaces the spec's params, and `device` takes what `--device` does. With `queue`, the pipeline
    works in that queue's context. The other arguments switch optimisations off; the outputs stay the same.
    """
    if device is not None and queue is not None:
        raise SpecError("load() is given both device and queue\n  help: keep one; a queue brings its own device")
    choices: list[Any] = [] if device is None else list(device) if isinstance(device, list | tuple) else [device]
    if not all(isinstance(choice, str) for choice in choices):
        raise SpecError('device must be text, such as "gpu" or "0:1"\n  help: for a pyopencl device, pass queue=')
    options = Options(overlap=not serial, fuse=fuse, fold=fold and not serial, reuse=reuse, prune=prune, repeated=True)
    return Pipeline(Path(path), Request(params=dict(params or {})), choices, queue, options, tuned)


class Pipeline:
    """A loaded spec; `load` makes one. Calls from several threads take turns."""

    def __init__(
        self,
        path: Path,
        request: Request,
        choices: list[str],
        queue: pyopencl.CommandQueue | None,
        options: Options,
        tuned: bool,
    ) -> None:
        # Imported here, so that `check` works where pyopencl does not.
        from pipeline.runtime.machine import OpenCLMachine

        self._path = path.absolute()
        self._request = request
        self._options = options
        self._tuned = tuned
        self._machine = OpenCLMachine(choices, queue)
        self._plans = PlanCache[_Planned](is_full=lambda plans: len(plans) >= _PLANS_KEPT)
        self._sources: dict[Path, object] = {}  # the version of each file that the graphs were made from
        self._lock = threading.RLock()
        self._closed = False
        self._load()

    def _load(self) -> None:
        """Raises before it lets go of anything, so a faulty edit fails every run until it is mended."""
        from pipeline.engine.job import resolve_on

        outcome = resolve_on(self._machine, self._path, self._request, self._tuned)
        self._plans.clear()
        self._is_batch = outcome.batch is not None
        self._as_loaded = None if outcome.unchecked else outcome.graph
        self._files_as_loaded = self._as_loaded and _file_headers(self._as_loaded, {})
        self._sources = {self._path: file_version(self._path)}
        self._note(outcome)

    def _note(self, outcome: Outcome) -> None:
        from pipeline.engine.job import tuning_path

        _warn_of_what_check_misses(outcome)
        if outcome.graph:
            account = Account.of(outcome.graph, tuning_path(self._path) if self._tuned else None)
            # The library's files change only with the installation, and each look costs every run its time.
            files = {file: file_version(file) for file in account.sources if not is_standard(file)}
            self._sources = files | self._sources

    def _follow_edits(self) -> None:
        """A file that is gone is no edit: a spec may be loaded from a temporary folder."""
        for file, version in self._sources.items():
            if file_version(file) not in (version, None):
                self._load()
                return

    def run(
        self, inputs: Mapping[str, Any] | None = None, *, save: bool = False, to_host: bool = True
    ) -> dict[str, Any]:
        """Run once, and give the outputs by name.

        `inputs` holds arrays or paths, by the names of the spec's inputs. With `save`, the outputs that have
        paths are written too. With `to_host=False` they stay on the device, as pyopencl arrays.
        """
        inputs = {} if inputs is None else inputs
        with self._turn():
            self._follow_edits()
            if self._is_batch:
                return self._run_batch(_as_inputs(inputs), save)
            given = self._given(inputs)
            job = self._job_for(given)
            return _run_and_save(job, given, to_host) if save else job.run(given, to_host).outputs

    def stream(self, inputs: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
        """Run once for each of `inputs`, and yield the outputs in the same order.

        Reading, transfers and kernels of neighbouring items overlap. Only a few items are taken ahead.
        """
        from pipeline.engine.stages import Engine
        from pipeline.engine.streaming import stream

        with self._turn():
            self._follow_edits()
        if self._is_batch:
            raise SpecError(f"{self._path} has its own [batch]\n  help: use run(save=True), or remove [batch]")
        # The caller's items may come slowly, and none should wait for those after it.
        engine = Engine(self._machine, self._options, bundles=False)
        return stream(engine, map(self._given, inputs), _plan_key, self._graph_for, self._turn)

    def _turn(self) -> AbstractContextManager[Any]:
        if self._closed:
            raise PipelineError("the pipeline is closed\n  help: load it again")
        return self._lock

    def _given(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Arrays, and paths with their holes filled."""
        given = _as_inputs(inputs)
        texts = {name: value for name, value in given.items() if isinstance(value, str)}
        return given | {name: plain_input(text) or self._filled(text, given) for name, text in texts.items()}

    def _filled(self, text: str, given: Mapping[str, Any]) -> DataPath:
        request = replace(self._request, inputs=_described(given), machine=self._machine)
        return DataPath.parse(fill_path(self._path, request, text), Path())

    def _run_batch(self, given: dict[str, Any], save: bool) -> dict[str, Any]:
        from pipeline.batch.local import run_locally

        if not save or not all(isinstance(value, str) for value in given.values()):
            remedy = "call run(save=True), with paths as inputs; stream() takes arrays, on a spec with no [batch]"
            raise SpecError(f"{self._path} is a batch, which goes from files to files\n  help: {remedy}")
        return run_locally(self._path, replace(self._request, inputs=given), self._machine, self._options, self._tuned)

    def _job_for(self, given: dict[str, Any]) -> Job:
        key = _plan_key(given)
        planned = self._plans.find(key)
        if planned is None or planned.file_headers != _file_headers(planned.job.graph, given):
            planned = self._plans.make(key, lambda: self._plan(given))
        return planned.job

    def _plan(self, given: dict[str, Any]) -> _Planned:
        from pipeline.engine.job import Job

        job = Job(self._graph_for(given), self._machine, self._options)
        return _Planned(job, _file_headers(job.graph, given))

    def _graph_for(self, given: Mapping[str, Any]) -> Graph:
        from pipeline.engine.job import resolve_on

        if not given and self._as_loaded and self._files_as_loaded == _file_headers(self._as_loaded, {}):
            return self._as_loaded
        request = replace(self._request, inputs=_described(given), needs_inputs=True)
        outcome = resolve_on(self._machine, self._path, request, self._tuned)
        self._note(outcome)
        return outcome.complete()

    def close(self) -> None:
        """Free the device's memory. Arrays that `run` returned stay valid."""
        with self._lock:
            self._closed = True
            self._plans.clear()
            self._machine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def _warn_of_what_check_misses(outcome: Outcome) -> None:
    """`check` gives the spec's own warnings, but knows nothing of the device, or of a tuning file passed over."""
    for warning in outcome.warnings:
        if warning.code in ("tuning-ignored", "no-double", "slow-build"):
            warnings.warn(str(warning), stacklevel=1)


def _run_and_save(job: Job, given: dict[str, Any], to_host: bool) -> dict[str, Any]:
    from pipeline.engine.job import check_outputs_writable, save_outputs

    check_outputs_writable(job.graph)
    outputs = job.run(given, to_host).outputs
    save_outputs(job.graph, outputs if to_host else {name: array.get() for name, array in outputs.items()})
    return outputs


def _as_inputs(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(inputs, dict | Mapping):
        raise SpecError('inputs must be given by name\n  help: pass a dict, such as {"photo": array}')
    return {name: value if is_device_array(value) else _as_input(name, value) for name, value in inputs.items()}


def _as_input(name: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.empty(0, object)
    if array.dtype.kind not in "biufcV":
        raise SpecError(f'the input "{name}" is not an array of numbers\n  help: pass a NumPy array, or a path')
    return array


def _described(given: Mapping[str, Any]) -> dict[str, str | DataPath | Header]:
    return {
        name: value if isinstance(value, str | DataPath) else Header.of(value.dtype, value.shape)
        for name, value in given.items()
    }


def _plan_key(given: Mapping[str, Any]) -> Hashable:
    return frozenset([(name, _description(value)) for name, value in given.items()])


def _description(value: Any) -> Hashable:
    """All of an input that a plan depends on."""
    if not isinstance(value, DataPath):
        return value.dtype, value.shape
    try:
        return ("file", formats.layout(value))
    except Problem:
        return object()  # equal to nothing, so the spec is resolved again and says what is wrong


def _file_headers(graph: Graph, given: Mapping[str, Any]) -> Hashable:
    """The same for the spec's own input files, which may be replaced between runs."""
    return tuple(_description(path) for name, path in graph.input_paths.items() if name not in given)
