"""The cells in which a loop's body runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from pipeline.ir.footprints.accesses import LoopExit, TracedLoop
from pipeline.ir.footprints.sets.affine import Affine, Span
from pipeline.ir.footprints.sets.cells import Cell
from pipeline.ir.footprints.sets.evaluation import Cases, cases_of, cells_where, product
from pipeline.ir.footprints.sets.integers import limits_of, wrapped
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find
from pipeline.ir.kernel.types import INT

_MOST_UNROLLED_PASSES = 66  # any integer halves to nothing sooner
_MOST_UNROLLED_CELLS = 256
_ALWAYS = ir.Number(INT, 1)

_Values: TypeAlias = dict[ir.Variable, Affine]


def passes_of(loop: TracedLoop, cell: Cell) -> list[Cell]:
    cells = []
    for entry, starts in _values_of([(each.variable, each.start) for each in loop.counters], [cell]):
        is_counted = all(counter.step for counter in loop.counters)
        found = _counted(loop, entry, starts) if is_counted else _unrolled(loop, entry, starts)
        if found is None and not is_counted:
            found = _counted(loop, entry, starts)
        elif found is None and _is_known(loop, entry, starts):
            found = _unrolled(loop, entry, starts)
        cells += _any_pass(loop, entry) if found is None else found
    return cells


def exit_values(exits: Sequence[LoopExit], variable: ir.Variable, cell: Cell) -> Cases | None:
    """If the variable is what a loop has left: its counter, at the first head at which the test fails."""
    found = next((each for each in exits if variable in each.results), None)
    if found is None:
        return None
    test = found.loop.condition
    heads = passes_of(TracedLoop(found.loop.counters, _ALWAYS, test), cell.copy())
    cases = []
    for last in (part for head in heads for part in cells_where(test, head, truth=False)):
        results = {
            result: last.variables.get(counter) or last.unknown(limits_of(counter.type))
            for result, counter in found.results.items()
        }
        cases.append((last.rebound(cell.variables | results), results[variable]))
    return cases


def _values_of(expressions: Sequence[tuple[ir.Variable, ir.Expr]], cells: list[Cell]) -> list[tuple[Cell, _Values]]:
    found: list[tuple[Cell, _Values]] = [(cell, {}) for cell in cells]
    for variable, expression in expressions:
        found = [
            (part, values | {variable: value}) for cell, values in found for part, value in cases_of(expression, cell)
        ]
    return found


def _passing(loop: TracedLoop, cell: Cell, variables: _Values) -> list[Cell]:
    """Where a pass with these values runs, and goes on to the next."""
    running = cells_where(loop.condition, cell.rebound(variables))
    return [part for each in running for part in cells_where(loop.repeats, each)]


def _is_known(loop: TracedLoop, entry: Cell, starts: _Values) -> bool:
    return all(cell.is_exact for cell in _passing(loop, entry, entry.variables | starts))


def _any_pass(loop: TracedLoop, entry: Cell) -> list[Cell]:
    """With the counters unknown."""
    cell = entry.copy()
    cell.is_exact = False
    return cells_where(loop.condition, cell)


def _unrolled(loop: TracedLoop, entry: Cell, starts: _Values) -> list[Cell] | None:
    """A cell for each pass, as suits a counter that halves or doubles. None if there are too many."""
    cells: list[Cell] = []
    heads = [(entry, starts)]
    following = [(counter.variable, counter.following) for counter in loop.counters]
    for _ in range(_MOST_UNROLLED_PASSES):
        running = [
            part
            for cell, values in heads
            for part in cells_where(loop.condition, cell.rebound(entry.variables | values))
        ]
        cells += running
        if len(cells) > _MOST_UNROLLED_CELLS:
            break
        heads = _values_of(following, [part for cell in running for part in cells_where(loop.repeats, cell.copy())])
        if not heads:
            return cells
    return None


def _counted(loop: TracedLoop, entry: Cell, starts: _Values) -> list[Cell] | None:
    """With a coordinate for the pass. None if a counter that the loop tests may wrap around."""
    named = {*find(loop.condition, ir.Variable), *find(loop.repeats, ir.Variable)}
    limits = {variable: limits_of(variable.type) for variable in starts if variable in named}
    cells = _counted_within(limits, loop, entry, starts)
    if cells is not None:
        return cells
    # A test such as `i + 4 <= n` overflows near the end of the type, where the loop never gets.
    halved = {variable: (least // 2, most // 2) for variable, (least, most) in limits.items()}
    starts_within = all(entry.is_within(starts[variable], *span) for variable, span in halved.items())
    return _counted_within(halved, loop, entry, starts) if starts_within else None


def _counted_within(
    limits: Mapping[ir.Variable, Span], loop: TracedLoop, entry: Cell, starts: _Values
) -> list[Cell] | None:
    """The tested counters start within `limits`. None if they may leave them."""
    always_repeats = isinstance(loop.repeats, ir.Number) and loop.repeats.value
    cells = []
    for cell, given in _values_of([(each.variable, each.step) for each in loop.counters if each.step], [entry]):
        steps = {variable: _shortest(step, variable) for variable, step in given.items()}
        outer = cell.variables
        if not always_repeats:
            cells += cells_where(loop.condition, cell.rebound(outer | starts))
        for opened in _passing(loop, cell, outer | starts):
            number = opened.coordinate((0, 1 << 64))
            now = {variable: starts[variable].plus(product(step, number, opened)) for variable, step in steps.items()}
            after = {variable: now[variable].plus(step) for variable, step in steps.items()}
            unwrapped = [opened]
            for variable in (each for each in steps if each in limits):
                unwrapped = [part for each in unwrapped for part in each.between(now[variable], *limits[variable])]
            passing = [part for each in unwrapped for part in _passing(loop, each, outer | now)]
            for part in passing:
                # By induction: no pass that goes on takes a tested counter out of its limits, so none ever wraps.
                if not all(part.is_within(after[each], *limits[each]) for each in steps if each in limits):
                    return None
                # If the first pass and this one go on, so do those between, provided that the set is convex.
                part.is_exact &= len(passing) == 1 and _is_linear_in(number, part.guards, part)
                cells += [part] if always_repeats else cells_where(loop.condition, part.rebound(outer | after))
    return cells


def _shortest(step: Affine, variable: ir.Variable) -> Affine:
    """Adding 2 ** 32 - 1 to a `uint` takes 1 from it."""
    least, most = limits_of(variable.type)
    constant = wrapped(step.constant, variable.type)
    return step if step.terms else Affine(constant - (most + 1) * (least == 0 and constant > most // 2))


def _is_linear_in(number: Affine, guards: Iterable[Affine], cell: Cell) -> bool:
    moving = {number.terms[0][0]}
    for symbol in cell.box:
        derivation = cell.symbols.derivations.get(symbol)
        if derivation and any(each in moving for each, _ in (*derivation.left.terms, *derivation.right.terms)):
            moving.add(symbol)
    moving.remove(number.terms[0][0])
    return not any(symbol in moving for guard in guards for symbol, _ in guard.terms)
