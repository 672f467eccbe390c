"""Kernel launches. Whatever stays the same from launch to launch is bound once."""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from math import prod
from typing import Any

import pyopencl as cl

from pipeline.diagnostics import Problem, size_text
from pipeline.dtypes import Numeric
from pipeline.expr.functions import whole_number
from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, Late, Variable, Variables, evaluator, fold, walk
from pipeline.ir import operations as op
from pipeline.ir.packing import format_of, pack
from pipeline.ir.plan import Step
from pipeline.ir.ranges import range_problems
from pipeline.planner.schedule.work_groups import GroupConstraints, Piece, Sizes, choose_pieces, filling_groups
from pipeline.runtime.build.programs import Built, create_kernel
from pipeline.runtime.device.private_calls import bytes_setter
from pipeline.runtime.device.workarounds import largest_group
from pipeline.runtime.execute.state import NOTHING, State, Submit, WaitList
from pipeline.runtime.memory.images import create_sampler

_Setter = Callable[[], None]


class GroupTooLarge(Exception):
    """A generated kernel came out too large for the work-groups that it was written for."""

    def __init__(self, device: str, largest: int) -> None:
        self.device = device
        self.largest = largest


class BoundLaunch:
    def __init__(self, state: State, step: Step, built: Built) -> None:
        assert isinstance(step.operation, op.Launch)
        self.state = state
        self.step = step
        self.launch = launch = step.operation
        self.target = state.plan.graph.targets[launch.origin.device]
        self.kernel: Any = _create_kernel(built, launch)
        self._held: dict[int, Any] = {}  # PoCL crashes if an argument is freed before the launch
        self._scratch = [
            (evaluator(argument.count), argument.itemsize)
            for argument in launch.arguments
            if isinstance(argument, op.Scratch)
        ]
        self._own_local_memory = self.info(cl.kernel_work_group_info.LOCAL_MEM_SIZE)
        self._reported_group = self.info(cl.kernel_work_group_info.WORK_GROUP_SIZE)
        self._largest_group = largest_group(
            state.machine.devices[launch.origin.device], launch.kernel, self._reported_group
        )

    def info(self, fact: Any) -> Any:
        return self.kernel.get_work_group_info(fact, self.state.machine.devices[self.launch.origin.device].handle)

    def submitter(self) -> Submit:
        launch, variables = self.launch, self.state.variables
        ranges = [
            size for sizes in (launch.range.sizes, launch.range.local, launch.range.offset) for size in sizes or ()
        ]
        counts = [argument.count for argument in launch.arguments if isinstance(argument, op.Scratch)]
        late_range = any(isinstance(size, Late) for size in ranges)
        if late_range or any(map(_varies, counts)):
            return self._late_submitter(late_range)
        pieces = self.pieces(launch.range)
        if not pieces:
            return lambda wait_for: NOTHING
        sizes = _launch_sizes(pieces)
        variables.update(sizes)
        setters = self._bind_arguments(lambda value: isinstance(value, Late) and _varies(value))
        if any(_uses_launch_sizes(value) and _varies(value) for value in self._values()):
            setters.insert(0, partial(variables.update, sizes))
        return self._fixed_submitter(pieces, setters)

    def _fixed_submitter(self, pieces: list[Piece], setters: list[_Setter]) -> Submit:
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

    def _late_submitter(self, late_range: bool) -> Submit:
        self._check_what_is_fixed()
        launched, variables = self.launch.range, self.state.variables
        parts = [
            evaluator(sizes and fold("list", *sizes)) for sizes in (launched.sizes, launched.local, launched.offset)
        ]
        setters = self._bind_arguments(lambda value: isinstance(value, Late))
        enqueue = self.state.watched(self.step, cl.enqueue_nd_range_kernel)

        def pieces_of(sizes: Any, local: Any, offset: Any) -> list[Piece]:
            return self.pieces(op.Range(sizes, local, offset, launched.in_groups), late_range)

        choose = pieces_of if self._scratch else lru_cache(1024)(pieces_of)

        def submit(wait_for: WaitList) -> Any:
            pieces = choose(*[part(variables) for part in parts])
            if not pieces:
                return NOTHING
            variables.update(_launch_sizes(pieces))
            return self._launch_pieces(pieces, setters, enqueue, wait_for)

        return submit

    def _launch_pieces(self, pieces: list[Piece], setters: list[_Setter], enqueue: Any, wait_for: WaitList) -> Any:
        for set_argument in setters:
            set_argument()
        for piece in pieces:
            event = enqueue(self.state.queue(self.step), self.kernel, *piece, wait_for)
            self.state.counts.launches += 1
            wait_for = [event]
        return event

    # Ranges

    def pieces(self, launched: op.Range, varies: bool = False) -> list[Piece]:
        """The launches for a range whose sizes are all known."""
        for _, problem in range_problems(launched, self.launch.kernel):
            raise problem
        sizes, local, offset = (_integers(part) for part in (launched.sizes, launched.local, launched.offset))
        if sizes is not None and 0 in sizes:
            return []
        if sizes is None:
            sizes, local = filling_groups(local, len(local or offset or (1,)), self.constraints(None, varies))
        elif local is None:
            pieces = choose_pieces(sizes, offset, self.constraints(sizes, varies))
            self._check_local_memory(sizes, pieces[0].local_size)
            return pieces
        elif launched.in_groups:
            sizes = tuple(groups * size for groups, size in zip(sizes, local, strict=True))
        self._check_group(local)
        self._check_local_memory(sizes, local)
        return [Piece(sizes, local, offset)]

    def constraints(self, sizes: Sizes | None, varies: bool) -> GroupConstraints:
        return GroupConstraints(
            replace(self.target, max_work_group_size=self._largest_group),
            self._reported_group,
            self.launch.kernel.splittable and not any(map(_uses_launch_sizes, self._values())),
            bool(self._scratch) or self._own_local_memory > 8,  # NVIDIA counts a few bytes for any kernel
            varies,
            lambda local: self._local_memory(sizes or local, local) <= self.target.local_mem_size,
            tuned=self.launch.tuned_local,
        )

    def _check_what_is_fixed(self) -> None:
        """Refuse now what no pass could launch."""
        local, arguments = self.launch.range.local, self.launch.arguments
        if local and not any(isinstance(size, Late) for size in local):
            self._check_group(_integers(local) or ())
        if not any(isinstance(argument, op.Scratch) and isinstance(argument.count, Late) for argument in arguments):
            self._check_local_memory((), ())

    def _check_group(self, local: Sizes) -> None:
        target, largest = self.target, self._largest_group
        if largest < prod(local) <= target.max_work_group_size:
            if self.state.plan.graph.programs[self.launch.program].generated:
                raise GroupTooLarge(self.launch.origin.device, largest)
            raise Problem(
                "device-limit",
                f"work-groups of {list(local)} are too large for {self.launch.kernel.name}, which as built for "
                f"{target.name} takes {largest} work-items",
                "make local smaller, or leave it out",
            )
        if prod(local) > largest or any(map(int.__gt__, local, target.max_work_item_sizes)):
            raise Problem(
                "device-limit",
                f"work-groups of {list(local)} are too large for {target.name}, which takes "
                f"{target.max_work_group_size} work-items, and at most {list(target.max_work_item_sizes)}",
                "make local smaller, or leave it out",
            )

    def _local_memory(self, sizes: Sizes, local: Sizes) -> int:
        variables = self.state.variables | {GLOBAL_SIZE.name: sizes, LOCAL_SIZE.name: local} if self._scratch else {}
        return int(self._own_local_memory + sum(_scratch_bytes(*scratch, variables) for scratch in self._scratch))

    def _check_local_memory(self, sizes: Sizes, local: Sizes) -> None:
        needed = self._local_memory(sizes, local)
        if needed > self.target.local_mem_size:
            message = (
                f"{self.launch.kernel.name} needs {size_text(needed)} of local memory, "
                f"but {self.target.name} has {size_text(self.target.local_mem_size)}"
            )
            raise Problem("device-limit", message, "ask for less, or size it from device.local_mem_size")

    # Arguments

    def _values(self) -> list[Any]:
        return [argument.value for argument in self.launch.arguments if isinstance(argument, op.ByValue)]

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
        set_bytes, value_of, variables = bytes_setter(self.kernel), evaluator(argument.value), self.state.variables
        element, kernel = argument.type, self.launch.kernel
        what = f'{kernel.name}\'s parameter "{kernel.parameters[number].name}"'
        if self.launch.statements:
            what = f'a number in "{self.launch.statements[0]}"'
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
        return lambda: self.kernel.set_arg(number, cl.LocalMemory(_scratch_bytes(count, argument.itemsize, variables)))


