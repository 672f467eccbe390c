"""Writes a folded loop's kernel. Every work-item of every group follows the loop's own steps, in the same way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from pipeline.expr.values import Apply, HostVariable, Value, kind_of
from pipeline.ir import folds
from pipeline.ir import operations as op
from pipeline.ir.folds import LARGEST_INDEX, LARGEST_INTEGER, LoopState, Stop
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import LONG, UINT, ULONG, BlockBuilder, Proxy, builtin, choose, number, query
from pipeline.ir.kernel.traversal import rewrite
from pipeline.ir.kernel.types import INT, VOID, ArrayOf, Pointer
from pipeline.ir.plan import Plan, Step, all_steps
from pipeline.ir.usage import uses
from pipeline.planner.folding.arithmetic import DeviceValue, literal
from pipeline.planner.folding.costs import host_time
from pipeline.planner.folding.interface import Interface
from pipeline.planner.folding.playing import BOTH_FENCES, Player, Seat
from pipeline.planner.folding.repeats import can_be_repeated
from pipeline.planner.folding.teams import ALONE, Team
from pipeline.planner.folding.values import Translator
from pipeline.planner.folding.waits import Sharing, find_waits, swap_classes
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

KERNEL_NAME = "folded_loop"
_LOCAL_ALIGNMENT = 128
_POSITION = HostVariable("$position")


class LoopWriter:
    def __init__(self, loop: Step, plan: Plan, interface: Interface, team: Team, players: Mapping[int, Player]) -> None:
        self._loop, self._plan, self._interface, self._team, self._players = loop, plan, interface, team, players
        self._code = BlockBuilder()
        self._standing_for = swap_classes(loop, plan)
        self._waits = find_waits(loop, plan, self._sharing)
        changed = {plan.slot_of[use.buffer] for use in uses(loop.operation) if use.writes}
        self._changed_slots = changed | set(self._standing_for)
        self._local_memory = ir.Variable(ArrayOf(Numeric("uint8"), 0), "local_memory", "local")
        self._local_bytes = 0
        has_inner_loops = any(isinstance(step.operation, op.Loop) for step in all_steps(loop.body))
        self._resume = interface.given(folds.RESUME, INT) if has_inner_loops else None
        self._seat = self._take_seat()

    def kernel(self) -> ir.Function:
        interface, code = self._interface, self._code
        self._passes(self._loop, self._outermost_state())
        with code.if_(self._seat.lane.eq(0).and_(self._seat.ticket.eq(0))):
            for word, saved in enumerate(interface.saved.values(), folds.COUNTER_WORDS):
                code.assign(
                    interface.exchange[word],
                    saved.reinterpreted(LONG) if saved.numeric.itemsize == 8 else saved.to(LONG),
                )
        sized = replace(
            self._local_memory, type=ArrayOf(Numeric("uint8"), self._local_bytes), alignment=_LOCAL_ALIGNMENT
        )
        statements = (
            *[ir.Declare(sized)] * bool(self._local_bytes),
            *interface.setup.block().statements,
            *code.block().statements,
        )
        body = rewrite(ir.Block(statements), lambda node: sized if node is self._local_memory else None)
        parameters = tuple(parameter for parameter, _ in interface.parameters)
        return ir.Function(
            KERNEL_NAME,
            VOID,
            parameters,
            body,
            is_kernel=True,
            required_local=(self._team.size, 1, 1),
            contraction="OFF",
        )

    # Groups

    def _sharing(self, step: Step) -> Sharing:
        player, slot_of = self._players.get(step.number), self._plan.slot_of
        if player is None or not player.has_one_group:
            return "shared"
        is_repeated = self._team.groups > 1 and can_be_repeated(
            player.launch, lambda buffer: self._standing_for.get(slot_of[buffer], slot_of[buffer])
        )
        return "repeated" if is_repeated else "first"

    def _take_seat(self) -> Seat:
        setup = self._interface.setup
        if self._plan.graph.targets[self._loop.operation.origin.device].is_pocl_cpu:
            setup.barrier()  # with none, PoCL may add its own to the loops if the user lets it, and miscompile them
        lane = setup.declare("lane", query("local_id", ULONG).to(UINT))
        ticket, present = number(0, UINT), number(1, UINT)
        if self._team.groups > 1:
            self._shared = setup.reserve("shared", ArrayOf(UINT, 3), "local")
            self._arrivals = setup.declare("arrivals", number(0, UINT))
            with setup.if_(lane.eq(0)):
                setup.evaluate(self._waiting("pipeline_take_ticket"))
            setup.barrier()
            ticket, present = setup.declare("ticket", self._shared[0]), setup.declare("present", self._shared[1])
            with setup.if_(ticket >= present):
                setup.return_()
        return Seat(lane, ticket, present, self._team.size, self._with_local_memory)

    def _with_local_memory(self, needed: int) -> Proxy:
        self._local_bytes = max(self._local_bytes, needed)
        return Proxy(self._local_memory)

    def _waiting(self, function: str, *arguments: Proxy) -> Proxy:
        counters = self._interface.exchange.to(Pointer(UINT, "global", volatile=True))
        patience = self._interface.given(folds.PATIENCE, UINT)
        return builtin(function, VOID, counters, self._shared[0].address("local"), *arguments, patience)

    def _wait_before(self, step: Step) -> None:
        code, wait = self._code, self._waits.get(step.number)
        if wait and self._team != ALONE:
            code.barrier(BOTH_FENCES)
        if wait == "groups" and self._team.groups > 1:
            code.assign(self._arrivals, self._seat.present, "+")
            with code.if_(self._seat.lane.eq(0)):
                code.evaluate(self._waiting("pipeline_await_groups", self._arrivals))
            code.barrier(BOTH_FENCES)
            self._stop_if(self._shared[2], step, Stop.BEFORE_STEP)

    # Loops

    def _place(self, step: Step) -> int:
        return step.number - self._loop.number

    def _stop_if(self, condition: Proxy, step: Step, reason: Stop) -> None:
        with self._code.if_(condition):
            self._code.assign(self._interface.stop, 4 * self._place(step) + reason)
            self._code.add(ir.Break())

    def _check(self, values: Translator, step: Step, reason: Stop = Stop.BEFORE_STEP) -> None:
        if values.may_fail:
            self._stop_if(values.failed, step, reason)

    def _outermost_state(self) -> list[Proxy]:
        return [self._interface.given(name, LONG) for name in LoopState.at(0)]

    def _passes(self, step: Step, state: Sequence[Proxy]) -> None:
        loop, code, interface = step.operation, self._code, self._interface
        assert isinstance(loop, op.Loop)
        position, count, start, stride, every = state
        with code.while_(1):
            if self._resume is not None and step is not self._loop:
                with code.if_(self._resume.eq(self._place(step))):
                    code.assign(self._resume, 0)
            with ExitStack() as unless_resuming:
                if self._resume is not None:
                    unless_resuming.enter_context(code.if_(self._resume.eq(0)))
                last = interface.given(folds.TABLE_STOP, LONG) if step is self._loop else count
                with code.if_((position >= last).or_(interface.budget <= 0)):
                    # The host has the message for a loop that does not converge.
                    fails = loop.until is not None and loop.until.must_converge
                    ended = 4 * self._place(step) + Stop.BEFORE_PASS if fails else 0
                    code.assign(interface.stop, choose(position >= count, ended, 4 * self._place(step) + Stop.PAUSED))
                    code.add(ir.Break())
                code.assign(interface.budget, 1, "-")

            values = Translator(code, interface)
            interface.current[loop.index] = self._index(step, loop, values, position, start, stride)
            self._check(values, step, Stop.BEFORE_PASS)
            if loop.until:
                due = literal(True)
                if loop.until.every != 1:
                    is_due = ((position + 1) % every).eq(0).or_((position + 1).eq(count))
                    due = DeviceValue(code.declare("due", is_due.to(LONG)), "bool", 0, 1)
                interface.current[loop.until.due] = due
            self._steps(step.body)
            if loop.until:
                done = Translator(code, interface).truth(loop.until.done)
                with code.if_(due.code.and_(done)):
                    code.add(ir.Break())
            code.assign(position, 1, "+")

    def _index(
        self, step: Step, loop: op.Loop, values: Translator, position: Proxy, start: Proxy, stride: Proxy
    ) -> DeviceValue:
        if (
            _range_bounds(loop.values) and step is self._loop
        ):  # the host ends the table before an index that is too large
            index = self._code.declare("index", (start + position * stride).to(INT).to(LONG))
            return DeviceValue(index, "int", -LARGEST_INDEX, LARGEST_INDEX)
        if _range_bounds(loop.values):
            wide = DeviceValue(self._code.declare("index", start + position * stride), "int")
            return values.within(wide, -LARGEST_INDEX, LARGEST_INDEX)
        if step is self._loop:
            tabled = self._interface.from_table(HostVariable(loop.index, kind_of(loop.values)))
            assert tabled
            return replace(tabled, code=self._code.declare("index", tabled.code))
        values.assigned[_POSITION.name] = DeviceValue(position, "int", 0)
        self._interface.changing.add(_POSITION.name)
        return values(Apply("item", (loop.values, _POSITION)))

    def _inner_loop(self, step: Step, loop: op.Loop) -> None:
        code, interface, resume = self._code, self._interface, self._resume
        assert resume is not None
        state = [interface.state(name, LONG) for name in LoopState.at(self._place(step))]
        last = self._place(list(all_steps([step]))[-1])
        runs = code.declare("runs", (resume >= self._place(step)).and_(resume <= last))
        with code.if_(resume.eq(0)), ExitStack() as inside:
            self._only_when(step, inside)
            values = Translator(code, interface)
            fresh = [number(0, LONG), *self._bounds(loop, values)]
            fresh.append(values.integer(loop.until.every if loop.until else 1, 1).code)
            self._check(values, step)
            for cell, new in zip(state, fresh, strict=True):
                code.assign(cell, new)
            code.assign(runs, 1)
        with code.if_(runs):
            self._passes(step, state)
        with code.if_(interface.stop):
            code.add(ir.Break())

    def _bounds(self, loop: op.Loop, values: Translator) -> list[Proxy]:
        """The count of an inner loop's passes, its start and its step."""
        bounds = _range_bounds(loop.values)
        if bounds is None:
            if not isinstance(loop.values, tuple):
                raise Refusal(f'the list of the loop "{loop.origin.name}" is not known before the run')
            return [number(each, LONG) for each in (len(loop.values), 0, 1)]
        start, stride = (values.integer(bounds[at], -LARGEST_INDEX, LARGEST_INDEX).code for at in (0, 2))
        stop = values.integer(bounds[1]).code
        values.require(stride.ne(0))
        reach = self._code.declare("reach", choose(stride < 0, start - stop, stop - start))
        length = builtin("max", LONG, choose(stride < 0, -stride, stride), number(1, LONG))
        return [choose(reach > 0, (reach - 1) / length + 1, 0), start, stride]

    # Steps

    def _steps(self, steps: Sequence[Step]) -> None:
        for order, step in enumerate(steps):
            if isinstance(step.operation, op.Loop):
                self._inner_loop(step, step.operation)
                continue
            with self._code.scope(), ExitStack() as inside:
                if self._resume is not None and any(isinstance(later.operation, op.Loop) for later in steps[order:]):
                    inside.enter_context(self._code.if_(self._resume.eq(0)))
                self._only_when(step, inside)
                self._step(step)

    def _only_when(self, step: Step, inside: ExitStack) -> None:
        if step.operation.origin.when is not True:
            values = Translator(self._code, self._interface)
            holds = values.truth(step.operation.origin.when)
            self._check(values, step)
            inside.enter_context(self._code.if_(holds))

    def _step(self, step: Step) -> None:
        operation, code, interface = step.operation, self._code, self._interface
        if isinstance(operation, op.Swap):
            for held in (interface.memory, interface.owner):
                first, second = held(operation.first.buffer), held(operation.second.buffer)
                spare = code.declare("spare", first)
                code.assign(first, second)
                code.assign(second, spare)
        elif isinstance(operation, op.Let):
            self._wait_before(step)
            values = Translator(code, interface)
            for name, value in operation.assignments:
                new = self._as_held(name, values(value), values)
                values.assigned[name] = replace(new, code=code.declare("value", new.code))
            self._check(values, step)
            for name, new in values.assigned.items():
                interface.store(code, name, new)
        else:
            values, player = Translator(code, interface), self._players[step.number]
            player.prepare(values, interface, lambda buffer: self._plan.slot_of[buffer] in self._changed_slots)
            self._check(values, step)
            self._wait_before(step)
            alone = self._seat._replace(ticket=number(0, UINT), present=number(1, UINT))
            player.play(code, alone if self._sharing(step) == "repeated" else self._seat, interface)
        code.assign(interface.budget, host_time(operation), "-")

    def _as_held(self, name: str, new: DeviceValue, values: Translator) -> DeviceValue:
        """Users' functions see whether a variable is an int or a float, so the device must get that right too."""
        kind = self._interface.variables[name].kind
        if new.kind == kind and (not new.is_mixed or name in self._plan.graph.variable_roles):
            return new
        raise Refusal(f'"{name}" may be of another type from pass to pass, as max(x, 0) is; write 0.0 for a float')


def _range_bounds(values: Value) -> tuple[Value, Value, Value] | None:
    if isinstance(values, range):
        return values.start, min(values.stop, LARGEST_INTEGER), values.step
    if isinstance(values, Apply) and values.operation == "range":
        bounds = values.operands
        return (0, bounds[0], 1) if len(bounds) == 1 else (bounds[0], bounds[1], bounds[2] if bounds[2:] else 1)
    return None
