"""The executor: it binds a built plan once, and then replays it."""

from __future__ import annotations

import time
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import pyopencl as cl

from pipeline.diagnostics import Diagnostic, PipelineError, Problem, RunError, SpecError, listing
from pipeline.expr.values import Variables
from pipeline.ir import operations as op
from pipeline.ir.plan import Lane, Plan, Step, all_steps, task_names
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.ir.usage import uses
from pipeline.planner.schedule.commands import with_lanes_in_order
from pipeline.runtime.execute.boundaries import bind_download, bind_move, bind_upload
from pipeline.runtime.execute.building import BuiltPlan
from pipeline.runtime.execute.cells import StepFailure
from pipeline.runtime.execute.inputs import Inputs
from pipeline.runtime.execute.launches import PartProblem, ReadyLaunch
from pipeline.runtime.execute.outputs import Outputs
from pipeline.runtime.execute.reads import bind_let
from pipeline.runtime.execute.rearranging import bind_copy, bind_fill, bind_swap
from pipeline.runtime.execute.state import Prepare, State, Submit, Watcher
from pipeline.runtime.execute.submission import Submission
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.memory.held import BufferPool
from pipeline.runtime.memory.slots import SlotMemory
from pipeline.support.garbage import no_garbage_collection
from pipeline.support.observers import announce

_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)
_BAD_GROUP = (cl.status_code.INVALID_WORK_GROUP_SIZE, cl.status_code.INVALID_WORK_ITEM_SIZE)
# The CL_INVALID codes refuse the very call that gives them, but NVIDIA blames the queue for a kernel's fault.
_REFUSALS = set(range(-63, -29)) - {cl.status_code.INVALID_COMMAND_QUEUE}


class HeldOutputs(NamedTuple):
    """The outputs that are to stay on the device as held arrays, and where their memory comes from."""

    pool: BufferPool
    names: Container[str]


class Result(NamedTuple):
    outputs: dict[str, Any]
    launches: int
    to_device: int
    to_host: int
    seconds: float


class Executor:
    """Not for two threads at once. Making one raises SpecError for what only a device can find."""

    def __init__(self, built: BuiltPlan, machine: OpenCLMachine, watcher: Watcher | None = None) -> None:
        self.plan = plan = built.plan
        self.kernels = built.kernels
        self._launches: list[ReadyLaunch] = []  # they keep their arguments alive
        targets, steps = plan.graph.targets, list(all_steps(plan.steps))
        self._on_callers_queue = watcher is None and _suits_callers_queue(plan, machine)
        contexts = {target.context: machine.context(name) for name, target in targets.items()}
        self.state = State(
            with_lanes_in_order(plan) if self._on_callers_queue else plan,
            machine,
            # NumPy frees its memory with no regard for kernels that are still running on the caller's queue.
            SlotMemory(plan, contexts, uses_host_memory=not self._on_callers_queue),
            [machine.queue]
            if machine.queue and self._on_callers_queue
            else [_open_lane(machine, lane, profiling=watcher is not None) for lane in plan.lanes],
            {name: machine.transfers(name) for name in targets},
            watcher,
        )
        self._device_work: dict[int, Submit] = {}
        self._host_work: dict[int, Prepare] = {}
        with no_garbage_collection():
            problems = [diagnostic for step in steps if (diagnostic := self._try_to_bind(step, built))]
            if problems:
                raise SpecError(dict.fromkeys(problems))
            self.submission = Submission(self.state, self._device_work, self._host_work, self.kernels)
            self._inputs, self._outputs = Inputs(self.state), Outputs(self.state)
        self.output_names = self._outputs.names
        announce(self)

    def _try_to_bind(self, step: Step, built: BuiltPlan) -> Diagnostic | None:
        if step.number in built.problems:
            return _diagnostic(step, built.problems[step.number])
        try:
            self._bind(step)
        except (Problem, cl.Error) as error:
            return _diagnostic(step, error)
        return None

    def _bind(self, step: Step) -> None:
        state, operation, number = self.state, step.operation, step.number
        match operation:
            case op.Launch():
                self._launches.append(ReadyLaunch(state, step, self.kernels[number]))
                self._device_work[number] = self._launches[-1].submitter()
            case op.Fill():
                self._device_work[number] = bind_fill(state, step, operation)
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
                from pipeline.runtime.execute.host_steps import bind_host_call

                self._host_work[number] = bind_host_call(state, operation)

    def run(
        self,
        inputs: Mapping[str, Any],
        to_host: bool = True,
        variables: Variables | None = None,
        holding: HeldOutputs | None = None,
    ) -> Result:
        """`inputs` holds arrays, paths, feeds or held arrays, by the name of the input that each replaces.

        A run that moves nothing to or from the host, on the caller's own queue, may return before it ends.
        """
        state, started, succeeded = self.state, time.perf_counter(), False
        pool = holding.pool if holding else None
        state.variables.clear()
        state.variables.update(self.plan.graph.item if variables is None else variables)
        state.counts.reset()
        state.staying = holding.names if holding else () if to_host else self._outputs.names
        try:
            events = self._inputs.supply(inputs)
            self._outputs.prepare(pool)
            state.memory.fill_empty_slots()
            overtakes = self._on_callers_queue and not (to_host or state.feeds or state.lent_host)
            self._follow_caller(events, overtakes)
            self.submission.submit()
            if not overtakes:
                self.submission.complete()
            outputs = self._outputs.collect(pool, self.submission.cells if overtakes else ())
            succeeded = True
        except StepFailure as failure:
            failure = self._failed_check(failure) or failure
            raise self._explain(failure.cause, failure.step) from failure.cause.__cause__
        except (Problem, cl.Error, MemoryError) as error:
            raise self._explain(error, None) from None
        finally:
            if not succeeded:
                self.submission.abandon()
                state.fetched.clear()
            self.submission.forget()
            self._inputs.release(succeeded)
        counts = state.counts
        return Result(outputs, counts.launches, counts.to_device, counts.to_host, time.perf_counter() - started)

    def steps_in_flight(self) -> list[Step]:
        """For any thread."""
        return list(self.submission.in_flight())

    def _failed_check(self, failure: StepFailure) -> StepFailure | None:
        """Bad data may make a later step fail before its own check is read. It is the cause, and so the one to tell."""
        if not isinstance(failure.cause, Problem) or isinstance(failure.step.operation, op.Check):
            return None
        steps = self.plan.steps
        checks = [step for step in steps if isinstance(step.operation, op.Check)]
        if not checks:
            return None
        self.submission.abandon()
        submitted = [step for step in steps if step.number < self.submission.position]
        started = {use.buffer for step in submitted for use in uses(step.operation) if use.writes}
        for step in checks:
            # The memory of a verdict that has been read, or not yet cleared, may be another buffer's.
            if step.number > self.submission.position and all(use.buffer in started for use in uses(step.operation)):
                try:
                    self._device_work[step.number](None)
                except Problem as problem:
                    return StepFailure(step, problem)
        return None

    def _explain(self, error: BaseException, step: Step | None) -> PipelineError:
        if isinstance(error, KeyError):
            name = self.plan.source.short_names.get(error.args[0], error.args[0])
            message = f'"{name}" has no value: the let that sets it has not run'
            error = Problem("unset-variable", message, "set it first")
        if isinstance(error, cl.Error) and _code(error) not in (*_REFUSALS, *_OUT_OF_MEMORY):
            # A kernel's fault shows only in some later call.
            unfinished = [found for found in self.submission.in_flight() if isinstance(found.operation, op.Launch)]
            step = unfinished[0] if unfinished else step
            if step and step.number in self.plan.folds:
                error = _as_problem(error)
                error.message += f" in the folded kernel of {listing(task_names(step))}"
        return error_for(_diagnostic(step, error) if step else _as_problem(error).at(self.plan.graph.place))

    def _follow_caller(self, events: list[cl.Event], on_device: bool) -> None:
        """Put the run behind its inputs' events, and behind all that the caller's queue holds."""
        queue = self.state.machine.queue
        foreign = [event for event in events if event.command_queue != queue]
        if queue is not None and not on_device:
            queue.finish()
        if foreign:
            cl.wait_for_events(foreign)

    def close(self) -> None:
        """Free the device's memory now, without waiting for the garbage collector."""
        self.submission.close()
        self._outputs.close()
        self.state.memory.release()
        for holder in (self._launches, self.kernels, self.state.queues, self.state.transfers):
            holder.clear()


