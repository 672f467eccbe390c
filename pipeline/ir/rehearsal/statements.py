"""Runs statements."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pipeline.ir.footprints.trace.variables import assigned_in, escaping
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.rehearsal.control import Control, Halt
from pipeline.ir.rehearsal.expressions import Evaluation
from pipeline.ir.rehearsal.memory import SharedMemory
from pipeline.ir.rehearsal.places import Register, Variables
from pipeline.ir.rehearsal.values import KNOWN, UNKNOWN, Lanes
from pipeline.ir.rehearsal.work_items import SampledItems

# A step is one node of an expression. A loop that has had its steps, and its least passes, is skimmed.
_MOST_STEPS = 12_000
_STEPS_OF_A_LOOP = 500
_STEPS_OF_A_LOOP_WITH_BARRIERS = 2_000
_LEAST_PASSES = 2


class Interpreter:
    def __init__(self, module: ir.Module, items: SampledItems) -> None:
        self._functions = {function.name: function for function in module.functions}
        self.control = Control(items)
        self.memory = SharedMemory(items, self.control)
        self._variables = Variables(self.control, self.memory, escaping(module))
        self._evaluation = Evaluation(items, self.control, self.memory, self._variables, self.call)
        self._results: list[ir.Variable] = []  # one for each call in progress
        self._assigned: dict[int, dict[ir.Variable, bool]] = {}  # by the identity of a loop
        for declaration in module.variables:  # such as `constant int WIDTH = 16`
            if isinstance(declaration.initial, ir.Number) and declaration.variable.space == "constant":
                self._variables.constants.add(declaration.variable)
                self._run([declaration])

    def call(self, name: str, arguments: list[Lanes]) -> Lanes:
        function = self._functions[name]
        result = ir.Variable(function.result, name)
        if any(each.name == name for each in self._results):
            raise Halt
        self._variables.values.update(zip(function.parameters, arguments, strict=True))
        self._results.append(result)
        sure = self.control.open("return")
        self._run(function.body.statements)
        self.control.close(sure)
        return self._variables.values.pop(self._results.pop(), UNKNOWN)

    def _run(self, statements: Iterable[ir.Stmt]) -> None:
        control, evaluation = self.control, self._evaluation
        for statement in statements:
            if not control.active.any():
                return
            evaluation.steps += 1
            if evaluation.steps > _MOST_STEPS:
                raise Halt
            match statement:
                case ir.Evaluate(expression):
                    evaluation.value(expression)
                case ir.Declare(variable, initial):
                    self._variables.values[variable] = evaluation.value(initial) if initial else UNKNOWN
                    if variable.space == "local":
                        self._variables.address_of(variable)
                case ir.Block(inner):
                    self._run(inner)
                case ir.If():
                    self._if(statement)
                case ir.For(start):
                    self._run(start)
                    self._loop(statement)
                case ir.DoWhile():
                    self._loop(statement)
                case ir.Switch():
                    self._switch(statement)
                case ir.Break():
                    control.jump("break")
                case ir.Continue():
                    control.jump("continue")
                case ir.Return(value):
                    if value:
                        self._variables.write(Register(self._results[-1]), evaluation.value(value))
                    control.jump("return")
                case _:
                    raise Halt

    def _if(self, node: ir.If) -> None:
        otherwise = node.otherwise.statements if node.otherwise else ()
        yes, no = self._evaluation.condition(node.condition)
        self.control.branch(yes, no, lambda: self._run(node.then.statements), lambda: self._run(otherwise))

    def _switch(self, node: ir.Switch) -> None:
        control, value = self.control, self._evaluation.value(node.value)
        labels = [self._evaluation.value(case.label) if case.label else None for case in node.cases]
        is_known, matches = value.source == KNOWN, np.False_
        for each in filter(None, labels):
            is_known, matches = is_known & (each.source == KNOWN), matches | (value.data == each.data)
        active, sure = control.active, control.open("break")
        control.active = control.nobody
        for case, label in zip(node.cases, labels, strict=True):
            enters = value.data == label.data if label else ~matches
            control.rejoin(active & (enters | ~is_known), sure & is_known)
            self._run(case.statements)
        control.close(sure, None if not all(labels) else active & (~matches | ~is_known))

    def _loop(self, node: ir.For | ir.DoWhile) -> None:
        control, evaluation = self.control, self._evaluation
        sure, done = control.open("break"), control.nobody
        passes, first_step, barriers = 0, evaluation.steps, control.barriers
        while control.active.any():
            allowed = _STEPS_OF_A_LOOP if control.barriers == barriers else _STEPS_OF_A_LOOP_WITH_BARRIERS
            if not control.sure.any() or (passes >= _LEAST_PASSES and evaluation.steps - first_step > allowed):
                done = done | control.active
                self._skim(node)
                break
            if node.condition and (passes or isinstance(node, ir.For)):
                yes, no = evaluation.condition(node.condition)
                done = done | control.active & ~yes
                control.keep(yes, no)
            self._pass(node)
            passes += 1
        control.close(sure, done)

    def _pass(self, node: ir.For | ir.DoWhile) -> None:
        self._evaluation.steps += 1
        sure = self.control.open("continue")
        self._run(node.body.statements)
        self.control.close(sure)
        if isinstance(node, ir.For) and node.step and self.control.active.any():
            self._evaluation.value(node.step)

    def _skim(self, node: ir.For | ir.DoWhile) -> None:
        """One pass that stands for all that are left. Nothing in it is sure, and its variables may hold anything."""
        if id(node) not in self._assigned:
            step = node.step if isinstance(node, ir.For) else None
            self._assigned[id(node)] = assigned_in(node.condition, node.body, step)
        for variable, is_only_moved in self._assigned[id(node)].items():
            self._variables.forget(variable, is_only_moved)
        signals, self.control.sure = self.memory.signals, self.control.nobody
        if node.condition:
            self._evaluation.value(node.condition)
        self._pass(node)
        if self.memory.signals != signals:
            raise Halt  # it may be waiting for a lock, which orders what follows
