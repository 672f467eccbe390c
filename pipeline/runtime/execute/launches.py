"""Kernel launches. Whatever stays the same from launch to launch is bound once."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, Late, Variables, evaluator, fold
from pipeline.ir import operations as op
from pipeline.ir.geometry import Piece, SizingRule, uses_launch_sizes, uses_variables
from pipeline.ir.packing import format_of, pack
from pipeline.ir.plan import Step
from pipeline.planner.schedule.geometry import pieces_for, scratch_bytes
from pipeline.runtime.device.private_calls import bytes_setter
from pipeline.runtime.execute.state import NOTHING, State, Submit, WaitList
from pipeline.runtime.memory.images import create_sampler
from pipeline.support.dtypes import Numeric

_Pieces = tuple[Piece, ...]
_Setter = Callable[[], None]


class PartProblem(Problem):
    """A mistake in one of the launches that a fused kernel stands for."""

    def __init__(self, problem: Problem, part: op.Launch) -> None:
        super().__init__(problem.code, problem.message, problem.help, place=problem.place, notes=problem.notes)
        self.part = part


class ReadyLaunch:
    def __init__(self, state: State, step: Step, kernel: cl.Kernel) -> None:
        assert isinstance(step.operation, op.Launch)
        self.state = state
        self.step = step
        self.launch = step.operation
        self.kernel: Any = kernel
        self._held: dict[int, Any] = {}  # PoCL crashes if an argument is freed before the launch

    def submitter(self) -> Submit:
        rule, pieces = self.state.plan.geometry[self.step.number]
        if pieces is None:
            return self._late_submitter(rule)
        if not pieces:
            return lambda wait_for: NOTHING
        variables, sizes = self.state.variables, _launch_sizes(pieces)
        variables.update(sizes)
        setters = self._bind_arguments(uses_variables)
        if any(uses_launch_sizes(value) and uses_variables(value) for value in self.launch.values):
            setters.insert(0, partial(variables.update, sizes))
        return self._fixed_submitter(pieces, setters)

    def submitter_for(self, piece: Piece) -> Submit:
        """For a launch that is not one of the plan's steps, and so has no geometry there."""
        return self._fixed_submitter((piece,), self._bind_arguments(uses_variables))

    def _fixed_submitter(self, pieces: _Pieces, setters: list[_Setter]) -> Submit:
        kernel, queue, counts = self.kernel, self.state.queue(self.step), self.state.counts
        enqueue = self.state.watched(self.step, cl.enqueue_nd_range_kernel)
        if len(pieces) > 1:
            return lambda wait_for: self._launch_pieces(pieces, setters, enqueue, wait_for)
        global_size, local_size, offset = pieces[0]

        def submit(wait_for: WaitList) -> cl.Event:
            for set_argument in setters:
                set_argument()
            counts.launches += 1
            return enqueue(queue, kernel, global_size, local_size, offset, wait_for)

        return submit

    def _late_submitter(self, rule: SizingRule) -> Submit:
        launched, variables = rule.range, self.state.variables
        parts = [
            evaluator(sizes and fold("list", *sizes)) for sizes in (launched.sizes, launched.local, launched.offset)
        ]
        setters = self._bind_arguments(lambda value: isinstance(value, Late))
        enqueue = self.state.watched(self.step, cl.enqueue_nd_range_kernel)

        def pieces_of(sizes: Any, local: Any, offset: Any) -> _Pieces:
            return pieces_for(rule, op.Range(sizes, local, offset, launched.in_groups), variables)

        choose = pieces_of if rule.scratch else lru_cache(1024)(pieces_of)

        def submit(wait_for: WaitList) -> Any:
            pieces = choose(*[part(variables) for part in parts])
            if not pieces:
                return NOTHING
            variables.update(_launch_sizes(pieces))
            return self._launch_pieces(pieces, setters, enqueue, wait_for)

        return submit

    def _launch_pieces(self, pieces: _Pieces, setters: list[_Setter], enqueue: Any, wait_for: WaitList) -> Any:
        for set_argument in setters:
            set_argument()
        for piece in pieces:
            event = enqueue(self.state.queue(self.step), self.kernel, *piece, wait_for)
            self.state.counts.launches += 1
            wait_for = [event]
        return event

    # Arguments

    def _bind_arguments(self, changes: Callable[[Any], bool]) -> list[_Setter]:
        """Set the arguments that never change, and give a function for each of the others."""
        memory, every_launch = self.state.memory, []
        for number, argument in enumerate(self.launch.arguments):
            if isinstance(argument, op.Memory):
                setter, slot = self._memory_setter(number, argument), self.state.slot(argument.view)
                if slot in memory.swapped or not (argument.from_start or argument.view.fixed):
                    every_launch.append(setter)
                else:
                    memory.on_change(slot, setter)
            elif isinstance(argument, op.ByValue | op.Scratch):
                if isinstance(argument, op.ByValue):
                    setter, value = self._value_setter(number, argument), argument.value
                else:
                    setter, value = self._scratch_setter(number, argument), argument.count
                if changes(value):
                    every_launch.append(setter)
                else:
                    setter()
            else:
                context = self.state.machine.context(self.launch.origin.device)
                self._held[number] = create_sampler(context, argument) if isinstance(argument, op.Sampler) else None
                self.kernel.set_arg(number, self._held[number])
        return every_launch

    def _memory_setter(self, number: int, argument: op.Memory) -> _Setter:
        view, slot, slots = argument.view, self.state.slot(argument.view), self.state.memory.slots
        set_arg, held, variables = self.kernel.set_arg, self._held, self.state.variables
        # A buffer must not be used beside its own sub-buffers, so even a view at the start is one. The exception
        # is a context of several devices, between which PoCL migrates sub-buffers wrongly.
        alone = len(self.state.machine.context(self.launch.origin.device).devices) == 1
        is_part = view.offset != 0 or (alone and view.nbytes != self.state.plan.graph.buffers[view.buffer].nbytes)
        if argument.from_start or argument.access == "unused" or not is_part:
            return lambda: set_arg(number, slots[slot].handle)
        offset, nbytes = evaluator(view.offset), evaluator(view.nbytes)

        def set_part() -> None:
            held[number] = slots[slot].part(offset(variables), nbytes(variables))
            set_arg(number, held[number])

        return set_part

    def _value_setter(self, number: int, argument: op.ByValue) -> _Setter:
        part = next((each for each in self.launch.parts if argument in each.arguments), None)
        if part is None:
            return self._packing_setter(number, argument, _described(self.launch, number))
        setter = self._packing_setter(number, argument, _described(part, part.arguments.index(argument)))

        def set_for_part() -> None:
            try:
                setter()
            except Problem as problem:
                raise PartProblem(problem, part) from None

        return set_for_part

    def _packing_setter(self, number: int, argument: op.ByValue, what: str) -> _Setter:
        set_bytes, value_of, variables = bytes_setter(self.kernel), evaluator(argument.value), self.state.variables
        element = argument.type
        if not isinstance(element, Numeric) or element.lanes > 1:
            return lambda: set_bytes(number, pack(value_of(variables), element, what))
        quick = format_of(element.scalar).pack

        def set_scalar() -> None:
            try:
                set_bytes(number, quick(value_of(variables)))
            except (struct.error, OverflowError):
                set_bytes(number, pack(value_of(variables), element, what))

        return set_scalar

    def _scratch_setter(self, number: int, argument: op.Scratch) -> _Setter:
        count, variables = evaluator(argument.count), self.state.variables
        return lambda: self.kernel.set_arg(number, cl.LocalMemory(scratch_bytes(count(variables), argument.itemsize)))


def _described(launch: op.Launch, number: int) -> str:
    if launch.statements:
        return f'a number in "{launch.statements[0]}"'
    return f'{launch.kernel.name}\'s parameter "{launch.kernel.parameters[number].name}"'


def _launch_sizes(pieces: _Pieces) -> Variables:
    return {GLOBAL_SIZE.name: pieces[0].global_size, LOCAL_SIZE.name: pieces[0].local_size}
