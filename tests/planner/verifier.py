"""An independent proof that a plan has no race, and that sharing memory destroys nothing that is still needed.

It knows only what the records in `pipeline.ir` mean, and uses no code of the planner's. A plan is unrolled into
one history at a time: a choice of passes for each loop, and of the steps that are skipped.
"""

import random
from collections import Counter, defaultdict
from typing import NamedTuple

from pipeline.expr.values import Apply, ElementRead, HostVariable
from pipeline.ir import operations as op


class Unsound(AssertionError):
    pass


class Access(NamedTuple):
    buffer: str
    start: int
    stop: int
    reads: bool = False
    writes: bool = False
    surely: bool = False  # every byte is written


def verify(plan, histories=6):
    """Every loop at 0, 1, 2 and 3 passes with nothing skipped, and then some random histories."""
    steps = list(_flat(plan.steps))
    accesses = {step.number: _accesses(step.operation) for step in steps}
    _check_slots(plan, steps, accesses)
    for passes in range(4):
        _History(plan, accesses, lambda passes=passes: passes, lambda: True).check()
    rng = random.Random(0)
    for _ in range(histories):
        _History(plan, accesses, lambda: rng.randrange(4), lambda: rng.random() < 0.6).check()


def _flat(steps):
    for step in steps:
        yield step
        yield from _flat(step.body)


def _parts(value, kind):
    if isinstance(value, kind):
        yield value
    for inner in (
        value.operands if isinstance(value, Apply) else [value.offset] if isinstance(value, ElementRead) else []
    ):
        yield from _parts(inner, kind)


def _access(view, reads=False, writes=False):
    if not all(isinstance(size, int) for size in (view.offset, *view.shape, *view.strides)):
        # The planner's own temporaries are read only where they were just written.
        return Access(view.buffer, *view.span, reads, writes, writes and view.buffer.startswith("$"))
    if 0 in view.shape:
        return Access(view.buffer, 0, 0)
    start, stop, nbytes = view.offset, view.offset + view.element.itemsize, view.element.itemsize
    for size, stride in zip(view.shape, view.strides, strict=True):
        start, stop, nbytes = start + min(0, (size - 1) * stride), stop + max(0, (size - 1) * stride), nbytes * size
    return Access(view.buffer, start, stop, reads, writes, writes and nbytes == stop - start)


def _accesses(operation):
    match operation:
        case op.Launch():
            memories = [argument for argument in operation.arguments if isinstance(argument, op.Memory)]
        case op.HostCall():
            memories = [memory for _, memory in operation.buffers]
        case op.Fill() | op.Upload():
            return [_access(operation.view, writes=True)]
        case op.Download():
            return [_access(operation.view, reads=True)]
        case op.Copy() | op.Move():
            return [_access(operation.source, reads=True), _access(operation.target, writes=True)]
        case op.Let():
            read = [element for _, value in operation.assignments for element in _parts(value, ElementRead)]
            return [Access(element.buffer, *element.span, reads=True) for element in read]
        case op.Swap() | op.Loop():
            return []
        case _:
            raise Unsound(f"a plan cannot hold {type(operation).__name__}")
    return [
        _access(memory.view, memory.access in ("read", "update"), memory.access in ("write", "update"))
        for memory in memories
    ]


def _check_slots(plan, steps, accesses):
    for step in steps:
        operation = step.operation
        context = plan.graph.targets[operation.origin.device].context
        if step.lane is not None and plan.lanes[step.lane].device != operation.origin.device:
            raise Unsound(f"step {step.number} is on another device's lane")
        for access in accesses[step.number]:
            slot = plan.slots[plan.slot_of[access.buffer]]
            if access.stop > slot.nbytes:
                raise Unsound(f"{access.buffer} does not fit in its slot")
            if (slot.context == context) == (isinstance(operation, op.Move) and access.reads):
                raise Unsound(f"step {step.number} finds {access.buffer} in the wrong context")
            if slot.constant and access.writes and not (isinstance(operation, op.Upload) and len(slot.buffers) == 1):
                raise Unsound(f"step {step.number} changes the constant slot of {access.buffer}")
        if isinstance(operation, op.Swap):
            first, second = (plan.slots[plan.slot_of[view.buffer]] for view in (operation.first, operation.second))
            if first.constant or second.constant or (first.nbytes, first.context) != (second.nbytes, second.context):
                raise Unsound(f"step {step.number} swaps slots that differ")


