"""Takes out of a disjunction of guards the tests that make no difference to it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from pipeline.ir.footprints.accesses import ControlPath
from pipeline.ir.footprints.sets.affine import OutOfSteps, StepBudget
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import INT

_MOST_TESTS = 64

# A decision diagram: a truth, or the number of a test with the diagrams for when it holds and when it does not.
_Diagram: TypeAlias = "bool | tuple[int, _Diagram, _Diagram]"


def any_of(paths: Sequence[ControlPath], budget: StepBudget) -> Iterator[tuple[ir.Expr, ...]]:
    """Lists of conditions. Where all of one list hold, one of `paths`, which have no loops, is taken."""
    tests: dict[int, ir.Expr] = {}

    def diagram(condition: ir.Expr) -> _Diagram:
        match condition:
            case ir.UnaryOp(_, _, operand):
                return _chosen(diagram(operand), False, True, budget)
            case ir.BinaryOp(_, "&&", left, right):
                return _chosen(diagram(left), diagram(right), False, budget)
            case ir.BinaryOp(_, "||", left, right):
                return _chosen(diagram(left), True, diagram(right), budget)
        tests.setdefault(id(condition), condition)
        if len(tests) > _MOST_TESTS:
            raise OutOfSteps
        return list(tests).index(id(condition)), True, False

    whole: _Diagram = False
    for path in paths:
        taken: _Diagram = True
        for step in path:
            assert isinstance(step, ir.Expr)
            taken = _chosen(taken, diagram(step), False, budget)
        whole = _chosen(whole, True, taken, budget)
    return _conjunctions(whole, list(tests.values()), budget)


def _chosen(condition: _Diagram, then: _Diagram, otherwise: _Diagram, budget: StepBudget) -> _Diagram:
    if isinstance(condition, bool):
        return then if condition else otherwise
    budget.spend()
    parts = (condition, then, otherwise)
    test = min(part[0] for part in parts if isinstance(part, tuple))

    sides = [part[1:] if isinstance(part, tuple) and part[0] == test else (part, part) for part in parts]
    holding, failing = (_chosen(a, b, c, budget) for a, b, c in zip(*sides, strict=True))
    return holding if holding == failing else (test, holding, failing)


def _conjunctions(diagram: _Diagram, tests: list[ir.Expr], budget: StepBudget) -> Iterator[tuple[ir.Expr, ...]]:
    if isinstance(diagram, bool):
        yield from [()] * diagram
        return
    test, holding, failing = diagram
    both = _chosen(holding, failing, False, budget)  # this needs no answer to the test, which may hang on data
    yield from _conjunctions(both, tests, budget)
    for condition, side in ((tests[test], holding), (ir.UnaryOp(INT, "!", tests[test]), failing)):
        if side != both:
            yield from ((condition, *rest) for rest in _conjunctions(side, tests, budget))
