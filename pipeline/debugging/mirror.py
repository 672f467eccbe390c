"""The same spec on a second device, in step with the first. At each pause it is given the first one's data."""

from __future__ import annotations

import threading
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from pipeline.debugging.comparison import Difference, Scale, differences, scales_of
from pipeline.debugging.probes import Probe, watched_tasks, with_probes
from pipeline.debugging.stepping import EndOfRun, Pause, SteppingExecutor
from pipeline.debugging.tasks import WatchedTask
from pipeline.diagnostics import PipelineError, Problem
from pipeline.frontend.opencl_c import read_program
from pipeline.ir import operations as op
from pipeline.ir.arrays import leaves
from pipeline.ir.graph import Graph
from pipeline.ir.kernel.analysis.calls import CallGraph
from pipeline.ir.kernel.nodes import Expr
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.dtypes import Numeric


class Mirror:
    """Its run has a thread of its own, but only one of the two runs goes on at a time."""

    def __init__(self, first: Graph, second: Graph, machine: OpenCLMachine) -> None:
        """`first` has its probes."""
        self._first = first
        self.device_names = _device_names(first), _device_names(second)
        ours = dict.fromkeys(task.name for task in watched_tasks(first))
        probed = with_probes(second, mirrors=ours)
        self._shared = {task.name for task in watched_tasks(probed)}
        self._alike = {
            name
            for name, buffer in first.buffers.items()
            if (other := second.buffers.get(name)) and (other.element, other.shape) == (buffer.element, buffer.shape)
        }
        self.lacking_tasks = [name for name in ours if name not in self._shared]
        written = dict.fromkeys(name for task in watched_tasks(first) for name in task.written)
        self.unlike_buffers = [name for name in written if name not in self._alike]
        self._executor = SteppingExecutor(probed, machine, self._hand_over)
        self._goes_on: SimpleQueue[bool] = SimpleQueue()
        self._reached: SimpleQueue[Pause | BaseException | None] = SimpleQueue()
        self._scales: list[Scale] = []
        self._thread = threading.Thread(target=self._run, name="pipeline-mirror", daemon=True)

    def follow(self, ours: Pause) -> list[Difference]:
        """Run up to the same pause. Gives how the results differ there."""
        task, found = ours.probe.task, list[Difference]()
        if task.name not in self._shared:
            return found
        theirs = self._advance(ours.probe)
        names = [name for name in theirs.arrays if name in ours.arrays and name in self._alike]
        if ours.probe.moment == "before":
            self._scales = scales_of(ours.read)
        elif not task.runs_on_host:
            in_floats = partial(_computes_in_floats, self._first, task)
            for name in names:
                found += differences(name, ours.arrays[name], theirs.arrays[name], self._scales, in_floats)
        for name in names:
            theirs.arrays[name][...] = ours.arrays[name]
        return found

    def close(self) -> None:
        if self._thread.is_alive():
            self._goes_on.put(False)
            self._thread.join()
        self._executor.close()

    def _advance(self, probe: Probe) -> Pause:
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._goes_on.put(True)
        reached = self._reached.get()
        if isinstance(reached, PipelineError) and reached.diagnostics:
            where = f"on the second device, {self.device_names[1]}: "
            raise type(reached)([replace(each, message=where + each.message) for each in reached.diagnostics])
        if isinstance(reached, BaseException):
            raise reached
        if reached is None or (reached.probe.task.name, reached.probe.moment) != (probe.task.name, probe.moment):
            remedy = "give both the same loops and conditions: let none of them depend on `device`"
            raise Problem("devices-differ", "the second device does not come to this task next", remedy)
        return reached

    def _run(self) -> None:
        try:
            self._executor.run_once()
        except BaseException as error:
            self._reached.put(error)
        else:
            self._reached.put(None)

    def _hand_over(self, pause: Pause) -> None:
        self._reached.put(pause)
        if not self._goes_on.get():
            raise EndOfRun


def _device_names(graph: Graph) -> str:
    return " and ".join(dict.fromkeys(target.name for target in graph.targets.values()))


def _computes_in_floats(graph: Graph, task: WatchedTask) -> bool:
    for operation in op.flatten(task.operations):
        if isinstance(operation, op.Compute):
            scalars = [part.scalar for each in operation.statements for part in (each.value, *leaves(each.value))]
        elif isinstance(operation, op.Launch):
            scalars = _scalars_in_kernel(graph, operation)
        else:
            continue
        if any(scalar.startswith(("float", "complex")) for scalar in scalars):
            return True
    return False


def _scalars_in_kernel(graph: Graph, launch: op.Launch) -> list[str]:
    source, target = graph.programs[launch.program].source, graph.targets[launch.origin.device]
    module = read_program(source, target.extensions, target.address_bits).module if source else None
    types = [parameter.type for parameter in launch.kernel.parameters]
    if module and launch.kernel.name in (calls := CallGraph(module)).functions:
        nodes = calls.nodes_reached(launch.kernel.name)
        types += [node.type for node in nodes if isinstance(node, Expr) and isinstance(node.type, Numeric)]
    return [each.scalar for each in types if isinstance(each, Numeric)]
