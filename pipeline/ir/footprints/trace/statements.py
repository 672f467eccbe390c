"""Runs statements on symbols. A loop's body is run once, on counters that stand for any pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from pipeline.ir.footprints.accesses import KernelAccesses, LoopCounter, LoopExit, MemoryAccess, TracedLoop
from pipeline.ir.footprints.sets.integers import ULONG
from pipeline.ir.footprints.trace.arithmetic import is_integer_vector, unknown_of
from pipeline.ir.footprints.trace.expressions import ExpressionTracer
from pipeline.ir.footprints.trace.states import Address, Symbolic, TraceState, conditions_after, joined, narrowed
from pipeline.ir.footprints.trace.variables import assigned_in, flows_as_shown
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import reachable
from pipeline.ir.kernel.types import INT, Pointer, Record, is_integer
from pipeline.ir.kernels import Kernel
from pipeline.support.dtypes import Numeric

_MOST_STEPS = 40_000
_MOST_CALL_DEPTH = 24


@dataclass(slots=True)
class _Jumps:
    """The states in which control has left for the end of the innermost function, loop or switch."""

    result: ir.Variable
    returns: list[TraceState] = field(default_factory=list)
    breaks: list[TraceState] = field(default_factory=list)
    continues: list[TraceState] = field(default_factory=list)


class StatementTracer(ExpressionTracer):
    """Each method takes the state before a statement, and gives that after it: None if control never gets there."""

    def __init__(self, module: ir.Module, kernel: Kernel) -> None:
        self._module, self._kernel = reachable(module, kernel.name), kernel
        super().__init__(self._module)
        self._functions = {function.name: function for function in self._module.functions}
        self._jumps = _Jumps(ir.Variable(INT, "result"))
        self._call_depth = 0
        self._exits: list[LoopExit] = []

    def trace(self) -> KernelAccesses:
        function, scalars = self._functions[self._kernel.name], []
        for parameter, variable in zip(self._kernel.parameters, function.parameters, strict=False):
            if isinstance(variable.type, Pointer):
                self.bind(variable, self.memory.new_storage(parameter.name, variable.type.space))
            elif parameter.kind == "image":
                self.bind(variable, self.memory.image(parameter.name))
            elif is_integer(variable.type):
                self.bind(variable, self.pool.unknown(variable.type, parameter.name))
                scalars.append(self.pool.created[-1])
            elif is_integer_vector(variable.type):
                lane, count = Numeric(variable.type.scalar), variable.type.lanes
                self.bind(variable, [self.pool.unknown(lane, f"{parameter.name}.{each}") for each in range(count)])
                scalars += self.pool.created[-count:]
            else:
                self.bind(variable, None)
                scalars += self._fixed_fields(variable, parameter.name, function.body)
        for declaration in self._module.variables:
            self.declare(declaration)
        self._run(function.body, self.state)
        memory = self.memory
        accesses = tuple(each for each in memory.accesses if not each.function)
        image_calls = tuple(each for each in memory.accesses if each.function)
        storages, exits = tuple(memory.storages.values()), tuple(self._exits)
        return KernelAccesses(accesses, storages, tuple(scalars), memory.is_complete, image_calls, exits)

    def _fixed_fields(self, struct: ir.Variable, name: str, body: ir.Stmt) -> list[ir.Variable]:
        """The integers in a struct parameter that nothing changes."""
        first = len(self.pool.created)
        if isinstance(struct.type, Record) and struct not in self._escaping and struct not in assigned_in(body):
            for member in (each for each in struct.type.fields if is_integer(each.type)):
                self._fields[struct, member.name] = self.pool.unknown(member.type, f"{name}.{member.name}")
        return self.pool.created[first:]

    def variables_used(self, accesses: Iterable[MemoryAccess]) -> set[ir.Variable]:
        steps = {id(step): step for access in accesses for step in (access.offset, *access.path)}
        used = self.pool.variables_in(*(each for step in steps.values() for each in _expressions_of(step)))
        for loop, results in reversed(self._exits):
            if not used.isdisjoint(results):
                used |= self.pool.variables_in(*_expressions_of(loop))
        return used

    def call(self, name: str, arguments: list[Symbolic]) -> Symbolic:
        if self.steps > _MOST_STEPS // 2 or self._call_depth >= _MOST_CALL_DEPTH:
            self.memory.is_complete = False
            return None
        function, caller, jumps = self._functions[name], self.state, self._jumps
        self.state, self._jumps = TraceState(caller.path, {}), _Jumps(ir.Variable(function.result, "result"))
        for variable, value in zip(function.parameters, arguments, strict=False):
            self.bind(variable, value)
        self._call_depth += 1
        end = self._run(function.body, self.state)
        self._call_depth -= 1
        end = joined(self.pool, *self._jumps.returns, end)
        result = end.values.get(self._jumps.result) if end else None
        self.state, self._jumps = caller, jumps
        return result

    def _run(self, statement: ir.Stmt, state: TraceState | None) -> TraceState | None:
        if state is None:
            return None
        self.state = state
        if self.steps > _MOST_STEPS:
            self._pass_over()
            return None
        match statement:
            case ir.Block(statements):
                return self._run_each(statements, state)
            case ir.Declare():
                self.declare(statement)
            case ir.Evaluate(expression):
                self.value(expression)
            case ir.If(condition, then, otherwise):
                holds = self.condition(condition)
                taken, other = (narrowed(self.pool, self.state, each) for each in (holds, self.pool.negation(holds)))
                return joined(self.pool, self._run(then, taken), self._run(otherwise or ir.Block(), other))
            case ir.DoWhile(body, ir.Number(_, 0)):
                outer, inner = self._jumps, replace(self._jumps, breaks=[], continues=[])
                self._jumps = inner
                end = self._run(body, state)
                self._jumps = outer
                return joined(self.pool, *inner.breaks, *inner.continues, end)
            case ir.For() | ir.DoWhile():
                return self._loop(statement, state)
            case ir.Switch():
                return self._switch(statement)
            case ir.Return(value):
                self.bind(self._jumps.result, self.value(value) if value else None)
                self._jumps.returns.append(self.state)
                return None
            case ir.Break() | ir.Continue():
                (self._jumps.breaks if isinstance(statement, ir.Break) else self._jumps.continues).append(state)
                return None
            case ir.Opaque(_, parts) if flows_as_shown(statement):
                self.memory.is_complete = False
                return self._run_each(parts, state)
            case _:
                self._pass_over()
                return None
        return self.state

    def _run_each(self, statements: Iterable[ir.Stmt], state: TraceState | None) -> TraceState | None:
        for statement in statements:
            state = self._run(statement, state)
        return state

    def _pass_over(self) -> None:
        """Code that may do anything and go anywhere. Nothing after it in its function is sure to happen."""
        self.memory.is_complete = False
        self._jumps.returns.append(TraceState(self.state.path, {}))

    def _switch(self, switch: ir.Switch) -> TraceState | None:
        pool, value = self.pool, self.integer(switch.value)
        tests = [case.label and pool.binary("==", INT, value, self.integer(case.label)) for case in switch.cases]
        no_label = pool.all_of(pool.negation(test) for test in tests if test)
        entry, outer = self.state, self._jumps
        inner = self._jumps = replace(outer, breaks=[])
        leavers = len(outer.returns) + len(outer.continues)
        state = None
        for case, test in zip(switch.cases, tests, strict=True):
            state = self._run_each(case.statements, joined(pool, narrowed(pool, entry, test or no_label), state))
        self._jumps = outer
        end = joined(pool, *inner.breaks, state, narrowed(pool, entry, no_label) if all(tests) else None)
        all_come_out = leavers == len(outer.returns) + len(outer.continues)
        return TraceState(entry.path, end.values) if end and all_come_out else end

    def _loop(self, loop: ir.For | ir.DoWhile, state: TraceState) -> TraceState | None:
        pool, accesses, outer = self.pool, self.memory.accesses, self._jumps
        entry = self._run_each(loop.start, state) if isinstance(loop, ir.For) else state
        if entry is None:
            return None
        test, step = (loop.condition, loop.step) if isinstance(loop, ir.For) else (None, None)
        changing = assigned_in(loop.condition, step, loop.body)
        first_variable, first_access, depth = len(pool.created), len(accesses), len(entry.path)
        head = self._with_unknown(entry, changing).values
        inner = self._jumps = _Jumps(outer.result)

        self.state = TraceState((*entry.path, TracedLoop((), pool.true, pool.true)), dict(head))
        condition = self.condition(test) if test else pool.true
        start: TraceState | None = self.state
        if len(accesses) > first_access:  # these happen on the pass that fails the test, too
            start, condition = narrowed(pool, start, condition), pool.true
        end = self._run(loop.body, start)
        if end := joined(pool, *inner.continues, end):
            self.state = end
            if step:
                self.value(step)
            again = self.condition(loop.condition) if isinstance(loop, ir.DoWhile) else pool.true
            is_left = inner.breaks or inner.returns
            path = self.state.path if is_left or not start else start.path
            end = narrowed(pool, TraceState(path, self.state.values), again)
        self._jumps = outer

        repeats = conditions_after(pool, end.path, depth + 1) if end else pool.false
        used = self.variables_used(accesses[first_access:]) | pool.variables_in(condition, repeats)
        states = entry.values, head, end.values if end else head
        values = [(*(each.get(variable) for each in states),) for variable in changing]
        traced = TracedLoop(self._counters(values, set(pool.created[first_variable:]), used), condition, repeats)
        accesses[first_access:] = [
            replace(each, path=(*entry.path, traced, *each.path[depth + 1 :])) for each in accesses[first_access:]
        ]
        after = self._with_unknown(entry, changing)
        if end and condition is not pool.true and not (inner.breaks or inner.returns or assigned_in(test)):
            self._note_exit(traced, [(head.get(each), after.values.get(each)) for each in changing])
        if not inner.returns:
            return after
        has_returned = pool.unknown_truth()
        outer.returns.append(TraceState((*entry.path, has_returned), {}))
        return narrowed(pool, after, pool.negation(has_returned))

    def _note_exit(self, loop: TracedLoop, values: list[tuple[Symbolic, Symbolic]]) -> None:
        """`values` are each variable's at the loop's head and after the loop."""
        counters, results = {counter.variable for counter in loop.counters}, {}
        for pair in values:
            match [value.offset if isinstance(value, Address) else value for value in pair]:
                case [ir.Load(_, ir.Variable() as counter), ir.Load(_, ir.Variable() as result)] if counter in counters:
                    results[result] = counter
        if results:
            self._exits.append(LoopExit(loop, results))

    def _with_unknown(self, state: TraceState, changing: dict[ir.Variable, bool]) -> TraceState:
        values = dict(state.values)
        for variable in (each for each in changing if each in values):
            old = values[variable]
            if isinstance(old, Address) and changing[variable]:
                values[variable] = Address(old.storages, self.pool.unknown(ULONG, variable.name))
            elif is_integer(variable.type):
                values[variable] = self.pool.unknown(variable.type, variable.name)
            else:
                values[variable] = unknown_of(self.pool, variable.type)
        return TraceState(state.path, values)

    def _counters(
        self, values: list[tuple[Symbolic, ...]], varying: set[ir.Variable], used: set[ir.Variable]
    ) -> tuple[LoopCounter, ...]:
        """Of the values before the loop, at its head and at its end, those that matter and that no data steers."""
        pool, counters = self.pool, {}
        for each in values:
            match [value.offset if isinstance(value, Address) else value for value in each]:
                case [ir.Expr() as start, ir.Load(_, ir.Variable() as variable) as head, ir.Expr() as following]:
                    counters[variable] = LoopCounter(variable, start, following, pool.step_of(following, head, varying))
        while steered := [
            variable
            for variable, counter in counters.items()
            if not pool.variables_in(counter.following) & varying <= counters.keys()
        ]:
            del counters[steered[0]]
        for _ in counters:
            used = used | pool.variables_in(*(each.following for each in counters.values() if each.variable in used))
        return tuple(counter for counter in counters.values() if counter.variable in used)


def _expressions_of(step: ir.Expr | TracedLoop) -> Iterator[ir.Expr]:
    if isinstance(step, ir.Expr):
        yield step
        return
    yield from (step.condition, step.repeats)
    for counter in step.counters:
        yield from (counter.start, counter.following)
