"""The Python interface."""

from __future__ import annotations

import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pipeline import formats
from pipeline.diagnostics import Diagnostic, PipelineError, Problem, SpecError
from pipeline.formats import DataPath, Header
from pipeline.ir.graph import Graph, Input
from pipeline.planner import Options
from pipeline.resolve import Outcome, Request, resolve

if TYPE_CHECKING:
    import pyopencl

    from pipeline.job import Job

_JOBS_KEPT = 4  # each holds device memory for one set of input shapes


def check(path: str | os.PathLike[str], *, params: Mapping[str, Any] | None = None) -> list[Diagnostic]:
    """The errors and warnings in a spec. It needs no device, and runs nothing that the spec names."""
    return list(resolve(Path(path), Request(params=params or {})).diagnostics)


def load(
    path: str | os.PathLike[str],
    *,
    params: Mapping[str, Any] | None = None,
    device: str | Sequence[str] | None = None,
    queue: pyopencl.CommandQueue | None = None,
    serial: bool = False,
    fuse: bool = True,
    reuse: bool = True,
    prune: bool = True,
) -> Pipeline:
    """Check a spec and make it ready to run.

    `params` replaces the spec's params, and `device` takes what `--device` does. With `queue`, the pipeline
    works in that queue's context. The other arguments switch optimisations off; the outputs stay the same.
    """
    if device is not None and queue is not None:
        raise SpecError("load() is given both device and queue\n  help: keep one; a queue brings its own device")
    choices = [device] if isinstance(device, str) else list(device or ())
    options = Options(overlap=not serial, fuse=fuse, reuse=reuse, prune=prune, repeated=True)
    return Pipeline(Path(path), Request(params=dict(params or {})), choices, queue, options)


class Pipeline:
    """A loaded spec; `load` makes one. Calls from several threads take turns."""

    def __init__(
        self, path: Path, request: Request, choices: list[str], queue: pyopencl.CommandQueue | None, options: Options
    ) -> None:
        # Imported here, so that `check` works where pyopencl does not.
        from pipeline.job import resolve_on
        from pipeline.runtime.machine import OpenCLMachine

        self._path = path.absolute()
        self._request = request
        self._options = options
        self._machine = OpenCLMachine(choices, queue)
        self._jobs: OrderedDict[Hashable, tuple[Job, Hashable]] = OrderedDict()
        self._lock = threading.RLock()
        self._closed = False
        outcome = resolve_on(self._machine, self._path, request)
        _warn_of_tuning(outcome)
        self._as_loaded = None if outcome.unchecked else outcome.graph
        self._files_as_loaded = self._as_loaded and _file_headers(self._as_loaded, {})

    def run(
        self, inputs: Mapping[str, Any] | None = None, *, save: bool = False, to_host: bool = True
    ) -> dict[str, Any]:
        """Run once, and give the outputs by name.

        `inputs` holds arrays or paths, by the names of the spec's inputs. With `save`, the outputs that have
        paths are written too. With `to_host=False` they stay on the device, as pyopencl arrays.
        """
        from pipeline.job import check_outputs_writable, save_outputs

        given = {name: _as_input(name, value) for name, value in (inputs or {}).items()}
        with self._lock:
            job = self._job_for(given)
            if save:
                check_outputs_writable(job.graph)
            outputs = job.run(given, to_host).outputs
        if save:
            save_outputs(job.graph, outputs if to_host else {name: array.get() for name, array in outputs.items()})
        return outputs

    def _job_for(self, given: dict[str, Any]) -> Job:
        if self._closed:
            raise PipelineError("the pipeline is closed\n  help: load it again")
        key = frozenset((name, _description(value)) for name, value in given.items())
        if key in self._jobs:
            job, headers = self._jobs[key]
            if headers == _file_headers(job.graph, given):
                self._jobs.move_to_end(key)
                return job
            self._jobs.pop(key)[0].close()
        while len(self._jobs) >= _JOBS_KEPT:
            self._jobs.popitem(last=False)[1][0].close()
        job = self._new_job(given)
        self._jobs[key] = (job, _file_headers(job.graph, given))
        return job

    def _new_job(self, given: dict[str, Any]) -> Job:
        from pipeline.job import Job, resolve_on

        graph = self._as_loaded
        if given or graph is None or self._files_as_loaded != _file_headers(graph, {}):
            inputs = {name: value if isinstance(value, DataPath) else _header(value) for name, value in given.items()}
            request = replace(self._request, inputs=inputs, needs_inputs=True)
            graph = resolve_on(self._machine, self._path, request).complete()
        return Job(graph, self._machine, self._options)

    def close(self) -> None:
        """Free the device's memory. Arrays that `run` returned stay valid."""
        with self._lock:
            self._closed = True
            while self._jobs:
                self._jobs.popitem()[1][0].close()
            self._machine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def _warn_of_tuning(outcome: Outcome) -> None:
    """`check` gives the spec's own warnings, but knows nothing of a tuning file that was passed over."""
    for warning in outcome.warnings:
        if warning.code == "tuning-ignored":
            warnings.warn(str(warning), stacklevel=4)


def _as_input(name: str, value: Any) -> Any:
    from pipeline.runtime.inputs import is_device_array

    if isinstance(value, str | os.PathLike):
        return DataPath.parse(os.fspath(value), Path.cwd())
    if is_device_array(value):
        return value
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.empty(0, object)
    if array.dtype.kind not in "biufV":
        raise SpecError(f'the input "{name}" is not an array of real numbers\n  help: pass a NumPy array, or a path')
    return array


def _header(array: Any) -> Header:
    return Header(array.dtype.newbyteorder("="), tuple(array.shape))


def _description(value: Any) -> Hashable:
    """All of an input that a plan depends on."""
    if not isinstance(value, DataPath):
        return value.dtype, value.shape
    try:
        return ("file", formats.probe(value) or value.file.stat().st_size)
    except (Problem, OSError):
        return object()  # equal to nothing, so the spec is resolved again and says what is wrong


def _file_headers(graph: Graph, given: Mapping[str, Any]) -> Hashable:
    """The same for the spec's own input files, which may be replaced between runs."""
    return tuple(
        _description(data.path)
        for name, data in graph.data.items()
        if isinstance(data, Input) and data.path and name not in given
    )