class _History:
    """Sets of events, and of byte ranges, are the bits of an integer."""

    def __init__(self, plan, accesses, choose_passes, choose_to_run):
        self.plan = plan
        self.accesses = accesses
        self.choose_passes = choose_passes
        self.choose_to_run = choose_to_run
        edges = {edge for found in accesses.values() for access in found for edge in (access.start, access.stop)}
        self.bits = {edge: 1 << number for number, edge in enumerate(sorted(edges))}
        self.events = []  # the step of each
        self.done_after = {}  # by step: the events that have ended once its latest submission has
        self.memory = list(range(len(plan.slots)))  # the physical memory behind each slot
        self.touches = defaultdict(list)  # by physical memory: (event, bytes, writes)
        self.intact = defaultdict(int)  # by buffer: the bytes at which its slot holds its contents
        self.members = defaultdict(int)  # by task: its events so far
        self.host_calls = 0
        self.ended = 0  # the events that the host has waited for
        self.versions = Counter()
        self.decisions = {}

    def check(self):
        self.submit(self.plan.steps, first_pass=True)
        # An output may be fetched after the last step.
        for step in self.plan.steps:
            if isinstance(step.operation, op.Download):
                self.check_intact(step, self.accesses[step.number][0])

    def holds(self, condition):
        """A condition keeps its value until one of its variables is set."""
        if isinstance(condition, bool):
            return condition
        if isinstance(condition, Apply) and condition.operation == "and":
            return all(map(self.holds, condition.operands))
        key = (condition, *(self.versions[variable.name] for variable in _parts(condition, HostVariable)))
        return self.decisions.setdefault(key, self.choose_to_run())

    def submit(self, steps, first_pass, skipped=False):
        for step in steps:
            runs = not skipped and self.holds(step.operation.origin.when)
            if isinstance(step.operation, op.Loop):
                self.loop(step, runs)
                continue
            before = self.ended
            for wait in step.waits if first_pass else step.later_waits:
                before |= self.done_after.get(wait, 0)
            self.done_after[step.number] = before | (self.carry_out(step, before) if runs else 0)

    def loop(self, step, runs):
        loop = step.operation
        least = 1 if isinstance(loop.values, range | tuple) and loop.values else 0
        passes = max(least, self.choose_passes()) if runs else 0
        if passes == 0:
            self.submit(step.body, first_pass=True, skipped=True)
        for number in range(passes):
            self.versions[loop.index] += 1
            if loop.until:
                due = loop.until.due
                self.versions[due] += 1
                if number == passes - 1:  # a loop ends only on a pass that is tested
                    self.decisions[HostVariable(due, "bool"), self.versions[due]] = True
            self.submit(step.body, first_pass=number == 0)
        if passes:
            self.run_ahead(step.body[: step.ahead])

    def run_ahead(self, steps):
        """Steps of a pass that turns out not to happen. The host waits for them, and what they wrote is junk."""
        self.submit(steps, first_pass=False)
        for step in steps:
            self.ended |= self.done_after[step.number]
            for access in self.accesses[step.number]:
                if access.writes:
                    self.intact[access.buffer] &= ~self.bytes_of(access)

    def carry_out(self, step, before):
        operation, event = step.operation, 1 << len(self.events)
        self.events.append(step.number)
        for task in operation.origin.after:
            self.require(self.members[task], before, step, f'it is after "{task}"')
        for task in operation.origin.within:
            self.members[task] |= event
        if isinstance(operation, op.HostCall):
            self.require(self.host_calls, before, step, "both call Python")
            self.host_calls |= event
        elif isinstance(operation, op.Let):
            self.versions.update(name for name, _ in operation.assignments)
        elif isinstance(operation, op.Swap):
            self.swap(operation.first.buffer, operation.second.buffer)
        self.check_races(step, event, before)
        self.follow_contents(step)
        return event

    def require(self, events, before, step, why):
        if missing := events & ~before:
            raise Unsound(f"race: step {step.number} may overtake step {self.events[missing.bit_length() - 1]}: {why}")

    def bytes_of(self, access):
        return self.bits[access.stop] - self.bits[access.start]

    def check_races(self, step, event, before):
        for access in self.accesses[step.number]:
            if not (access.reads or access.writes):
                continue
            touches = self.touches[self.memory[self.plan.slot_of[access.buffer]]]
            # To map part of a buffer is to claim all of it.
            ours = -1 if isinstance(step.operation, op.HostCall | op.Let) else self.bytes_of(access)
            for earlier, theirs, writes in touches:
                if ours & theirs and (writes or access.writes) and earlier != event:
                    self.require(earlier, before, step, f"both touch the memory of {access.buffer}")
            touches.append((event, ours, access.writes))

    def check_intact(self, step, access):
        if self.bytes_of(access) & ~self.intact[access.buffer]:
            raise Unsound(f"lost: step {step.number} reads {access.buffer}, whose slot does not hold its contents")

    def follow_contents(self, step):
        operation, accesses = step.operation, self.accesses[step.number]
        if isinstance(operation, op.Move):
            # It may carry bytes that nothing will read.
            self.displace(operation.target.buffer, self.bytes_of(accesses[1]))
            self.intact[operation.target.buffer] = self.intact[operation.source.buffer]
            return
        for access in accesses:
            if access.writes:
                self.displace(access.buffer, self.bytes_of(access))
        for access in accesses:
            if access.reads:
                self.check_intact(step, access)
        for access in accesses:
            if access.surely:
                self.intact[access.buffer] |= self.bytes_of(access)

    def displace(self, buffer, written):
        for other in self.plan.slots[self.plan.slot_of[buffer]].buffers:
            if other != buffer:
                self.intact[other] &= ~written

    def swap(self, first, second):
        one, other = self.plan.slot_of[first], self.plan.slot_of[second]
        self.memory[one], self.memory[other] = self.memory[other], self.memory[one]
        self.intact[first], self.intact[second] = self.intact[second], self.intact[first]
        for buffer in (first, second):
            self.displace(buffer, -1)
