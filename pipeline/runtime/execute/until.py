"""A loop's `until`, for one execution of the loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.expr.functions import whole_number
from pipeline.expr.values import evaluator
from pipeline.ir import operations as op


class UntilTest:
    def __init__(
        self, until: op.Until, values: Sequence[Any], variables: dict[str, Any], passes: int, every: int | None
    ) -> None:
        """To go on with a loop, give the `passes` that have ended, and `every` as it was at the start."""
        self.until = until
        self.values = values
        self.variables = variables
        self.passes = passes
        self.every = every or whole_number(evaluator(until.every)(variables), "every")
        self.done = evaluator(until.done)
        if self.every < 1:
            raise Problem("value-range", f"every is {self.every}", "give 1 or more")

    def before_pass(self) -> bool:
        """Gives whether the range has another pass after this one."""
        self.passes += 1
        is_last = not self.values[self.passes : self.passes + 1]
        self.variables[self.until.due] = self.passes % self.every == 0 or is_last
        return not is_last

    def holds(self) -> bool:
        return bool(self.variables[self.until.due] and self.done(self.variables))

    def give_up(self) -> None:
        if self.until.must_converge:
            raise Problem(
                "not-converged",
                f'the loop did not converge: "{self.until.text}" is still false after {self.passes} passes',
                "lengthen the range, loosen the test, or set must_converge = false",
                place=self.until.place,
            )
