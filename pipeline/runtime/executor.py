"""The executor: it builds and binds a plan once, and then replays it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from pipeline.diagnostics import Diagnostic, PipelineError, Problem, RunError, SpecError
from pipeline.ir import operations as op
from pipeline.ir.plan import Lane, Plan, Step, all_steps
from pipeline.pauses import no_garbage_collection
from pipeline.runtime.boundaries import bind_download, bind_move, bind_upload
from pipeline.runtime.commands import bind_copy, bind_swap, bind_zero
from pipeline.runtime.exchange import Exchange
from pipeline.runtime.launches import BoundLaunch
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.memory import Memory
from pipeline.runtime.reads import bind_let
from pipeline.runtime.state import Prepare, State, Submit, Watcher
from pipeline.runtime.submission import StepFailure, Submission
from pipeline.runtime.transfers import transfers_for


@dataclass(frozen=True)
class Result:
    outputs: dict[str, Any]
    launches: int
    to_device: int
    to_host: int
    seconds: float


class Executor:
    """Not for two threads at once. Making one raises SpecError for what only a device can find."""

    def __init__(self, plan: Plan, machine: OpenCLMachine, watcher: Watcher | None = None) -> None:
        self.plan = plan
        self.launches: dict[int, BoundLaunch] = {}
        targets, steps = plan.graph.targets, list(all_steps(plan.steps))
        wanted = [
            (step.operation.program, step.operation.origin.device)
            for step in steps
            if isinstance(step.operation, op.Launch)
        ]
        self._built = machine.build_all(wanted, plan.graph.programs)
        self.state = State(
            plan,
            machine,
            Memory(plan, {target.context: machine.context(name) for name, target in targets.items()}),
            [_open_lane(machine, lane, profiling=watcher is not None) for lane in plan.lanes],
            {
                name: transfers_for(machine.context(name), machine.devices[name].handle, target)
                for name, target in targets.items()
            },
            watcher,
        )
        self._device_work: dict[int, Submit] = {}
        self._host_work: dict[int, Prepare] = {}
        with no_garbage_collection():
            problems = [diagnostic for step in steps if (diagnostic := self._try_to_bind(step))]
            if problems:
                raise SpecError(dict.fromkeys(problems))
            self.submission = Submission(self.state, self._device_work, self._host_work)
            self._exchange = Exchange(self.state)

    def _try_to_bind(self, step: Step) -> Diagnostic | None:
        try:
            self._bind(step)
        except (Problem, cl.Error) as error:
            return _diagnostic(step, error)
        return None

    def _bind(self, step: Step) -> None:
        state, operation, number = self.state, step.operation, step.number
        match operation:
            case op.Launch():
                self.launches[number] = BoundLaunch(
                    state, step, self._built[operation.program, operation.origin.device]
                )
                self._device_work[number] = self.launches[number].submitter()
            case op.Zero():
                self._device_work[number] = bind_zero(state, step, operation)
            case op.Copy():
                self._device_work[number] = bind_copy(state, step, operation)
            case op.Swap():
                self._device_work[number] = bind_swap(state, operation)
            case op.Let():
                self._device_work[number] = bind_let(state, step, operation)
            case op.Upload():
                self._host_work[number] = bind_upload(state, operation)
            case op.Download():
                self._host_work[number] = bind_download(state, operation)
            case op.Move():
                self._host_work[number] = bind_move(state, operation)
            case op.HostCall():
                from pipeline.runtime.host_steps import bind_host_call

                self._host_work[number] = bind_host_call(state, operation)

    def run(self, inputs: Mapping[str, Any], to_host: bool = True) -> Result:
        """`inputs` holds NumPy arrays, pyopencl arrays or paths, by the name of the input that each replaces."""
        state, started = self.state, time.perf_counter()
        state.variables.clear()
        state.counts.reset()
        state.to_host = to_host
        try:
            self._exchange.before_run(inputs)
            self.submission.run()
            outputs = self._exchange.outputs()
        except StepFailure as failure:
            raise _error_for(_diagnostic(failure.step, failure.cause)) from failure.cause.__cause__
        except (Problem, cl.Error, MemoryError) as error:
            raise _error_for(_as_problem(error).at(self.plan.graph.place)) from None
        finally:
            self._exchange.after_run()
        counts = state.counts
        return Result(outputs, counts.launches, counts.to_device, counts.to_host, time.perf_counter() - started)

    def close(self) -> None:
        """Free the device's memory now, without waiting for the garbage collector."""
        self.submission.close()
        self._exchange.close()
        self.state.memory.release()
        for holder in (self.launches, self._built, self.state.queues, self.state.transfers):
            holder.clear()


def _open_lane(machine: OpenCLMachine, lane: Lane, profiling: bool) -> cl.CommandQueue:
    properties: Any = cl.command_queue_properties.PROFILING_ENABLE if profiling else 0
    if not lane.in_order:
        properties |= cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    return cl.CommandQueue(machine.context(lane.device), machine.devices[lane.device].handle, properties)


def _error_for(diagnostic: Diagnostic) -> PipelineError:
    """A bad input is the spec's kind of error, even if only reading all of it shows that."""
    is_users = diagnostic.code.startswith("input-") or diagnostic.code in ("image-format", "text-encoding")
    return (SpecError if is_users else RunError)([diagnostic])


def _as_problem(error: BaseException) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, KeyError):
        name = str(error.args[0]).rpartition("/")[2]
        return Problem("unset-variable", f'"{name}" has no value: the let that sets it has not run', "set it first")
    if isinstance(error, MemoryError | cl.MemoryError):
        return Problem("device-memory", f"memory ran out ({error})", "free some memory, or make the buffers smaller")
    if "WORK_GROUP_SIZE" in str(error) or "WORK_ITEM_SIZE" in str(error):
        return Problem(
            "device-limit", f"the device refuses the work-group size ({error})", "make local smaller, or leave it out"
        )
    remedy = "a kernel may have gone out of bounds; `pipeline run --sanitize` finds where"
    return Problem("device-error", f"the device reports an error ({error})", remedy)


def _diagnostic(step: Step, error: BaseException) -> Diagnostic:
    operation, problem = step.operation, _as_problem(error)
    name = operation.origin.name
    if not isinstance(operation, op.Upload | op.Download) and not problem.message.startswith("in task"):
        of_kernel = isinstance(operation, op.Launch) and not operation.statements and operation.kernel.name not in name
        kernel = f" (kernel {operation.kernel.name})" if isinstance(operation, op.Launch) and of_kernel else ""
        problem.message = f'in task "{name}"{kernel}: {problem.message}'
    return problem.at(operation.origin.place)