def _suits_callers_queue(plan: Plan, machine: OpenCLMachine) -> bool:
    """Whether the plan is one lane of device work, which the caller's in-order queue can carry as it is."""
    if machine.queue is None or [lane.device for lane in plan.lanes] != [DEFAULT_DEVICE]:
        return False
    if machine.queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        return False
    return not any(isinstance(step.operation, op.HostCall | op.Move) for step in all_steps(plan.steps))


def _open_lane(machine: OpenCLMachine, lane: Lane, profiling: bool) -> cl.CommandQueue:
    properties: Any = cl.command_queue_properties.PROFILING_ENABLE if profiling else 0
    if not lane.in_order:
        properties |= cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    device = machine.devices[lane.device]
    try:
        return cl.CommandQueue(machine.context(lane.device), device.handle, properties)
    except cl.Error as error:
        raise RunError(f"cannot open a queue on {device.name}: {error}\n  help: run `pipeline doctor`") from None


def error_for(diagnostic: Diagnostic) -> PipelineError:
    """A bad input is the spec's kind of error, even if only reading all of it shows that."""
    is_users = diagnostic.code.startswith("input-") or diagnostic.code in ("image-format", "text-encoding")
    return (SpecError if is_users else RunError)([diagnostic])


def _code(error: BaseException) -> int | None:
    return int(error.code) if isinstance(error, cl.Error) else None


def _as_problem(error: BaseException) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, MemoryError) or _code(error) in _OUT_OF_MEMORY:
        return Problem("device-memory", f"memory ran out ({error})", "free some memory, or make the buffers smaller")
    if _code(error) in _BAD_GROUP:
        return Problem(
            "device-limit", f"the device refuses the work-group size ({error})", "make local smaller, or leave it out"
        )
    remedy = "a kernel may have gone out of bounds; `pipeline run --sanitize` finds where"
    return Problem("device-error", f"the device reports an error ({error})", remedy)


def _diagnostic(step: Step, error: BaseException) -> Diagnostic:
    operation, problem = error.part if isinstance(error, PartProblem) else step.operation, _as_problem(error)
    name = operation.origin.name
    if not isinstance(operation, op.Upload | op.Download):
        of_kernel = isinstance(operation, op.Launch) and not operation.statements and operation.kernel.name not in name
        kernel = f" (kernel {operation.kernel.name})" if isinstance(operation, op.Launch) and of_kernel else ""
        problem.message = f'in task "{name}"{kernel}: {problem.message}'
    return problem.at(operation.origin.place)
