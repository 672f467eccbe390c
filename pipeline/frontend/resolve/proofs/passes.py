"""Follows loops, `let` and `when`, to give each launch's values as functions of its loops' passes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN, Apply, ElementRead, HostVariable, Late, Value, fold, kind_of, walk
from pipeline.ir import operations as op
from pipeline.ir.rewrite import with_values

_LARGEST_VALUE = 200  # in nodes
_LONGEST_UNROLLED = 64
_MOST_VISITS = 20_000


class TooManyPasses(Exception):
    pass


class PassFacts(NamedTuple):
    """What holds at a place in the tasks. The variables in `passes` count each enclosing loop's passes from 0."""

    passes: tuple[str, ...] = ()
    conditions: tuple[Value, ...] = ()  # these hold whenever it is reached
    guarantees: tuple[Value, ...] = ()  # if these hold as well, it is sure to be reached
    indices: tuple[tuple[str, Value], ...] = ()


class Occurrence(NamedTuple):
    launch: op.Launch
    facts: PassFacts


class PassWalker:
    """With `unrolls`, a short loop gives an occurrence for each pass, which follows any arithmetic at all."""

    def __init__(self, tasks: Collection[str], unrolls: bool) -> None:
        self._tasks, self._unrolls = tasks, unrolls
        self._numbers, self._visits = itertools.count(), itertools.count()
        self.found: defaultdict[str, list[Occurrence]] = defaultdict(list)

    def walk(self, operations: Iterable[op.Operation], variables: dict[str, Value], facts: PassFacts) -> None:
        for operation in operations:
            if self._unrolls and next(self._visits) > _MOST_VISITS:
                raise TooManyPasses
            is_wanted = isinstance(operation, op.Launch) and operation.origin.name in self._tasks
            if not (is_wanted or isinstance(operation, op.Let | op.Loop)):
                continue
            when = self._value(operation.origin.when, variables)
            if not isinstance(when, Late) and not when:
                continue
            inner = facts._replace(conditions=(*facts.conditions, when)) if isinstance(when, Late) else facts
            if isinstance(operation, op.Let):
                before = dict(variables)
                for name, value in operation.assignments:
                    variables[name] = self._value(value, variables)
                for name in dict(operation.assignments) if isinstance(when, Late) else ():
                    earlier = before.get(name, self._unknown(variables[name]))
                    variables[name] = self._value(Apply("if", (when, variables[name], earlier)), {})
            elif isinstance(operation, op.Loop):
                self._loop(operation, variables, inner, is_sure=not isinstance(when, Late))
            else:
                launch = with_values(operation, lambda value: self._value(value, variables))
                assert isinstance(launch, op.Launch)
                self.found[launch.origin.name].append(Occurrence(launch, inner))

    def _loop(self, loop: op.Loop, variables: dict[str, Value], facts: PassFacts, is_sure: bool) -> None:
        values, before = self._value(loop.values, variables), dict(variables)
        lets = [each for each in op.flatten(loop.body) if isinstance(each, op.Let)]
        assigned = defaultdict[str, list[Value]](list)
        for name, value in (assignment for each in lets for assignment in each.assignments):
            assigned[name].append(value)
        launches = (each.origin.name for each in op.flatten(loop.body) if isinstance(each, op.Launch))
        is_short = isinstance(values, range | tuple) and not values[_LONGEST_UNROLLED:]
        if not assigned and not any(name in self._tasks for name in launches):
            return
        if self._unrolls and is_short:
            for number, value in enumerate(values):
                variables[loop.index] = value
                guarantees = (*facts.guarantees, number == 0 or loop.until is None)
                indices = (*facts.indices, (loop.index, value))
                self.walk(loop.body, variables, facts._replace(guarantees=guarantees, indices=indices))
            if is_sure and loop.until is None:
                return
        else:
            self._any_pass(loop, values, assigned, variables, facts)
        for name, given in assigned.items():
            variables[name] = self._unknown(*given, before.get(name, 0), variables.get(name, 0))

    def _any_pass(
        self,
        loop: op.Loop,
        values: Value,
        assigned: Mapping[str, list[Value]],
        variables: dict[str, Value],
        facts: PassFacts,
    ) -> None:
        number = HostVariable(f"$pass{next(self._numbers)}")
        index, conditions = self._index(values, number)
        steps = _constant_steps(loop)
        for name, given in assigned.items():
            if name in steps and name in variables and kind_of(variables[name]) != "float":
                variables[name] = fold("+", variables[name], fold("*", number, steps[name]))
            else:
                variables[name] = self._unknown(*given, variables.get(name, 0))
        variables[loop.index] = index
        inner = PassFacts(
            (*facts.passes, number.name),
            (*facts.conditions, *conditions),
            (*facts.guarantees, loop.until is None or fold("==", number, 0)),
            (*facts.indices, (loop.index, index)),
        )
        self.walk(loop.body, variables, inner)

    def _index(self, values: Value, number: HostVariable) -> tuple[Value, list[Value]]:
        match values:
            case range():
                bounds = [values.start, values.stop, values.step]
            case Apply("range", given):
                bounds = [0, *given, 1] if len(given) == 1 else [*given, 1][:3]
            case tuple() if values and all(isinstance(each, int) for each in values):
                index = Apply("item", (values, number))
                return index, [
                    fold("<", number, len(values)),
                    fold(">=", index, min(values)),
                    fold("<=", index, max(values)),
                ]
            case _:
                return self._unknown(values), [self._unknown(False)]
        start, stop, step = bounds
        if not isinstance(step, int):
            return self._unknown(0), [self._unknown(False)]
        index = fold("+", start, fold("*", number, step))
        return index, [fold("<" if step > 0 else ">", index, stop)]

    def _value(self, value: Value, variables: Mapping[str, Value]) -> Value:
        if isinstance(value, HostVariable):
            return variables.get(value.name, value)
        if value is UNKNOWN:
            return self._unknown(0.0)
        if not isinstance(value, Apply):
            return self._unknown(value) if isinstance(value, ElementRead) else value
        try:
            result = fold(value.operation, *(self._value(operand, variables) for operand in value.operands))
        except Problem:
            return self._unknown(value)
        return self._unknown(result) if any(itertools.islice(walk(result), _LARGEST_VALUE, None)) else result

    def _unknown(self, *like: Value) -> HostVariable:
        is_float = any(kind_of(value) == "float" for value in like)
        return HostVariable(f"$unknown{next(self._numbers)}", "float" if is_float else "int")


def _constant_steps(loop: op.Loop) -> dict[str, int]:
    """The variables that each pass sets once, by adding a number."""
    lets = [each for each in op.flatten(loop.body) if isinstance(each, op.Let)]
    names = [name for each in lets for name, _ in each.assignments]
    steps = {}
    for let in (each for each in lets if each in loop.body and each.origin.when is True):
        for name, value in let.assignments:
            match value:
                case Apply("+" | "-" as sign, (HostVariable(source), int(step))) if source == name:
                    steps[name] = step if sign == "+" else -step
    return {name: step for name, step in steps.items() if names.count(name) == 1}
