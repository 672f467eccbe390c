"""Runs a folded loop: launches of its kernel, each of a few milliseconds, with the loop's state between them."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.expr.functions import whole_number
from pipeline.expr.values import Kind, evaluator
from pipeline.ir import folds
from pipeline.ir.folds import LARGEST_INDEX, LARGEST_INTEGER, Fold, LoopState, Stop
from pipeline.ir.geometry import Piece
from pipeline.ir.plan import all_steps
from pipeline.runtime.device.private_calls import enqueue_read, enqueue_write
from pipeline.runtime.execute.cells import BoundCommand, await_cells
from pipeline.runtime.execute.launches import ReadyLaunch
from pipeline.runtime.execute.pace import Pace
from pipeline.runtime.execute.walk import BoundLoop

PATIENCE = 1 << 27  # looks at a counter before a group gives up; about a minute on a GPU
_TYPES: dict[Kind, Any] = {"bool": bool, "int": int, "float": float}
_MOST_HANDOVERS = 4  # in one execution of the loop; after these the host keeps it
_FIRST_ROWS, _MOST_ROWS = 64, 4096


class FoldedLoop:
    """`loops` has this loop and those within it, by step number. The host can go on with them from any step."""

    def __init__(self, fold: Fold, kernel: cl.Kernel, loop: BoundLoop, loops: Mapping[int, BoundLoop]) -> None:
        self._fold, self._loop, self._loops, self._walk = fold, loop, loops, loop.walk
        self._state = state = loop.walk.state
        own = loop.walk.steps[loop.command.step]
        inside = list(all_steps(own.body))
        lane = next(step.lane for step in inside if step.lane is not None)
        self._queue = state.queues[lane]
        self._earlier = sorted(
            {wait for step in inside for wait in (*step.waits, *step.later_waits)} | {*loop.command.inside}
        )
        self._constants = [(each, evaluator(each.value)) for each in fold.constants]
        self._columns = [(each.kind, evaluator(each.value)) for each in fold.columns]
        self._words = np.zeros(fold.table_word + _MOST_ROWS * len(fold.columns), np.int64)
        self._saved = np.empty(fold.table_word, np.int64)
        self._exchange = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, self._words.nbytes)
        self._launch = ReadyLaunch(state, replace(own, operation=fold.launch, lane=lane), kernel)
        self._submit = self._launch.submitter_for(Piece((fold.group_size * fold.groups,), (fold.group_size,), None))
        kernel.set_arg(0, self._exchange)
        self._pace = Pace(fold.may_be_slower, fold.groups > 1)

    def run(self, values: Sequence[Any]) -> None:
        if not values or not self._pace.is_worth_trying() or not self._enter(values):
            self._loop.run(values)
            return
        variables, position, count = self._state.variables, LoopState.at(0).position, len(values[:LARGEST_INTEGER])
        for _ in range(_MOST_HANDOVERS):
            self._settle()
            place, reason = self._on_device(values)
            if reason == Stop.ENDED:
                return
            if place == 0 and (self._pace.is_too_slow or variables[position] == count):
                break
            if self._finish_pass(self._loop, values, self._loop.command.step + place, reason):
                return
            variables[position] += 1
            if self._pace.is_too_slow:
                break
        self._settle()
        self._loop.run(values, variables[position])

    def _settle(self) -> None:
        """Wait for all that the loop follows, and for what the host has submitted of it."""
        cells = self._walk.cells
        if pending := [cell for number in self._earlier if (cell := cells[number]) is not None]:
            self._state.flush()
            await_cells(pending)
            for number in self._loop.command.inside:
                cells[number] = None

    def _enter(self, values: Sequence[Any]) -> bool:
        """Work out what stays the same all through the loop. What fails here is for the host to meet in its turn."""
        variables, until = self._state.variables, self._loop.loop.until
        start, step = (values.start, values.step) if isinstance(values, range) else (0, 1)
        try:
            every = whole_number(evaluator(until.every)(variables), "every") if until else 1
            constants = {each.name: value_of(variables) for each, value_of in self._constants}
        except (Problem, KeyError):
            return False
        variables.update(constants)
        variables.update({name: 0 for number in self._loops for name in self._names(number)})
        variables.update(zip(LoopState.at(0), (0, len(values[:LARGEST_INTEGER]), start, step, every), strict=True))
        variables.update({folds.PATIENCE: PATIENCE, folds.TABLE_WORD: self._fold.table_word})
        is_small = max(abs(start), abs(step)) <= LARGEST_INDEX and 1 <= every <= LARGEST_INTEGER
        return is_small and all(_fits(constants[each.name], each.kind) for each, _ in self._constants)

    def _names(self, number: int) -> LoopState:
        return LoopState.at(number - self._loop.command.step)

    # On the device

    def _on_device(self, values: Sequence[Any]) -> tuple[int, Stop]:
        """Launch the kernel until the loop ends, or is for the host to go on with. Gives the place and the reason."""
        variables, names = self._state.variables, LoopState.at(0)
        place, rows = 0, _FIRST_ROWS
        while True:
            first = variables[names.position]
            stop = max(first, _small_indices(values))
            if self._columns:
                stop = first + self._fill_table(values[first : min(stop, first + rows)])
            if stop == first < variables[names.passes]:
                return place, Stop.BEFORE_PASS
            budget = self._pace.budget
            variables.update(
                {folds.TABLE_START: first, folds.TABLE_STOP: stop, folds.RESUME: place, folds.BUDGET: budget}
            )
            self._hand_in_variables()
            started = time.perf_counter()
            if not self._launch_once(stop - first):
                return place, Stop.BEFORE_PASS
            self._take_back_state()
            self._pace.note(budget - variables[folds.BUDGET], time.perf_counter() - started)
            place, reason = divmod(variables[folds.STOP], 4)
            if reason != Stop.PAUSED:
                return place, Stop(reason)
            if self._pace.is_too_slow:
                return place, Stop.BEFORE_PASS
            variables[self._loop.loop.index] = values[variables[names.position]]  # for the progress bar
            rows = min(4 * rows, _MOST_ROWS)

    def _fill_table(self, indices: Sequence[Any]) -> int:
        """Gives how many passes it has a row for."""
        variables, index, rows = self._state.variables, self._loop.loop.index, []
        for variables[index] in indices:
            try:
                row = [value_of(variables) for _, value_of in self._columns]
            except (Problem, KeyError):
                break
            if not all(_fits(value, kind) for value, (kind, _) in zip(row, self._columns, strict=True)):
                break
            rows.append(row)
        table = self._words[self._fold.table_word :][: len(rows) * len(self._columns)].reshape(len(self._columns), -1)
        for words, column, (kind, _) in zip(table, zip(*rows, strict=True), self._columns, strict=False):
            words.view(np.float64 if kind == "float" else np.int64)[:] = column
        return len(rows)

    def _hand_in_variables(self) -> None:
        variables, valid = self._state.variables, 0
        for bit, (name, variable, kind) in enumerate(self._fold.variables):
            fits = _fits(value := variables.get(variable.name), kind)
            variables[name] = value if fits else 0
            valid |= fits << bit
        variables[folds.VALID] = valid

    def _launch_once(self, rows: int) -> bool:
        """False if an argument cannot be set, which the host will meet again at its own step."""
        fold, queue, words, cells = self._fold, self._queue, self._words, self._walk.cells
        wait_for = None
        if fold.groups > 1 or fold.columns:
            used = words[: fold.table_word + (rows * len(fold.columns))]
            wait_for = [enqueue_write(queue, self._exchange, used, 0, None, False)]
        try:
            cells[self._loop.command.step] = launched = self._submit(wait_for)
        except (Problem, KeyError):
            await_cells(wait_for or ())
            return False
        enqueue_read(queue, self._exchange, self._saved, 0, [launched], True)
        cells[self._loop.command.step] = None
        if fold.groups > 1 and self._saved[folds.TIMED_OUT_WORD]:
            message = "the work-groups of the folded loop have waited too long for each other"
            raise Problem("device-error", message, "if one of its launches takes a minute or more, pass --no-fold")
        return True

    def _take_back_state(self) -> None:
        fold, variables, words = self._fold, self._state.variables, self._saved[folds.COUNTER_WORDS :]
        variables.update(zip(fold.saved, words.tolist(), strict=True))
        for bit, (name, variable, kind) in enumerate(fold.variables):
            if variables[folds.VALID] >> bit & 1:
                word = words[fold.saved.index(name)]
                variables[variable.name] = _TYPES[kind](word.view(np.float64) if kind == "float" else word)
        slots = self._state.memory.slots
        before = [slots[slot] for slot in fold.swapped.values()]
        for name, slot in fold.swapped.items():
            slots[slot] = before[variables[name]]

    # On the host

    def _finish_pass(self, loop: BoundLoop, values: Sequence[Any], start: int, reason: Stop) -> bool:
        """Submit the rest of a loop's pass, from the step numbered `start`. Gives whether the loop then ends."""
        variables = self._state.variables
        names = self._names(loop.command.step)
        variables[loop.loop.index] = values[variables[names.position]]
        test = loop.test_for(values, variables[names.position], variables[names.every])
        if test:
            test.before_pass()
        for command in loop.later:
            inner = self._loops.get(command.step)
            if inner and start in inner.command.inside and (start, reason) != (command.step, Stop.BEFORE_STEP):
                self._finish_loop(inner, start, reason)
            elif command.step >= start:
                self._walk.submit([command])
        return bool(test and test.holds())

    def _finish_loop(self, loop: BoundLoop, start: int, reason: Stop) -> None:
        def submit(wait_for: Any) -> None:
            position, count, first, step, every = (self._state.variables[name] for name in self._names(number))
            values = (
                loop.loop.values if isinstance(loop.loop.values, tuple) else range(first, first + count * step, step)
            )
            if start != number:
                if self._finish_pass(loop, values, start, reason):
                    return
                position += 1
                self._settle()
            loop.run(values, position, every)

        number = loop.command.step
        self._walk.submit([BoundCommand(number, submit, (), lambda: None)])


def _small_indices(values: Sequence[Any]) -> int:
    """How many of the first passes have an index that fits an int."""
    if not isinstance(values, range):
        return len(values)
    small = range(values.start, (LARGEST_INDEX + 1) * (1 if values.step > 0 else -1), values.step)
    return len(values[: len(small)])


def _fits(value: Any, kind: Kind) -> bool:
    return type(value) is _TYPES[kind] and (kind == "float" or abs(value) <= LARGEST_INTEGER)
