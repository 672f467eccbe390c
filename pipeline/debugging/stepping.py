"""Runs a graph that has probes. At each one the device is idle, and the run waits for whoever watches it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pipeline.debugging.probes import Probe, StopHere
from pipeline.engine.job import check_choices
from pipeline.expr.values import Variables
from pipeline.ir.graph import Graph
from pipeline.ir.plan import Step
from pipeline.planner import Options
from pipeline.runtime.execute.building import plan_and_build
from pipeline.runtime.execute.cells import await_cells
from pipeline.runtime.execute.executor import Executor
from pipeline.runtime.execute.host_steps import bind_arguments
from pipeline.runtime.execute.state import Prepare
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.dtypes import Array

_AS_WRITTEN = Options(overlap=False, fuse=False, fold=False, reuse=False, prune=False)


class Pause(NamedTuple):
    """The arrays are the device's own memory, and are valid only until the run goes on."""

    probe: Probe
    arrays: Mapping[str, Array]
    variables: Variables

    @property
    def read(self) -> list[Array]:
        return [self.arrays[f"<{number}"] for number in range(len(self.probe.task.reads))]


class EndOfRun(Exception):
    """Raised at a pause, it ends the run there."""


class SteppingExecutor(Executor):
    def __init__(
        self,
        probed: Graph,
        machine: OpenCLMachine,
        at_pause: Callable[[Pause], None],
        is_wanted: Callable[[Probe, Variables], bool] = lambda probe, variables: True,
    ) -> None:
        check_choices(probed, machine)
        self._at_pause, self._is_wanted = at_pause, is_wanted
        super().__init__(plan_and_build(probed, _AS_WRITTEN, machine), machine)

    def run_once(self) -> None:
        with suppress(EndOfRun):
            self.run({})

    def _bind(self, step: Step) -> None:
        operation, variables = step.operation, self.state.variables
        if isinstance(operation, StopHere):
            self._host_work[step.number] = self._halt
        elif isinstance(operation, Probe):
            look = bind_arguments(self.state, operation, lambda data: self._at_pause(Pause(operation, data, variables)))
            self._host_work[step.number] = partial(self._pause, operation, look)
        else:
            super()._bind(step)

    def _pause(self, probe: Probe, look: Prepare) -> None:
        """All is done on the submitting thread, so no later step has started."""
        if self._is_wanted(probe, self.state.variables):
            self._await_device()
            work = look()
            assert work is not None
            work()

    def _halt(self) -> None:
        self._await_device()
        raise EndOfRun

    def _await_device(self) -> None:
        cells = self.submission.cells
        self.state.flush()
        await_cells(cells)
        cells[:] = [None] * len(cells)  # so no thread is started to pass on waits that have ended
