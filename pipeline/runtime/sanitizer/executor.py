"""An executor that runs each launch to its end on the simulator, and stops at the first that misbehaves."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.diagnostics import RunError
from pipeline.ir import operations as op
from pipeline.ir.plan import Plan, Step, launches_of
from pipeline.runtime.build.programs import create_kernel
from pipeline.runtime.device.private_calls import build_program, create_program
from pipeline.runtime.execute.building import build_plan
from pipeline.runtime.execute.executor import Executor, Result
from pipeline.runtime.execute.launches import ReadyLaunch
from pipeline.runtime.execute.state import NOTHING, Submit, WaitList, Watcher
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.sanitizer import findings
from pipeline.runtime.sanitizer.reports import read_reports
from pipeline.runtime.sanitizer.shadows import Shadow, is_shadowed, shadows_of
from pipeline.runtime.sanitizer.simulator import Simulator
from pipeline.runtime.sanitizer.twins import LocalStorage, twin_of
from pipeline.support.dtypes import Array

# As numbers: NaN or -1, zero, and a very large one. No sum, product, minimum or maximum hides all three.
_POISONS = (0xFF, 0x00, 0x7F)
_ADDRESS_OF = "kernel void address_of(global char *pointer, global ulong *out) { *out = (ulong)pointer; }"


class SanitizingExecutor(Executor):
    """Its machine must be a Simulator, and its plan must be serial and share no memory."""

    simulating: Step | None = None

    def __init__(self, plan: Plan, machine: OpenCLMachine, watcher: Watcher | None = None) -> None:
        self.tried: set[int] = set()  # the steps that have been launched, each once with a twin
        # No race is seen between the pieces of a range.
        whole = {number for number, launch in launches_of(plan.steps) if not launch.statements}
        super().__init__(build_plan(plan, machine, whole), machine, watcher)

    def steps_in_flight(self) -> list[Step]:
        """The sanitizer runs each launch to its end before the submission hears of it."""
        return [self.simulating] if self.simulating else super().steps_in_flight()

    def run(self, *arguments: Any, **options: Any) -> Result:
        result = super().run(*arguments, **options)
        # To the simulator, the runtime's zeros look like any other contents. Told last, they hide no graver fault.
        if blank_reads := self.plan.source.blank_reads:
            raise RunError(replace(warning, severity="error") for warning in blank_reads)
        return result

    def _bind(self, step: Step) -> None:
        launch = step.operation
        if not isinstance(launch, op.Launch):
            super()._bind(step)
            return
        super()._bind(step if launch.statements else replace(step, operation=_without_buffers(launch)))
        self._device_work[step.number] = partial(self._simulate, step, self._device_work[step.number])

    def _simulate(self, step: Step, submit: Submit, wait_for: WaitList) -> Any:
        if wait_for:
            cl.wait_for_events(wait_for)
        self.simulating = step
        try:
            return _Trial(self, step, submit).run()
        finally:
            self.simulating = None


def _without_buffers(launch: op.Launch) -> op.Launch:
    """Each trial sets the pointers itself."""
    pairs = zip(launch.kernel.parameters, launch.arguments, strict=True)
    arguments = tuple(op.Null() if is_shadowed(parameter, argument) else argument for parameter, argument in pairs)
    return replace(launch, arguments=arguments)


class _Trial:
    """One launch of the plan. It is repeated where a claim of `write` has to be put to the test."""

    def __init__(self, executor: SanitizingExecutor, step: Step, submit: Submit) -> None:
        assert isinstance(step.operation, op.Launch) and isinstance(executor.state.machine, Simulator)
        self.state, self.simulator, self.queue = executor.state, executor.state.machine, executor.state.queue(step)
        self.launch, self.submit, self.step, self.tried = step.operation, submit, step, executor.tried
        self.shadows = [] if self.launch.statements else shadows_of(self.state, self.launch)
        for shadow in self.shadows:
            shadow.bind(self.queue, executor.kernels[step.number])

    def run(self) -> Any:
        self.simulator.new_log()  # about the kernels of the libraries that python tasks have called
        if self.simulator.is_mute:
            raise RunError("after so many errors, the simulator checks nothing more\n  help: mend those shown first")
        if self._launch() is NOTHING:
            return NOTHING
        # After an allowed fault, a second run that differs would prove nothing.
        is_sound, allowed = not self._raise_reports(), self.launch.origin.allowed
        for shadow in self.shadows:
            shadow.copy_back(self.queue)
        launches, results = self.state.counts.launches, self._results()
        for shadow in self.shadows:
            if is_sound and "false-access" not in allowed and shadow.claims == {"write"}:
                self._test_write_claim(shadow, results)
        if is_sound and "unwritten-local" not in allowed and self.step.number not in self.tried:
            self.tried.add(self.step.number)
            self._test_local_memory()
        self.state.counts.launches = launches
        return None

    def _launch(self, poisoned: Shadow | None = None, poison: int = 0) -> Any:
        for shadow in self.shadows:
            shadow.fill(self.queue, poison if shadow is poisoned else None)
        event = self.submit(None)
        self.queue.finish()
        return event

    def _results(self) -> dict[Shadow, Array]:
        return {shadow: shadow.contents(self.queue) for shadow in self.shadows if shadow.is_written}

    def _test_write_claim(self, claimed: Shadow, expected: dict[Shadow, Array]) -> None:
        """If the claim is true, the launch gives the same results whatever the buffer held before."""
        window = claimed.windows[0]
        may_read = any(window.parameter.may_read for window in claimed.windows)
        for poison in _POISONS if may_read else _POISONS[:2]:
            if (claimed.before == poison).all():
                continue
            self._launch(claimed, poison)
            results = self._results()
            differs = {shadow: results[shadow] != expected[shadow] for shadow in results}
            kept = differs[claimed] & (results[claimed] == poison) & (expected[claimed] == claimed.before)
            differs[claimed] &= ~kept
            if self.simulator.new_log() or any(shadow.elements_with(marks).size for shadow, marks in differs.items()):
                raise RunError([findings.read_first(self.launch, window)])
            if (indices := claimed.elements_with(kept)).size:
                raise RunError([findings.unwritten(self.launch, window, indices)])

    def _test_local_memory(self) -> None:
        """If the kernel reads only what it has written there, its twin gives the same results for any filling."""
        launch, graph, device = _without_buffers(self.launch), self.state.plan.graph, self.launch.origin.device
        if any(isinstance(image, op.Memory) and image.access != "read" for image in launch.arguments):
            return  # an image has no shadow, so the twin would spoil it
        twin = twin_of(launch, graph.programs[launch.program], graph.targets[device])
        if twin is None:
            return
        pair = launch.program, device
        built = self.simulator.build_all([pair], {launch.program: twin.program}, optional=pair[:1])[pair]
        if built is None:
            return
        kernel = create_kernel(built, launch.kernel.name)
        self.submit = ReadyLaunch(self.state, replace(self.step, operation=twin.launch), kernel).submitter()
        for shadow in self.shadows:
            shadow.bind_again(kernel)

        def outcome(poisoned: Container[LocalStorage], poison: int) -> tuple[dict[Shadow, Array], str]:
            self.state.variables.update({each.filling: poison * (each in poisoned) for each in twin.storages})
            self._launch()
            return self._results(), self.simulator.new_log()

        expected, _ = outcome((), 0)

        def changes(poisoned: Container[LocalStorage], poison: int) -> dict[Shadow, Array] | None:
            results, log = outcome(poisoned, poison)
            marks = {shadow: shadow.elements_with(results[shadow] != expected[shadow]) for shadow in results}
            changed = {shadow: indices for shadow, indices in marks.items() if indices.size}
            return changed if changed or log else None

        for poison in filter(None, _POISONS):
            if (changed := changes(twin.storages, poison)) is not None:
                guilty = [each for each in twin.storages if changes([each], poison) is not None] or twin.storages
                raise RunError([findings.unwritten_local(self.launch, guilty[0], changed)])

    def _raise_reports(self) -> bool:
        """Gives whether there were any that the task allows."""
        if reports := read_reports(self.simulator.new_log()):
            changed = [shadow for shadow in self.shadows if (shadow.contents(self.queue) != shadow.before).any()]
            found = findings.Findings(self.launch, self.state.plan.graph.buffers, self._addresses(), changed)
            if diagnostics := found.diagnostics(reports):
                raise RunError(diagnostics)
        return bool(reports)

    def _addresses(self) -> dict[Shadow, int]:
        """Only a kernel can tell what a buffer's address is."""
        context, address = self.queue.context, np.zeros(1, np.uint64)
        program = create_program(context, self.queue.device, "source", _ADDRESS_OF)
        build_program(program, self.queue.device)
        kernel, out = cl.Kernel(program, "address_of"), cl.Buffer(context, cl.mem_flags.READ_WRITE, address.nbytes)
        kernel.set_arg(1, out)
        addresses = {}
        for shadow in self.shadows:
            kernel.set_arg(0, shadow.handle)
            cl.enqueue_nd_range_kernel(self.queue, kernel, (1,), None).wait()
            cl.enqueue_copy(self.queue, address, out)
            addresses[shadow] = int(address[0])
        return addresses