def _create_kernel(built: Built, launch: op.Launch) -> cl.Kernel:
    name, remedy = launch.kernel.name, "make the signatures match the program"
    try:
        kernel = create_kernel(built, name)
        count = kernel.num_args
    except cl.Error:
        raise Problem(
            "unknown-kernel", f'once built, the program "{launch.program}" has no kernel "{name}"', remedy
        ) from None
    if count != len(launch.arguments):
        raise Problem(
            "argument-count", f"once built, {name} takes {count} arguments, not {len(launch.arguments)}", remedy
        )
    return kernel


def _scratch_bytes(count: Callable[[Variables], Any], itemsize: int, variables: Variables) -> int:
    number = whole_number(count(variables), "the size of local memory")
    if number < 0:
        raise Problem("value-range", f"the size of local memory is {number}", "give 0 or more")
    return max(1, number) * itemsize  # OpenCL refuses a size of 0


def _integers(sizes: tuple[Any, ...] | None) -> Sizes | None:
    return None if sizes is None else tuple(map(int, sizes))


def _launch_sizes(pieces: list[Piece]) -> Variables:
    return {GLOBAL_SIZE.name: pieces[0].global_size, LOCAL_SIZE.name: pieces[0].local_size}


def _uses_launch_sizes(value: Any) -> bool:
    return any(part in (GLOBAL_SIZE, LOCAL_SIZE) for part in walk(value))


def _varies(value: Any) -> bool:
    """Whether a value hangs on more than the launch's own sizes."""
    return any(isinstance(part, Variable) and part not in (GLOBAL_SIZE, LOCAL_SIZE) for part in walk(value))
