"""The mistakes that a launch's footprints show. Each analysis is a function of one `BoundLaunch`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress

from pipeline.ir.footprints.launch import BoundLaunch, KernelMistake
from pipeline.ir.footprints.mistakes.group_sizes import group_size_mistakes
from pipeline.ir.footprints.mistakes.images import image_mistakes
from pipeline.ir.footprints.mistakes.overruns import overrun_mistakes
from pipeline.ir.footprints.sets.affine import OutOfSteps

# An analysis is left out once an earlier one has found an error, which may well be the cause of what it would find.
ANALYSES: tuple[Callable[[BoundLaunch], Iterable[KernelMistake]], ...] = (
    overrun_mistakes,
    image_mistakes,
    group_size_mistakes,
)


def find_mistakes(bound: BoundLaunch) -> list[KernelMistake]:
    found: list[KernelMistake] = []
    for analysis in ANALYSES:
        with suppress(OutOfSteps):
            found.extend(mistake for mistake in analysis(bound) if mistake.code not in bound.allowed)
        if any(mistake.severity == "error" for mistake in found):
            break
    return found
